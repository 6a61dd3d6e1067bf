"""Row filters and masks give the same rows in a real Trino as on the rows route, and nothing gets round them."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from string import Template
from typing import Any
from uuid import UUID

import pyarrow as pa
import pytest
from pyiceberg.exceptions import BadRequestError, ForbiddenError
from trino.exceptions import TrinoQueryError

from harness.engine import comparable
from harness.process import REPO, eventually
from harness.pyiceberg import PyIceberg
from harness.settings import documented, properties
from harness.tarn import Row, Tarn, table_route
from harness.trino import OLD, TrinoServer, TrinoSession

pytestmark = pytest.mark.engines

CUSTOMERS = "retail.customers"
COLUMNS = ["id", "country", "email", "card", "born", "seen", "local", "score", "paid", "ref", "home", 'Nick "N"']
ROWS = [
    (1, "US", "ann@example.com", "4111111111111111", "1990-05-17", "2025-12-31T23:30:00Z", "2025-03-01T00:00:00",
     1.5, "10.50", str(UUID(int=1)), {"land": "US", "zip": "10001"}, "Ann's"),
    (2, "DE", "bö😀b@example.com", "1234", "1969-12-31", "1969-12-31T23:59:59.999999Z", "1969-02-28T12:00:00",
     "NaN", "-0.01", str(UUID(int=2)), {"land": "DE", "zip": "10115"}, "😀😀😀😀😀"),
    (3, "us", "", "日本語のカード", None, None, None, -0.0, None, None, None, None),
    (4, None, None, None, "2000-01-01", "2026-01-01T00:00:00Z", "2026-01-01T00:00:00", None, "99.99", None, None, "x"),
    (5, "FR", "eve@example.com", "12345", "1985-02-28", "2026-06-30T23:59:59Z", None, -3.0, "0.00", None, None, "y"),
    (6, "US", "fay@example.com", "5500000000000004", "2001-09-09", None, None, 7.0, "1.00", None, None, "z"),
]  # fmt: skip
HINTS = "card:string,score:double,paid:decimal(9,2),ref:uuid"


def block(tag: str, **values: str) -> str:
    (body,) = re.findall(rf"```properties {tag}\n([^`]+)```", (REPO / "docs/governance.md").read_text())
    return Template(body).substitute(values)


def on(table: str) -> dict[str, Any]:
    namespace, name = table.split(".")
    return {"lakehouse": "default", "namespace": [namespace], "table": name}


@dataclass
class Lake:
    tarn: Tarn
    server: TrinoServer
    keys: dict[str, str]

    def admin(self, method: str, route: str, body: object = None) -> Any:
        return self.tarn.call(method, f"/admin/v1/{route}", json=body)

    def trino(self, user: str) -> TrinoSession:
        # A zone far from UTC, in which a timestamptz falls in another month or year.
        return TrinoSession(self.server, "tarn", user, "Pacific/Auckland")

    def rows(self, user: str, table: str = CUSTOMERS, **options: object) -> list[Row]:
        route = f"/nilus/v1/default/rows/{table}"
        reply = self.tarn.request("GET", route, self.keys[user], params={"format": "arrow", **options})
        assert reply.ok, reply.text
        return comparable(pa.ipc.open_stream(reply.content).read_all().to_pylist())

    def agreed(self, user: str, table: str = CUSTOMERS, snapshot: int | None = None) -> list[Row]:
        """Returns a user's rows once Trino, which polls its rules, gives the same ones."""
        rows = self.rows(user, table, snapshot_id=snapshot)
        source = f"{table} FOR VERSION AS OF {snapshot}" if snapshot else table
        seen: list[object] = [None]

        def agrees() -> bool:
            try:
                seen[0] = plain(self.trino(user).rows(source))
            except TrinoQueryError as error:
                seen[0] = error.message
            return seen[0] == plain(rows)

        try:
            eventually(agrees, "Trino to agree", timeout=20)
        except AssertionError:
            assert seen[0] == plain(rows)
        return rows

    def denied(self, user: str, statement: str, cause: str = "Access Denied") -> None:
        with pytest.raises(TrinoQueryError, match=cause):
            self.trino(user).sql(statement)


