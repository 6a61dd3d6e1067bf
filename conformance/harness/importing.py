"""`tarn import` and `tarn promote`, as an administrator runs them."""

import json
from collections.abc import Mapping
from typing import Any

from harness.process import run
from harness.tarn import Tarn


def command(tarn: Tarn, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    return run([tarn.binary, *arguments], {"TARN_URL": tarn.url, "TARN_KEY": tarn.key, **(env or {})}, timeout=300)


def run_import(tarn: Tarn, source: str, *flags: str, env: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Returns the result for each `namespace.table`, view and `namespace`."""
    start, *results, summary = map(json.loads, command(tarn, "import", source, "--json", *flags, env=env).splitlines())
    assert (start["total"], summary["kind"]) == (len(results), "summary")
    return {".".join(r["namespace"] + ([r["name"]] if "name" in r else [])): r for r in results}


def statuses(results: Mapping[str, Any]) -> dict[str, str]:
    """Shortens each result to its status, or to the reason of its skip."""
    return {name: result.get("reason", result["status"]) for name, result in results.items()}
