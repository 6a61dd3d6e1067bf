"""Delta tables that `deltalake` wrote give the same rows through their mirrors as through `deltalake` itself."""

import base64
import io
import json
import math
import secrets
import struct
from datetime import UTC, date, datetime
from decimal import Decimal

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from harness.engine import comparable, table_of
from harness.tarn import table_route
from harness.trino import NEW, OLD

ADMIN = "/admin/v1/lakehouses/default"
NOON = datetime(2024, 2, 29, 12, 0, 0, 999, UTC)
LONG_TEXT = "a text that is longer than what the statistics of any writer keep of it: "
CITIES = ["Oslo", None, "São Paulo", "a/b=c%20 d+#?"]


class Source:
    """A folder of Delta tables in the server's store. They are imported as one namespace."""

    def __init__(self, tarn):
        self.tarn, self.ns, depot = tarn, f"ns_{secrets.token_hex(4)}", tarn.depot
        self.url = f"{depot['DESTINATION_BUCKET']}/delta-{secrets.token_hex(4)}"
        if depot["TYPE"] == "S3":
            key, secret, endpoint = depot["AWS_ACCESS_KEY_ID"], depot["AWS_SECRET_ACCESS_KEY"], depot["AWS_ENDPOINT"]
            self.options = {"access_key_id": key, "secret_access_key": secret, "region": depot["AWS_REGION"]}
            self.files = fsspec.filesystem("s3", key=key, secret=secret, endpoint_url=endpoint)
            self.path = self.url.removeprefix("s3://")
        else:
            name, key = depot["AZURE_STORAGE_ACCOUNT_NAME"], depot["AZURE_STORAGE_ACCOUNT_KEY"]
            endpoint, self.options = depot["AZURE_STORAGE_ENDPOINT"], {"account_name": name, "account_key": key}
            connection = f"AccountName={name};AccountKey={key};BlobEndpoint={endpoint}"
            self.files = fsspec.filesystem("abfs", connection_string=connection)
            self.path = f"lake/{self.url.split('/', 3)[3]}"
        self.options |= {"endpoint": endpoint, "allow_http": "true"}

    def write(self, name, data, mode="append", **options):
        write_deltalake(f"{self.url}/{self.ns}/{name}", data, mode=mode, storage_options=self.options, **options)

    def table(self, name, version=None):
        return DeltaTable(f"{self.url}/{self.ns}/{name}", version, self.options)

    def rows(self, name, where="true", version=None):
        query = QueryBuilder().register("t", self.table(name, version)).execute(f"SELECT * FROM t WHERE {where}")
        return plain(comparable(pa.table(query.read_all()).to_pylist()))

    def listing(self):
        self.files.invalidate_cache()
        found = self.files.find(self.path, detail=True)
        return {name: file.get("ETag") or file["etag"] for name, file in found.items()}

    def import_all(self):
        """Imports, which must change none of the source's files, and returns each table's status or refusal."""
        before = self.listing()
        reply = self.tarn.request("POST", f"{ADMIN}/import", json={"source": self.url})
        assert reply.ok, reply.text
        assert before
        assert self.listing() == before
        results = map(json.loads, reply.content.splitlines())
        return {result["name"]: result.get("reason", result["status"]) for result in results if "name" in result}

    def served(self, name, **options):
        reply = self.tarn.request(
            "GET", f"/nilus/v1/default/rows/{self.ns}.{name}", params={"format": "parquet"} | options
        )
        assert reply.ok, reply.text
        return plain(comparable(pq.read_table(io.BytesIO(reply.content)).to_pylist()))


def plain(value):
    """Gives a value one form, whichever client returned it."""
    if hasattr(value, "_names"):  # a row of Trino's
        value = dict(zip(value._names, value, strict=True))
    if isinstance(value, list) and value and isinstance(value[0], tuple) and not hasattr(value[0], "_names"):
        value = dict(value)  # a map of Arrow's
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()} or []
    if isinstance(value, list):
        return [plain(item) for item in value]
    return "NaN" if isinstance(value, float) and math.isnan(value) else value


@pytest.fixture
def source(tarn):
    return Source(tarn)


@pytest.fixture(params=["s3", "abfss"])
def store(request):
    return request.param


@pytest.fixture
def agree(source, store, connect, trino_server):
    """agree(table, *filters) checks every reader against `deltalake`. A filter is SQL, or that and Trino's form."""
    trinos = [connect(f"trino{version}") for version in (OLD, NEW) if store == "s3"]

    def check(name, *filters):
        table = f"{source.ns}.{name}"
        assert source.served(name) == source.rows(name)
        for where in ("true", *filters):
            where, in_trino = (where, where) if isinstance(where, str) else where
            expected = source.rows(name, where)
            assert expected, where
            assert plain(connect("pyiceberg").rows(table, where)) == expected, where
            for trino in trinos:
                assert plain(trino.rows(table, in_trino)) == expected, (trino.version, where)

    return check