def plain(rows: list[Row]) -> list[Row]:
    """Evens out what the two clients make of a name's case, a struct and a NaN."""

    def value(v: Any) -> Any:
        return tuple(v.values()) if isinstance(v, dict) else "NaN" if v != v else v

    return [{name.lower(): value(v) for name, v in row.items()} for row in rows]


def load(tarn: Tarn, table: str) -> None:
    rows = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]
    options = {"max_table_nesting": "native", "schema_naming": "direct", "nilus_columns": "false"}
    tarn.ingest(table, rows, type_hints=HINTS, partition_by="truncate(3,email)", **options)


@pytest.fixture(scope="module")
def lake(binary, new_depot, tmp_path_factory) -> Iterator[Lake]:
    tarn = Tarn(binary, tmp_path_factory.mktemp("tarn"), new_depot("s3"), ["--maintenance-interval", "0"])
    tarn.start()

    def admin(method: str, route: str, body: object) -> Any:
        return tarn.call(method, f"/admin/v1/{route}", json=body)

    keys = {"admin": tarn.key}
    for name, roles in {"us": ["analysts", "us"], "eu": ["analysts", "eu"], "probe": [], "trino": []}.items():
        admin("POST", "principals", {"name": name, "roles": roles, "trusted-engine": name == "trino"})
        keys[name] = admin("POST", f"principals/{name}/keys", {})["key"]
    load(tarn, CUSTOMERS)
    tarn.call("POST", "/v1/default/namespaces", json={"namespace": ["sandbox"]})
    admin("PUT", "tags/Confidentiality", {"values": ["Public", "Internal", "Restricted", "PII"]})
    admin("POST", "object-tags", on(CUSTOMERS) | {"column": "email", "set": {"Confidentiality": "PII"}})
    for grant in (
        {"principal": "trino", "privilege": "manage"},
        {"principal": "probe", "privilege": "read"},
        {"role": "analysts", "privilege": "read", "namespace": ["retail"]},
        {"role": "analysts", "privilege": "manage", "namespace": ["sandbox"]},
    ):
        admin("POST", "grants", grant | {"lakehouse": "default"})
    pii = [{"tag": "Confidentiality=PII", "mask": "hash"}]
    admin("POST", "policies", {"role": "analysts", "lakehouse": "default", "masks": pii})
    card, born = {"column": "card", "mask": "last-4"}, {"column": "born", "mask": "year"}
    admin("POST", "policies", on(CUSTOMERS) | {"role": "us", "row-filter": "country = 'US'", "masks": [card]})
    admin("POST", "policies", on(CUSTOMERS) | {"role": "eu", "row-filter": "country IN ('DE', 'FR')", "masks": [born]})

    key = admin("POST", "trino-clusters", {"name": "main", "catalogs": {"tarn": "default"}})["key"]
    access_control = block("trino-rules", TARN_URL=tarn.url, RULES_KEY=key).replace("=10s", "=100ms")
    version = int(os.environ.get("GOVERNED_TRINO", OLD))
    server = TrinoServer(version, tmp_path_factory.mktemp("governed-trino"), access_control)
    settings = documented(f"trino {version}", tarn, keys["trino"]) + "\n" + block("trino-governed")
    TrinoSession(server, "tarn", "admin").create_catalog(properties(settings))
    yield Lake(tarn, server, keys)
    server.process.kill()
    tarn.stop()
    assert key not in tarn.process.output()


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def picked(rows: list[Row], *names: str) -> list[tuple[Any, ...]]:
    return [tuple(row[name] for name in names) for row in rows]


def test_each_user_gets_the_same_rows_from_trino_and_tarn(lake: Lake) -> None:
    assert picked(lake.agreed("us"), "id", "email", "card", "born") == [
        (1, sha256("ann@example.com"), "****1111", date(1990, 5, 17)),
        (6, sha256("fay@example.com"), "****0004", date(2001, 9, 9)),
    ]
    assert picked(lake.agreed("eu"), "id", "email", "card", "born") == [
        (2, sha256("bö😀b@example.com"), "1234", date(1969, 1, 1)),
        (5, sha256("eve@example.com"), "12345", date(1985, 1, 1)),
    ]
    assert picked(lake.agreed("admin"), "id", "email") == [(row[0], row[2]) for row in ROWS]
    assert lake.trino("us").rows(CUSTOMERS, "email = 'ann@example.com' OR card LIKE '4111%'") == []
    lake.denied("stranger", f"SELECT * FROM {CUSTOMERS}")


