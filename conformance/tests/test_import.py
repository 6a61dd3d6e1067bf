"""`tarn import` from Apache's reference server, from Glue, and from folders of Hadoop-style tables."""

import gzip
import json

import boto3
import pyarrow as pa
import pytest
import requests
from deltalake import write_deltalake
from pyiceberg.catalog import load_catalog

from harness.duckdb import DuckDB
from harness.engine import comparable, table_of
from harness.glue import KEY_ID, REGION, SECRET, running_glue
from harness.importing import command, run_import, statuses
from harness.pyiceberg import PyIceberg
from harness.reference import start_reference
from harness.spark import Spark
from harness.tarn import table_route
from harness.trino import NEW

FIRST = table_of("id city", (1, "Oslo"), (2, None), (3, "São Paulo"))
LATER = table_of("id city", (4, "Oslo"))


def write(catalog, name, rows):
    """Appends rows to a table of the source, which is partitioned by city."""
    data = pa.Table.from_pylist(rows, pa.schema([("id", pa.int64()), ("city", pa.string())]))
    if not catalog.table_exists(name):
        with catalog.create_table(name, data.schema, properties={"comment": "Visits"}).update_spec() as spec:
            spec.add_identity("city")
    table = catalog.load_table(name)
    table.append(data)
    return table


def rows_at(catalog, name):
    return comparable(catalog.load_table(name).scan().to_arrow().to_pylist())


def served(tarn, table):
    reply = tarn.request("GET", f"/nilus/v1/default/rows/{table}")
    assert reply.ok, reply.text
    return comparable(map(json.loads, reply.content.splitlines()))


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Bucket:
    """The folder of a depot on S3."""

    def __init__(self, depot):
        self.url = depot["DESTINATION_BUCKET"]
        self.name = self.url.split("/")[2]
        self.s3 = boto3.client(
            "s3",
            endpoint_url=depot["AWS_ENDPOINT"],
            region_name=depot["AWS_REGION"],
            aws_access_key_id=depot["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=depot["AWS_SECRET_ACCESS_KEY"],
        )

    def at(self, url):
        return {"Bucket": self.name, "Key": url.split("/", 3)[3]}

    def files(self, url):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=self.at(url)["Key"] + "/")
        return {file["Key"]: file["ETag"] for page in pages for file in page["Contents"]}


@pytest.fixture(scope="module")
def glue():
    with running_glue() as server:
        yield server


def glue_catalog(glue, depot, warehouse):
    settings = {
        "glue.endpoint": glue.moto,
        "glue.region": REGION,
        "glue.access-key-id": KEY_ID,
        "glue.secret-access-key": SECRET,
        "s3.endpoint": depot["AWS_ENDPOINT"],
        "s3.region": depot["AWS_REGION"],
        "s3.access-key-id": depot["AWS_ACCESS_KEY_ID"],
        "s3.secret-access-key": depot["AWS_SECRET_ACCESS_KEY"],
    }
    return load_catalog("glue", type="glue", warehouse=warehouse, **settings)


@pytest.fixture
def reference(tmp_path):
    process, url = start_reference(tmp_path)
    yield url
    process.kill()


