"""Single-node Trino servers, in which each connection is a catalog of its own."""

import secrets
import zipfile
from pathlib import Path

import trino

from harness.engine import SQLEngine
from harness.process import HERE, Command, Process, component, free_port
from harness.settings import documented, properties
from harness.tarn import Row, Tarn

OLD, NEW = 434, 483


class TrinoServer:
    def __init__(self, version: int, folder: Path, access_control: str = "") -> None:
        self.version, self.port = version, free_port()
        settings = {
            "coordinator": "true",
            "catalog.management": "dynamic",
            "catalog.store": "memory",
            "discovery.uri": f"http://127.0.0.1:{self.port}",
            "http-server.http.port": self.port,
            "http-server.log.enabled": "false",
            "node.bind-ip": "127.0.0.1",
            "node.environment": "conformance",
            "node.internal-address": "127.0.0.1",
            "plugin.dir": folder / "plugin",
        }
        if access_control:
            (folder / "etc").mkdir()
            (folder / "etc/access-control.properties").write_text(access_control)
        (folder / "config.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        java, plugin, program = _distribution(version)
        _lay_out_plugin(plugin, folder / "plugin/iceberg")
        flags = ["-Xms1G", "-Xmx3G", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        flags += ["-Djdk.attach.allowAttachSelf=true", "-Duser.timezone=UTC"]
        flags += ["-Dcom.amazonaws.sdk.disableEc2Metadata=true", "-Dconfig=config.properties"]
        self.process = Process([java, *flags, *program], folder / "trino.log")
        self.process.wait_for(
            f"http://127.0.0.1:{self.port}/v1/info", lambda reply: reply.ok and not reply.json()["starting"]
        )


def _lay_out_plugin(jars: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    for jar in jars.iterdir():
        (folder / jar.name).symlink_to(jar)
    # Only Trino's packaged plugins say which class to load; its libraries do not.
    with zipfile.ZipFile(folder / "services.jar", "w") as services:
        services.writestr("META-INF/services/io.trino.spi.Plugin", "io.trino.plugin.iceberg.IcebergPlugin")


def _distribution(version: int) -> tuple[Path, Path, Command]:
    """Returns the version's java, its Iceberg plugin, and the arguments that run it."""
    if version == OLD:
        home = component("trino") / "opt/trino-server"
        program = ["-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
        return component("trino") / "bin/java", home / "plugin/iceberg", program
    program = ["--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED"]
    program += ["-cp", f"{component('trino-main')}/*", str(HERE / "jvm/TrinoMain.java"), str(version)]
    return component("jdk") / "bin/java", component("trino-iceberg"), program


class TrinoSession(SQLEngine):
    """One user's connection to a catalog, which need not exist yet."""

    def __init__(self, server: TrinoServer, catalog: str, user: str, zone: str = "UTC") -> None:
        self.version, self.catalog = server.version, catalog
        self._connection = trino.dbapi.connect(
            host="127.0.0.1", port=server.port, user=user, catalog=catalog, timezone=zone
        )

    def create_catalog(self, settings: dict[str, str]) -> None:
        connector = settings.pop("connector.name")
        pairs = ", ".join(f"\"{name}\" = '{value}'" for name, value in settings.items())
        self.sql(f"CREATE CATALOG {self.catalog} USING {connector} WITH ({pairs})")

    def sql(self, statement: str) -> list[Row]:
        cursor = self._connection.cursor()
        rows = cursor.execute(statement).fetchall()
        return [dict(zip((column.name for column in cursor.description), row, strict=True)) for row in rows]


class Trino(TrinoSession):
    def __init__(
        self, server: TrinoServer, tarn: Tarn, key: str | None = None, principal: str | None = None, access: str = ""
    ) -> None:
        super().__init__(server, f"tarn_{secrets.token_hex(4)}", "conformance")
        self.create_catalog(properties(documented(f"trino {self.version}", tarn, key, principal, access)))
