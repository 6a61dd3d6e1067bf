"""The image's files, alone in an empty root."""

from pathlib import Path

import requests

from harness.image import Container
from harness.process import run


def test_the_image_serves_without_root_and_keeps_its_tables_in_its_volume(tmp_path_factory):
    container = Container(tmp_path_factory)
    assert container.user != 0
    assert container.env["TARN_DATA_DIR"] == container.image["VOLUME"]
    assert container.env["TARN_LISTEN"] == f"0.0.0.0:{container.image['EXPOSE']}"
    assert "v9.8.7" in run(container.command(["version"], {}))
    volume, table = container.path(container.image["VOLUME"]), f"{container.url}/nilus/v1/default/%s/a.b"
    before = set(container.root.rglob("*"))

    container.start({})
    key = {"apikey": (volume / "admin.key").read_text().strip()}
    assert Path(f"/proc/{container.process.child.pid}/root").samefile(container.root)
    assert (volume / "admin.key").stat().st_uid != 0
    requests.post(table % "ingest", json={"id": 1}, headers=key).raise_for_status()
    container.stop()
    container.start({})

    assert requests.get(table % "rows", headers=key).json()["id"] == 1
    container.stop()
    assert all(volume in file.parents for file in set(container.root.rglob("*")) - before)