def test_a_changed_policy_reaches_both_and_means_the_same(lake: Lake) -> None:
    created = lake.admin("POST", "policies", on(CUSTOMERS) | {"principal": "probe", "row-filter": "FALSE"})
    route = f"policies/{created['id']}"
    for condition, ids in {
        "country <> 'US' AND country NOT IN ('FR', 'x'' OR ''1''=''1')": [2, 3],
        "NOT (score < 1)": [1, 6],
        "score NOT IN (0, 7)": [1, 2, 5],
        "score = 0 OR score IS NAN OR paid BETWEEN 99.99 AND 1e3": [2, 3, 4],
        "seen < '2026-01-01T01:00:00+01:00' AND local >= '1969-02-28 12:00:00'": [1, 2],
        f"home.land LIKE 'D%' OR ref = '{UUID(int=1)}' OR country > 'Z' OR born = '2000-01-01'": [1, 2, 3, 4],
        '''"Nick ""N""" NOT LIKE 'Ann''%' AND home.zip IS NULL''': [4, 5, 6],
    }.items():
        lake.admin("PUT", route, {"row-filter": condition})
        assert [row["id"] for row in lake.agreed("probe")] == ids, condition

    masks = {"email": "hash", "card": "last-4", 'Nick "N"': "first-4", "born": "month", "seen": "year"}
    masks |= {"local": "month", "home.zip": "null", "paid": "null"}
    lake.admin("PUT", route, {"masks": [{"column": name, "mask": mask} for name, mask in masks.items()]})
    assert picked(lake.agreed("probe"), "email", "card", 'Nick "N"', "seen", "home")[1:4] == [
        (sha256("bö😀b@example.com"), "****", "😀😀😀😀****", datetime(1969, 1, 1, tzinfo=UTC), None),
        (sha256(""), "****のカード", None, None, None),
        (None, None, "****", datetime(2026, 1, 1, tzinfo=UTC), None),
    ]
    fixed = {"country": "it's \\ n/a", "born": "1900-01-01", "seen": "2000-01-01T12:00:00+02:00", "local": "2000-01-01"}
    fixed |= {"score": "0.1", "paid": "1.5", "ref": str(UUID(int=0))}
    lake.admin("PUT", route, {"masks": [{"column": c, "mask": "fixed", "value": v} for c, v in fixed.items()]})
    assert set(picked(lake.agreed("probe"), "country", "score")) == {("it's \\ n/a", 0.1)}

    lake.admin("DELETE", route)
    assert plain(lake.agreed("probe")) == plain(lake.rows("admin"))


