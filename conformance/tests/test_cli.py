"""The command line as a binary: engines run what `tarn connect` prints, and a drop asks a terminal."""

import json
import os
import pty
import subprocess
import sys

import pytest

from harness.duckdb import DuckDB
from harness.process import run
from harness.trino import OLD

ROWS = [{"id": 1, "city": "Oslo"}]
# A keyword, and marks that each language quotes in its own way.
NAME = 'order "by" x\'s `y`'


@pytest.fixture
def table(tarn, ns):
    tarn.ingest(f"{ns}.{NAME}", ROWS, schema_naming="direct", nilus_columns="false")
    return f"{ns}.{NAME}"


def variables(tarn):
    return {**tarn.depot, "TARN_URL": tarn.url, "TARN_KEY": tarn.key}


def snippet(tarn, engine, table):
    printed = json.loads(run([tarn.binary, "connect", engine, table, "--show-secrets", "--json"], variables(tarn)))
    assert printed["placeholders"] == []
    return printed["settings"], printed["example"]


def test_curl_reads_with_what_connect_prints(tarn, table):
    settings, example = snippet(tarn, "curl", table)
    assert json.loads(run(["sh", "-ec", settings + example.splitlines()[0]])) == ROWS[0]


def test_pyiceberg_reads_with_what_connect_prints(tarn, table, tmp_path):
    settings, example = snippet(tarn, "pyiceberg", table)
    (tmp_path / ".pyiceberg.yaml").write_text(settings)
    assert 'city: [["Oslo"]]' in run([sys.executable, "-c", example], {"PYICEBERG_HOME": str(tmp_path)})


def test_duckdb_reads_with_what_connect_prints(tarn, table):
    settings, example = snippet(tarn, "duckdb", table)
    duckdb = DuckDB(tarn)
    assert duckdb.sql("DETACH tarn; DROP SECRET tarn; DROP SECRET store;" + settings + example) == ROWS


def test_spark_and_trino_run_the_query_that_connect_prints(tarn, table, spark, shared_trino):
    # A Go test holds their settings to the manual's, which these two have.
    trino = shared_trino(OLD, tarn)
    assert spark.sql(snippet(tarn, "spark", table)[1]) == ROWS
    assert trino.sql(snippet(tarn, "trino", table)[1].replace("tarn.", f"{trino.catalog}.", 1).rstrip(";\n")) == ROWS


def test_a_drop_waits_for_a_yes_from_a_terminal(tarn, table):
    command, env = [tarn.binary, "tables", "drop", table], {**os.environ, **variables(tarn)}

    def answer(word):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as keys, open(terminal, "wb") as tty:
            keys.write(word)
            return subprocess.run(command, env=env, stdin=tty, stdout=tty, stderr=tty, timeout=60).returncode

    assert subprocess.run(command, env=env, input=b"y\n", capture_output=True, timeout=60).returncode == 2
    assert [answer(b"n\n"), answer(b"y\n"), answer(b"y\n")] == [8, 0, 3]
