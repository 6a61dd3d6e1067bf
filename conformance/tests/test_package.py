"""The release for this machine: its archive, and its .deb as dpkg installs it into a scratch root."""

import os
import re
import shlex
import subprocess

import pytest
import requests

from harness.newcomer import load_and_list, readme_commands
from harness.process import REPO, Process, free_port, run

VERSION = "9.8.7-rc.1"
UNIT = "lib/systemd/system/tarn.service"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    out, target = tmp_path_factory.mktemp("release"), "/".join(run(["go", "env", "GOOS", "GOARCH"]).split())
    run([REPO / ".ci/release", "--out", out, "--keep-paths", f"v{VERSION}", target], timeout=1800)
    return out


@pytest.fixture
def root(tmp_path):
    for file in ("etc/passwd", "etc/group", "etc/login.defs", "var/lib/dpkg/status"):
        (tmp_path / "root" / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / file).touch()
    return tmp_path / "root"


def dpkg(root, *args):
    """The root has no shell, so the package's scripts run outside it and find it in DPKG_ROOT."""
    flags = [f"--root={root}", f"--log={root}.log", "--force-script-chrootless", "--force-depends", "--force-unsafe-io"]
    as_root = [] if os.geteuid() == 0 else ["fakeroot"]
    return run([*as_root, "dpkg", *flags, *args], {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"})


def serve(command, folder):
    address = f"127.0.0.1:{free_port()}"
    server = Process(command, folder / "tarn.log", {"TARN_LISTEN": address})
    server.wait_for(f"http://{address}/readyz")
    return server, address


def test_the_archive_runs_the_readme(release, tmp_path):
    (archive,) = release.glob(f"tarn_{VERSION}_linux_*.tar.gz")
    assert run(["sha256sum", "--check", "SHA256SUMS"], cwd=release).count(": OK") == 2
    run(["tar", "-xf", archive], cwd=tmp_path)
    folder = tmp_path / archive.name.removesuffix(".tar.gz")
    assert f"v{VERSION}" in run([folder / "tarn", "version"])
    assert re.search(r"==== github.com/apache/iceberg-go@\S+: NOTICE", (folder / "THIRD-PARTY.txt").read_text())
    assert (folder / "docs/install.md").exists()

    server, address = serve([folder / "tarn", "serve"], tmp_path)
    load_and_list(readme_commands(), address, tmp_path, (tmp_path / "tarn-data/admin.key").read_text().strip())
    server.kill()


def test_the_deb_runs_the_readme_and_its_tables_outlive_a_purge(release, root, tmp_path):
    (deb,) = release.glob("*.deb")
    run(["dpkg", "--compare-versions", run(["dpkg-deb", "--field", deb, "Version"]).strip(), "lt", "9.8.7"])
    assert "systemctl enable" in dpkg(root, "--install", deb)
    unit = dict(line.split("=", 1) for line in (root / UNIT).read_text().splitlines() if re.match(r"\w+=", line))
    name, _, uid, _, _, home, shell = (root / "etc/passwd").read_text().strip().split(":")
    data, config = root / home.lstrip("/"), root / "etc/tarn/tarn.yaml"
    assert (name, home, shell) == (unit["User"], f"/var/lib/{unit['StateDirectory']}", "/usr/sbin/nologin")
    assert 0 < int(uid) < 1000
    assert (data.stat().st_uid, data.stat().st_mode & 0o777) == (os.geteuid() or int(uid), 0o750)
    assert (root / unit["EnvironmentFile"].lstrip("-/")).stat().st_mode & 0o777 == 0o600
    analyze = ["systemd-analyze", f"--root={root}"]
    verified = subprocess.run(
        [*analyze, "verify", "--man=no", "--recursive-errors=no", "tarn.service"], capture_output=True
    )
    assert (verified.returncode, verified.stderr) == (0, b"")
    run([*analyze, "security", "--offline=true", "--threshold=20", "tarn.service"])

    # The unit's command and the package's settings, with each path moved into the root.
    command = [f"{root}{word}" if word.startswith("/") else word for word in shlex.split(unit["ExecStart"])]
    edited = config.read_text().replace(home, str(data))
    config.write_text(edited)
    server, address = serve(command, tmp_path)
    key = (data / "admin.key").read_text().strip()
    load_and_list(readme_commands().replace("tarn-data", str(data)), address, tmp_path, key)
    server.kill()

    dpkg(root, "--install", deb)
    assert config.read_text() == edited, "an upgrade keeps the settings"
    assert "stay in /var/lib/tarn" in dpkg(root, "--purge", "tarn")
    assert not config.exists()
    assert not (root / "usr/bin/tarn").exists()
    dpkg(root, "--install", deb)
    config.write_text(edited)
    server, address = serve(command, tmp_path)
    assert "Pune" in requests.get(f"http://{address}/nilus/v1/default/rows/demo.cities", headers={"apikey": key}).text
    server.kill()


@pytest.mark.parametrize(
    ("args", "message"),
    [([], "usage"), (["1.2"], "like v1.2.3"), (["v1.2.3", "linux/386"], "not one of"), (["v1.2.3"], "not empty")],
)
def test_a_release_refuses_before_it_builds(tmp_path, args, message):
    (tmp_path / "earlier").touch()
    done = subprocess.run([REPO / ".ci/release", "--out", tmp_path, *args], capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr
    assert [file.name for file in tmp_path.iterdir()] == ["earlier"]