def visits(ids, **more):
    return pa.table({"id": list(ids), "city": [CITIES[i % 4] for i in ids], "n": [10 * i for i in ids]} | more)


def test_mirror_follows_a_partitioned_table(source, agree, tarn, pyiceberg):
    table = f"{source.ns}.t"
    source.write("t", visits(range(8)), partition_by="city", description="Visits")
    source.table("t").delete("id = 4")
    source.table("t").create_checkpoint()
    source.write("t", visits(range(8, 12)))
    source.files.rm([f"{source.path}/{source.ns}/t/_delta_log/{0:020}.json"])
    assert source.import_all() == {"t": "imported"}
    assert source.import_all() == {"t": "unchanged"}
    assert source.served("t") == source.rows("t")

    source.write("t", visits([12, 13], stars=[5, None]), schema_mode="merge")
    source.table("t").update({"n": "-1"}, predicate="id = 1")
    source.write("t", visits([22], stars=[4]), "overwrite", predicate="city = 'São Paulo'")
    source.table("t").optimize.compact()
    source.table("t").delete("city = 'Oslo'")
    source.table("t").restore(6)
    assert source.import_all() == {"t": "refreshed"}
    agree("t", "city IS NULL", f"city = '{CITIES[3]}'", "n < 0", "stars IS NOT NULL")

    mirror = pyiceberg.catalog.load_table(table)
    assert [s.summary.operation.value for s in mirror.snapshots()] == [
        *("append", "append", "overwrite", "overwrite", "replace", "delete", "append")
    ]
    times = {commit["version"]: commit["timestamp"] for commit in source.table("t").history(7)}
    for version in (2, 4, 7):
        assert source.served("t", **{"as-of": times[version]}) == source.rows("t", version=version)
    assert len(mirror.scan("city IS NULL").plan_files()) == len(mirror.scan("id > 20").plan_files()) == 1

    inventory = tarn.call("GET", "/nilus/v1/default/inventory", params={"schema-include": source.ns})
    [listed] = inventory["namespaces"][0]["tables"]
    assert (listed["rows"], listed["description"]) == (len(source.rows("t")), "Visits")
    assert [column["name"] for column in listed["columns"]] == [
        field.name for field in source.table("t").schema().fields
    ]
    assert listed["partitions"] == [{"name": "city", "column": "city", "transform": "identity"}]

    source.write(
        "t", pa.table({"id": [1, 2], "n": ["one", None]}), "overwrite", schema_mode="overwrite", partition_by=[]
    )
    assert source.import_all() == {"t": "refreshed"}
    agree("t")


def test_every_type_as_a_column_and_as_a_partition(source, agree):
    keys = {
        "flag": pa.array([True, False, None]),
        "tiny": pa.array([-128, 127, None], pa.int8()),
        "small": pa.array([-32768, 32767, None], pa.int16()),
        "whole": pa.array([-(2**31), 2**31 - 1, None], pa.int32()),
        "big": pa.array([-(2**63), 2**63 - 1, None]),
        "price": pa.array([Decimal("0.01"), Decimal("1234567890123456789.01"), None], pa.decimal128(21, 2)),
        "born": pa.array([date(1969, 12, 31), date(2024, 2, 29), None]),
        "seen": pa.array([datetime(1969, 12, 31, 23, 59, 59, 999999, UTC), NOON, None]),
        "wall": pa.array([datetime(2000, 1, 1), NOON.replace(tzinfo=None), None]),
    }
    others = {
        "name": ["", LONG_TEXT + "é", None],
        "half": pa.array([0.5, math.inf, None], pa.float32()),
        "ratio": [-1.5, math.nan, None],
        "cents": pa.array([Decimal("-1.25"), Decimal("9.99"), None], pa.decimal128(3, 2)),
        "raw": [b"", b"\x00\xff", None],
        "tags": [["a", None], [], None],
        "home": [{"zip": 1, "rooms": [{"size": 2}]}, {"zip": None, "rooms": []}, None],
        "scores": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int64())),
    }
    data = pa.table({"id": [1, 2, 3]} | keys | others)
    source.write("columns", data[:2])
    source.write("columns", data[2:])
    source.write("partitions", pa.table({"id": [1, 2, 3]} | keys), partition_by=list(keys))
    assert source.import_all() == {"columns": "imported", "partitions": "imported"}

    at_noon = (f"seen >= '{NOON.isoformat()}'", f"seen >= TIMESTAMP '{NOON:%F %T.%f} UTC'")
    dearest = ("price > 1234567890123456789.00", "price > DECIMAL '1234567890123456789.00'")
    agree("columns", at_noon, dearest, "tiny < -127", f"name = '{LONG_TEXT}é'")
    agree("partitions", at_noon, "born IS NULL", "small > 0")