def test_from_the_reference_server(serve, reference, tmp_path, spark_session):
    old = load_catalog("old", type="rest", uri=reference)
    old.create_namespace("retail", {"owner": "analyst"})
    old.create_namespace("retail.north")
    tables = ["retail.visits", "retail.north.visits", "retail.emptied"]
    for name in tables:
        write(old, name, FIRST)
    old.load_table("retail.emptied").delete("id > 1")
    version = {"version-id": 1, "schema-id": 0, "timestamp-ms": 1, "summary": {}, "default-namespace": ["retail"]}
    version["representations"] = [{"type": "sql", "dialect": "spark", "sql": "SELECT id FROM visits WHERE id > 1"}]
    schema = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
    view = {"name": "later", "schema": schema, "view-version": version, "properties": {}}
    requests.post(f"{reference}/v1/namespaces/retail/views", json=view, timeout=60).raise_for_status()
    warehouse, everything = tmp_path / "warehouse", [*tables, "retail", "retail.north", "retail.later"]
    before = files_in(warehouse)

    stranger = serve("local")
    assert f"--allow-location file://{warehouse}," in run_import(stranger, reference)["retail.visits"]["reason"]
    tarn = serve("local", "--allow-location", str(warehouse))
    assert statuses(run_import(tarn, reference)) == dict.fromkeys(everything, "imported")

    assert files_in(warehouse) == before
    assert tarn.call("GET", "/v1/default/namespaces/retail")["properties"]["owner"] == "analyst"
    pyiceberg, spark = PyIceberg(tarn), Spark(spark_session, tarn)
    for name in tables:
        assert pyiceberg.rows(name) == spark.rows(name) == served(tarn, name) == rows_at(old, name) != []
    assert DuckDB(tarn).rows("retail.visits") == FIRST
    assert spark.column("SELECT * FROM retail.later") == [2, 3]

    # The source goes on, and an engine here writes too early.
    for name in tables[:2]:
        write(old, name, LATER)
    spark.sql("DELETE FROM retail.north.visits WHERE id = 1")
    again = statuses(run_import(tarn, reference, "--table-include", "visits"))
    assert again["retail.visits"] == "refreshed"
    assert "has been committed to here" in again["retail.north.visits"]
    assert (pyiceberg.rows("retail.visits"), pyiceberg.rows("retail.north.visits")) == (FIRST + LATER, FIRST[1:])
    assert rows_at(old, "retail.north.visits") == FIRST + LATER