def test_trino_has_no_way_round_a_rule(lake: Lake) -> None:
    lake.tarn.ingest("retail.open", [{"id": 1}])
    snapshot = lake.tarn.metadata(CUSTOMERS)["current-snapshot-id"]
    assert len(lake.trino("us").sql('SELECT * FROM retail."open$files"')) == 1
    for suffix in ("files", "partitions", "manifests", "snapshots", "FILES"):
        lake.denied("us", f'SELECT * FROM retail."customers${suffix}"')
    lake.denied("us", 'SELECT * FROM retail."customers$data"', "Access Denied|does not exist")
    lake.denied("us", f'SELECT "$path" FROM {CUSTOMERS}')
    lake.denied("us", f"""SELECT id FROM {CUSTOMERS} WHERE "$path" LIKE '%ann%'""")
    lake.denied("us", f"SELECT * FROM TABLE(system.table_changes('retail', 'customers', {snapshot}, {snapshot}))")
    location = lake.tarn.metadata(CUSTOMERS)["location"]
    lake.denied("us", f"CALL system.register_table('sandbox', 'twin', '{location}')")
    twin = f"CREATE TABLE sandbox.twin (email varchar) WITH (location = '{location}')"
    lake.denied("us", twin, "location|Failed to create transaction")
    lake.denied("us", f"DELETE FROM {CUSTOMERS}")
    lake.denied("us", f"ALTER TABLE {CUSTOMERS} RENAME COLUMN email TO mail")
    lake.denied("us", "ALTER TABLE retail.open EXECUTE optimize", "row filter")
    lake.denied("us", "SET SESSION tarn.statistics_enabled = true")
    statistics = lake.trino("us").sql(f"SHOW STATS FOR {CUSTOMERS}")
    assert set(picked(statistics, "low_value", "high_value", "row_count")) == {(None, None, None)}

    lake.trino("us").sql(f"CREATE TABLE sandbox.mine AS SELECT id, email FROM {CUSTOMERS}")
    assert picked(lake.rows("admin", "sandbox.mine"), "email") == picked(lake.rows("us"), "email")
    if lake.server.version != OLD:
        lake.trino("admin").sql(f"CREATE VIEW sandbox.as_admin AS SELECT id, email FROM {CUSTOMERS}")
        lake.denied("us", "SELECT * FROM sandbox.as_admin")
        lake.trino("admin").sql(f"CREATE VIEW sandbox.as_user SECURITY INVOKER AS SELECT id, email FROM {CUSTOMERS}")
        assert lake.trino("us").rows("sandbox.as_user") == lake.rows("us", "sandbox.mine")


def test_no_rename_uncovers_a_masked_column(lake: Lake) -> None:
    load(lake.tarn, "retail.leads")
    lake.admin("POST", "object-tags", on("retail.leads") | {"column": "email", "set": {"Confidentiality": "PII"}})
    first = lake.tarn.metadata("retail.leads")["current-snapshot-id"]
    hashes = [(row[2] if row[2] is None else sha256(row[2]),) for row in ROWS]
    catalog = PyIceberg(lake.tarn).catalog

    def rename_column() -> None:
        catalog.load_table("retail.leads").update_schema().rename_column("email", "contact").commit()

    def rename_table() -> None:
        catalog.rename_table("retail.leads", "retail.prospects")

    for rename in (rename_column, rename_table):
        with pytest.raises(Exception, match="pause the cluster"):
            rename()
    assert picked(lake.agreed("us", "retail.leads"), "email") == hashes

    def closed() -> bool:
        return lake.trino("us").sql("SELECT * FROM information_schema.tables WHERE table_schema = 'retail'") == []

    lake.admin("PATCH", "trino-clusters/main", {"paused": True})
    eventually(closed, "Trino to see the pause")
    lake.denied("us", "SELECT * FROM retail.leads")
    rename_column()
    rename_table()
    lake.admin("PATCH", "trino-clusters/main", {"paused": False})
    assert picked(lake.agreed("us", "retail.prospects"), "contact") == hashes
    assert picked(lake.agreed("us", "retail.prospects", first), "email") == hashes


def test_the_analysts_own_key_gets_nothing_from_the_files(lake: Lake) -> None:
    loaded = lake.tarn.call("GET", table_route(CUSTOMERS))
    catalog = PyIceberg(lake.tarn, lake.keys["us"], access="vended").catalog
    assert ("retail", "customers") in catalog.list_tables("retail")
    with pytest.raises(ForbiddenError, match="is restricted on retail.customers"):
        catalog.load_table(CUSTOMERS)
    with pytest.raises(BadRequestError, match="overlaps"):
        catalog.register_table("sandbox.twin", loaded["metadata-location"])

    snapshot = loaded["metadata"]["current-snapshot-id"]
    for method, route, body in (
        ("GET", "credentials", None),
        ("POST", "sign", {"method": "GET", "region": "us-east-1", "uri": loaded["metadata-location"], "headers": {}}),
        ("POST", "plan", {"snapshot-id": snapshot}),
    ):
        reply = lake.tarn.request(method, f"{table_route(CUSTOMERS)}/{route}", lake.keys["us"], json=body)
        assert (reply.status_code, "is restricted" in reply.text) == (403, True), route

    before = lake.rows("us")
    lake.tarn.ingest(CUSTOMERS, [{"id": 7, "country": "CA"}], nilus_columns="false")
    assert lake.agreed("us", snapshot=snapshot) == before
