"""What a new user pastes: the commands on the README's first screen, and those that the server prints."""

import re
import shlex

import pytest

from harness.newcomer import load_and_list, readme_commands, shell_blocks
from harness.process import Process, eventually, free_port, run
from harness.source import git_url, in_place_of_checkout


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The binary that the manual's commands install from a clone."""
    home = tmp_path_factory.mktemp("home")
    clone, enter, install = shell_blocks("docs/install.md", "From source")[0].splitlines()
    run(["sh", "-ec", f"{clone}\n{enter}"], {"REPOSITORY": git_url(home / "origin")}, cwd=home)
    run(in_place_of_checkout(home / "tarn", install), {"GOBIN": str(home / "bin")}, timeout=1800)
    (home / "tarn").rename(home / "gone")
    return home / "bin/tarn"


@pytest.mark.parametrize("source", ["readme", "server"])
def test_pasted_commands_load_a_table_and_list_it(installed, tmp_path, source):
    start, *_, tests = shell_blocks("README.md")
    assert tests == "go test ./..."  # .ci/run runs this one.
    # The binary stands for `go run .`, and the port is a free one.
    assert start.startswith("go run . ")
    address, commands = f"127.0.0.1:{free_port()}", readme_commands()
    assert '(default "127.0.0.1:8181")' in run([installed, "serve", "--help"])
    server = Process([installed, *shlex.split(start)[3:]], tmp_path / "tarn.log", {"TARN_LISTEN": address})
    server.wait_for(f"http://{address}/readyz")
    if source == "server":
        eventually(lambda: "/inventory" in server.output(), "the welcome")
        commands = "\n".join(re.findall(r"^  (.*\bcurl .*)$", server.output(), re.MULTILINE))
    key = (tmp_path / "tarn-data/admin.key").read_text().strip()

    load_and_list(commands, address, tmp_path, key)

    assert key not in server.output()
    server.kill()