@pytest.fixture
def rewritten(source):
    """A table with a file whose Arrow schema calls its text string_view, as after any delete by `deltalake`."""
    source.write("t", visits(range(4)))
    source.table("t").delete("id = 0")
    source.write("t", visits([4]))
    source.import_all()
    return f"{source.ns}.t"


@pytest.mark.parametrize("store", ["s3"])
def test_text_that_deltalake_rewrote(source, rewritten, pyiceberg, trino):
    batches = pyiceberg.catalog.load_table(rewritten).scan().to_arrow_batch_reader()
    assert comparable(batches.read_all().to_pylist()) == trino.rows(rewritten) == source.served("t") == source.rows("t")


@pytest.mark.parametrize("store", ["s3"])
def test_pyiceberg_filters_text_that_deltalake_rewrote(source, rewritten, pyiceberg):
    assert pyiceberg.rows(rewritten, "id > 1") == source.rows("t", "id > 1")


def z85(data):
    digits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
    ours, theirs = digits + ".-:+=^!/*?&<>()[]{}@%$#", digits[:10] + digits[10:].swapcase() + "!#$%&()*+-;<=>?@^_`{|}~"
    return base64.b85encode(data, pad=True).decode().translate(str.maketrans(theirs, ours))


def delete_by_vector(source, name, *positions):
    """Gives the file of commit 0 a deletion vector, which `deltalake` can read but not write."""
    log = f"{source.path}/{source.ns}/{name}/_delta_log"
    [add] = [a["add"] for a in map(json.loads, source.files.cat_file(f"{log}/{0:020}.json").splitlines()) if "add" in a]
    # One bucket, which has one array container.
    header = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack("<IIHHI", 12346, 1, 0, len(positions) - 1, 16)
    data = header + struct.pack(f"<{len(positions)}H", *positions)
    vector = {"storageType": "i", "pathOrInlineDv": z85(data), "sizeInBytes": len(data), "cardinality": len(positions)}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": vector}}]
    source.files.pipe_file(f"{log}/{1:020}.json", "\n".join(map(json.dumps, actions)).encode())


@pytest.mark.parametrize("store", ["s3"])
def test_column_mapping_field_ids_and_deletion_vectors(source, agree):
    data = visits(range(4), tags=[["a"], [], None, ["b", "c"]])
    for mode in ("name", "id"):
        source.write(f"by_{mode}", data, partition_by="city", configuration={"delta.columnMapping.mode": mode})
    numbered = [pa.field(name, pa.int64(), metadata={"PARQUET:field_id": id}) for name, id in (("id", "2"), ("n", "1"))]
    source.write("numbered", pa.table({"id": [1, 2], "n": [10, 20]}, pa.schema(numbered)))
    source.write("vectors", visits(range(6)), configuration={"delta.enableDeletionVectors": "true"})
    delete_by_vector(source, "vectors", 0, 3, 4)
    source.write("blank", pa.table({"id": [1], "city": [""]}), partition_by="city")
    source.write("raw", pa.table({"id": [1], "key": [b"k"]}), partition_by="key")

    results = source.import_all()

    assert 'partitioned by "key", a binary' in results.pop("raw")
    assert set(results.values()) == {"imported"}
    for name in ("by_name", "by_id", "numbered", "vectors"):
        agree(name, "n >= 20")
    assert [row["id"] for row in source.served("vectors")] == [1, 2, 5]
    assert source.served("blank") == [{"id": 1, "city": None}]


@pytest.mark.parametrize("store", ["s3"])
def test_promoted_table_is_merged_and_maintained_beside_its_source(source, tarn, connect, trino_server):
    table = f"{source.ns}.t"
    for ids in (range(4), range(4, 8)):
        source.write("t", visits(ids), partition_by="city", configuration={"delta.columnMapping.mode": "name"})
    source.import_all()
    before, original = source.listing(), source.rows("t")

    tarn.call("POST", f"{ADMIN}/namespaces/{source.ns}/tables/t/promote")
    changes = table_of("id city n note", (1, "Oslo", -1, "moved"), (8, None, 80, "new"))
    tarn.merge(table, changes)
    expected = comparable([row | {"note": None} for row in original if row["id"] != 1] + changes)
    assert connect("pyiceberg").rows(table) == connect(f"trino{OLD}").rows(table) == expected

    tarn.set_properties(table, {"gc.enabled": "true"})
    policy = {"max-snapshots": "1", "file-grace-ms": "0"}
    route = f"{ADMIN}/namespaces/{source.ns}/tables/t/maintenance"
    tarn.call("POST", route, json={"properties": {f"tarn.maintenance.{key}": value for key, value in policy.items()}})
    health = tarn.call("GET", route)["health"]
    assert (health["data-files"], health["delete-files"], health["snapshots"]) == (4, 0, 1)
    assert source.served("t") == connect("pyiceberg").rows(table) == connect(f"trino{OLD}").rows(table) == expected

    tarn.call("DELETE", table_route(table), params={"purgeRequested": "true"})
    assert (source.listing(), source.rows("t")) == (before, original)
