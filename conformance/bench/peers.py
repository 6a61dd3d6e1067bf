"""The catalogs under test, each on loopback, with the namespace `bench`."""

import subprocess
from dataclasses import dataclass, field
from typing import Any

import requests

from bench.session import Session
from harness import stores
from harness.process import Command, Process, component, eventually, free_port
from harness.reference import start_reference
from harness.tarn import Tarn


@dataclass
class Catalog:
    name: str
    # Ends in the spec's /v1/{prefix}.
    url: str
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.headers["Content-Type"] = "application/json"
        self.tables = f"{self.url}/namespaces/bench/tables"
        self.call("POST", f"{self.url}/namespaces", {"namespace": ["bench"]})

    def call(self, method: str, url: str, body: Any = None) -> bytes:
        reply = requests.request(method, url, headers=self.headers, json=body, timeout=120)
        assert reply.ok, f"{self.name}: {method} {url}: {reply.status_code} {reply.text}"
        return bytes(reply.content)


def of(tarn: Tarn) -> Catalog:
    return Catalog("Tarn on MinIO" if tarn.depot else "Tarn", f"{tarn.url}/v1/default", {"apikey": worker_key(tarn)})


def worker_key(tarn: Tarn) -> str:
    """Returns a key that is no administrator's, whose grants each request must look up."""
    tarn.call("POST", "/admin/v1/principals", json={"name": "worker"})
    tarn.call("POST", "/admin/v1/grants", json={"principal": "worker", "privilege": "write", "lakehouse": "default"})
    return str(tarn.call("POST", "/admin/v1/principals/worker/keys", json={})["key"])


def others(session: Session) -> list[Catalog]:
    """Nessie cannot keep tables on local disk, so it comes with a Tarn on the same MinIO."""
    if not session.peers:
        return []
    depot = stores.start_minio(session.folder())
    on_minio = [of(session.tarn(stores.fresh_folder(depot))), nessie(session, stores.fresh_folder(depot))]
    return [reference(session), seaweedfs(session), *on_minio]


def nessie(session: Session, depot: stores.Depot) -> Catalog:
    port, folder, s3 = free_port(), session.folder(), "nessie.catalog.service.s3.default-options"
    settings = {
        "quarkus.http.host": "127.0.0.1",
        "quarkus.http.port": port,
        "quarkus.http.access-log.enabled": "false",
        "quarkus.management.host": "127.0.0.1",
        "quarkus.management.port": free_port(),
        "quarkus.otel.sdk.disabled": "true",
        "nessie.version.store.type": "ROCKSDB",
        "nessie.version.store.persist.rocks.database-path": folder / "db",
        "nessie.catalog.default-warehouse": "lake",
        "nessie.catalog.warehouses.lake.location": depot["DESTINATION_BUCKET"],
        f"{s3}.endpoint": depot["AWS_ENDPOINT"],
        f"{s3}.region": depot["AWS_REGION"],
        f"{s3}.path-style-access": "true",
        f"{s3}.access-key": "urn:nessie-secret:quarkus:minio",
        "minio.name": depot["AWS_ACCESS_KEY_ID"],
        "minio.secret": depot["AWS_SECRET_ACCESS_KEY"],
    }
    flags, url = [f"-D{name}={value}" for name, value in settings.items()], f"http://127.0.0.1:{port}/iceberg/v1"
    command: Command = [component("jdk") / "bin/java", *flags, "-jar", *component("nessie").glob("*.jar")]
    Process(command, folder / "log").wait_for(f"{url}/config")
    return Catalog("Nessie on MinIO", f"{url}/main")


def reference(session: Session) -> Catalog:
    _, url = start_reference(session.folder())
    return Catalog("Apache's reference server", f"{url}/v1")


def seaweedfs(session: Session) -> Catalog:
    weed, folder = component("seaweedfs") / "bin/weed", session.folder()
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    ports["s3.port.iceberg"] = free_port()
    flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-volume.max=0", "-filer", "-s3"]
    flags += ["-master.volumeSizeLimitMB=256", *(f"-{name}={port}" for name, port in ports.items())]
    url = f"http://127.0.0.1:{ports['s3.port.iceberg']}/v1"
    Process([weed, "server", f"-dir={folder}", *flags], folder / "log").wait_for(f"{url}/config", lambda _: True)

    def has_bucket() -> bool:
        master = f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        command = "s3tables.bucket -create -name warehouse -account admin\n"
        subprocess.run([weed, "shell", master], input=command, text=True, capture_output=True, timeout=60)
        return bool(requests.get(f"{url}/warehouse/namespaces", timeout=10).ok)

    eventually(has_bucket, f"SeaweedFS's table bucket; see {folder}/log")
    return Catalog("SeaweedFS", f"{url}/warehouse")


class Floor:
    """A bare net/http server that returns some bytes, or first writes and syncs them."""

    def __init__(self, session: Session) -> None:
        address, folder = f"127.0.0.1:{free_port()}", session.folder()
        self.url = f"http://{address}"
        Process([session.driver, "floor", address, folder], folder / "log").wait_for(self.url)

    def serve(self, content: bytes) -> None:
        requests.put(self.url, data=content, timeout=60).raise_for_status()
