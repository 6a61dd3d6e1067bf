"""The Dockerfile's own instructions, followed without a container engine."""

import functools
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

from harness.process import REPO, Process, free_port, run
from harness.source import in_place_of_checkout


def instructions(stage: int) -> list[tuple[str, str]]:
    text = ("\n" + (REPO / "Dockerfile").read_text()).split("\nFROM ")[1:][stage]
    lines = [line.split(" ", 1) for line in f"FROM {text}".splitlines() if line[:1].isupper()]
    return [(name, rest) for name, rest in lines]


@functools.cache
def _built_context(context: Path) -> Path:
    context.mkdir()
    for line in (REPO / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            (shutil.copytree if (REPO / line[1:]).is_dir() else shutil.copy)(REPO / line[1:], context / line[1:])
    run(in_place_of_checkout(context, dict(instructions(0))["RUN"]), {"VERSION": "v9.8.7"}, timeout=1800)
    return context


class Container:
    """A root folder with what the last stage copies and nothing else, in which the image's user runs its program."""

    def __init__(self, folders: pytest.TempPathFactory) -> None:
        self.folder, self.image = folders.mktemp("container"), dict(instructions(-1))
        self.root, self.url = self.folder / "root", f"http://127.0.0.1:{free_port()}"
        self.user = int(self.image["USER"].partition(":")[0])
        self.env = dict(pair.split("=") for pair in self.image["ENV"].split())
        assert self.image["FROM"] == "scratch"
        context = _built_context(folders.getbasetemp() / "context")
        for copy in [rest for name, rest in instructions(-1) if name == "COPY"]:
            *options, source, target = copy.split()
            # This machine's files stand for those of the Go image.
            origin = context / source[5:] if source.startswith("/src/") else Path(source)
            self.path(target).parent.mkdir(parents=True, exist_ok=True)
            run(["cp", "--recursive", origin, self.path(target)])
            if f"--chown={self.image['USER']}" in options and os.geteuid() == 0:
                os.chown(self.path(target), self.user, self.user)

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def command(self, args: Sequence[str], env: Mapping[str, str]) -> list[str]:
        """The one difference from a real container is the address, which is on loopback."""
        env = {**self.env, **env, "TARN_LISTEN": self.url.removeprefix("http://"), "AWS_EC2_METADATA_DISABLED": "true"}
        ids = ("setuid", "setgid") if os.geteuid() == 0 else ("map-user", "map-group")
        enter = [str(shutil.which("unshare")), f"--root={self.root}", *(f"--{name}={self.user}" for name in ids)]
        program = json.loads(self.image["ENTRYPOINT"])
        return ["env", "-i", *(f"{name}={value}" for name, value in env.items()), *enter, *program, *args]

    def start(self, env: Mapping[str, str], args: Sequence[str] = ()) -> None:
        self.process = Process(self.command(args or json.loads(self.image["CMD"]), env), self.folder / "tarn.log")
        self.process.wait_for(f"{self.url}/readyz")

    def stop(self) -> None:
        self.process.child.terminate()
        assert self.process.child.wait(60) == 0, self.process.output()
        self.process.kill()
