"""What a new user pastes from the README and the manual."""

import json
import re
from pathlib import Path

from pyiceberg.catalog import load_catalog

from harness.engine import comparable, table_of
from harness.process import REPO, run


def shell_blocks(page: str, heading: str = "") -> list[str]:
    """Returns the shell blocks under a heading of a page, or those before its first one."""
    sections = (REPO / page).read_text().split("\n## ")
    text = next(section for section in sections if section.startswith(f"{heading}\n" if heading else "# "))
    return re.findall(r"```sh\n(.*?)\n```", text, re.DOTALL)


def readme_commands() -> str:
    """Returns the commands that the README has for a running server."""
    return next(block for block in shell_blocks("README.md") if "curl" in block)


def load_and_list(commands: str, address: str, folder: Path, key: str) -> None:
    """Runs commands that load two cities and print the inventory, and checks the table with PyIceberg."""
    replies = run(["sh", "-ec", commands.replace("localhost:8181", address)], cwd=folder)

    loaded, inventory = map(json.loads, replies.splitlines())
    table = load_catalog("tarn", type="rest", uri=f"http://{address}", token=key).load_table(loaded["table"])
    assert comparable(table.scan().to_arrow().to_pylist()) == table_of("id city", (1, "Oslo"), (2, "Pune"))
    assert [(t["name"], t["rows"]) for t in inventory["namespaces"][0]["tables"]] == [("cities", 2)]