def test_from_glue(tarn, ns, glue, shared_trino, pyiceberg):
    depot, bucket = tarn.depot, Bucket(tarn.depot)
    warehouse, db = f"{bucket.url}/{ns}-legacy", f"{ns}_glue"
    old = glue_catalog(glue, depot, warehouse)
    for name in (f"other_{ns}", f"another_{ns}"):
        old.create_namespace(name)
    old.create_namespace(db, {"Description": "From Glue", "team": "retail"})
    tables = [f"{db}.t{i}" for i in range(3)]
    for i, name in enumerate(tables):
        write(old, name, FIRST[: i + 1])
    keys = {name: depot[name] for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")}
    keys |= {"AWS_ENDPOINT_URL": depot["AWS_ENDPOINT"], "AWS_ALLOW_HTTP": "true"}
    write_deltalake(f"{warehouse}/events", pa.Table.from_pylist(FIRST), storage_options=keys)
    # As Spark describes a Delta table.
    stored = {"Location": f"{warehouse}/events-__PLACEHOLDER__"}
    stored["SerdeInfo"] = {"Parameters": {"path": f"{warehouse}/events"}}
    delta = {"Name": "events", "Parameters": {"spark.sql.sources.provider": "delta"}, "StorageDescriptor": stored}
    for table in (delta, {"Name": "hive", "Parameters": {"classification": "csv"}}):
        glue.client.create_table(DatabaseName=db, TableInput=table)
    before = bucket.files(warehouse)
    source = [f"glue://{REGION}", "--endpoint", glue.url, "--schema-include", db]
    secrets = {"TARN_IMPORT_AWS_ACCESS_KEY_ID": KEY_ID, "TARN_IMPORT_AWS_SECRET_ACCESS_KEY": SECRET}

    results = statuses(run_import(tarn, *source, env=secrets))

    assert "neither in Iceberg's format nor in Delta's" in results.pop(f"{db}.hive")
    assert results == dict.fromkeys([db, *tables, f"{db}.events"], "imported")
    assert glue.calls.keys() == {("GetDatabases", KEY_ID), ("GetTables", KEY_ID)}
    assert (glue.calls["GetDatabases", KEY_ID] > 1, glue.calls["GetTables", KEY_ID]) == (True, 3)
    properties = tarn.call("GET", f"/v1/default/namespaces/{db}")["properties"]
    assert (properties["comment"], properties["team"]) == ("From Glue", "retail")
    trino = shared_trino(NEW, tarn)
    for name in tables:
        assert trino.rows(name) == pyiceberg.rows(name) == served(tarn, name) == rows_at(old, name) != []
    assert trino.rows(f"{db}.events") == FIRST

    # Trino asks for a purge at every drop.
    trino.sql(f"DROP TABLE {tables[0]}")
    trino.sql(f"DROP TABLE {db}.events")
    write(old, tables[1], LATER)
    last = command(tarn, "import", *source, "--promote", env=secrets)
    assert "0 imported, 1 refreshed, 2 unchanged, 3 skipped." in last
    trino.sql(f"INSERT INTO {tables[1]} VALUES (5, 'Lima')")
    assert pyiceberg.rows(tables[1]) == FIRST[:2] + LATER + table_of("id city", (5, "Lima"))
    assert bucket.files(warehouse).items() > before.items()
    assert SECRET not in tarn.process.output() + json.dumps(tarn.call("GET", "/admin/v1/audit?action=import"))


def test_from_a_bucket_with_credentials_of_its_own(serve, emulator, glue, tmp_path):
    depot = emulator("s3")
    bucket, old = Bucket(depot), glue_catalog(glue, depot, depot["DESTINATION_BUCKET"])
    old.create_namespace("sales")

    def commit(name, rows, version, suffix):
        """Gives the metadata that PyIceberg wrote the name that a Hadoop table's has."""
        table = write(old, f"sales.{name}", rows)
        data = bucket.s3.get_object(**bucket.at(table.metadata_location))["Body"].read()
        data, folder = gzip.compress(data) if "gz" in suffix else data, f"{table.location()}/metadata"
        bucket.s3.put_object(**bucket.at(f"{folder}/v{version}{suffix}"), Body=data)
        bucket.s3.put_object(**bucket.at(f"{folder}/version-hint.text"), Body=str(version).encode())

    commit("plain", FIRST, 1, ".metadata.json")
    commit("packed", FIRST, 1, ".gz.metadata.json")
    root = {name.lower().replace("_", "-"): value for name, value in depot.items()}
    (tmp_path / "tarn.yaml").write_text(json.dumps({"extra-roots": [root]}))
    tarn = serve("local", "--config", str(tmp_path / "tarn.yaml"))

    assert statuses(run_import(tarn, bucket.url, "--read-only")) == {
        "sales.plain": "imported",
        "sales.packed": "imported",
    }
    commit("packed", LATER, 2, ".gz.metadata.json")
    before = bucket.files(bucket.url)
    assert statuses(run_import(tarn, bucket.url)) == {"sales.plain": "unchanged", "sales.packed": "refreshed"}

    # The engine has no keys but those that Tarn vends, and they only read.
    pyiceberg = PyIceberg(tarn, access="vended")
    for name, rows in {"sales.plain": FIRST, "sales.packed": FIRST + LATER}.items():
        assert pyiceberg.rows(name) == served(tarn, name) == rows
    with pytest.raises(OSError, match="ACCESS_DENIED"):
        write(pyiceberg.catalog, "sales.plain", LATER)
    assert bucket.files(bucket.url) == before
    command(tarn, "promote", "sales.plain")
    write(pyiceberg.catalog, "sales.plain", LATER)
    assert served(tarn, "sales.plain") == FIRST + LATER


def test_from_a_hadoop_catalog_that_spark_wrote(serve, spark_session, tmp_path):
    tarn = serve("local", "--allow-location", str(tmp_path))
    spark = Spark(spark_session, tarn)
    for name, value in {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": tmp_path}.items():
        spark.session.conf.set(f"spark.sql.catalog.old{name}", str(value))
    properties = "'write.metadata.compression-codec' = 'gzip', 'write.delete.mode' = 'merge-on-read'"
    spark.sql(f"CREATE TABLE old.a.b.t TBLPROPERTIES ({properties}) AS SELECT id FROM range(6)")
    spark.sql("DELETE FROM old.a.b.t WHERE id = 4")
    before = files_in(tmp_path)

    assert statuses(run_import(tarn, f"file://{tmp_path}")) == {"a.b.t": "imported"}

    assert tarn.call("GET", table_route("a.b.t"))["metadata-location"].endswith("/v2.gz.metadata.json")
    rows = [{"id": id} for id in (0, 1, 2, 3, 5)]
    assert spark.rows("old.a.b.t") == spark.rows("a.b.t") == PyIceberg(tarn).rows("a.b.t") == rows
    assert served(tarn, "a.b.t") == rows
    assert files_in(tmp_path) == before
