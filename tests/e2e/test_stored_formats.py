"""Every recorded database and spool opens whole. record_format.py makes them."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from conftest import DATA, wait_until

FORMATS = DATA / "formats"
# Those of docs/results.md. A migration that reshapes one must give its old rows here.
TABLES = ["results", "samples", "sweeps", "snapshots", "ceilings", "conditions", "operators"]


def readable(row):
    return {key: cell.hex() if isinstance(cell, bytes) else cell for key, cell in dict(row).items()}


def contents(ridgeline):
    """All that a user can get out of the embedded database."""
    ridgeline.run("coordinator", "trace", "--sweep", "profiled", "--output", "trace.json")
    with closing(sqlite3.connect(ridgeline.database)) as connection:
        connection.row_factory = sqlite3.Row
        tables = {name: connection.execute(f"SELECT * FROM {name}").fetchall() for name in TABLES}
    return {name: list(map(readable, rows)) for name, rows in tables.items()} | {
        "query": ridgeline.rows("query"),
        "trace": json.loads((ridgeline.folder / "trace.json").read_text()),
        "tokens": ridgeline.rows("token", "list"),
    }


def cut_to(now, then):
    """`now`, without the keys that have been added since."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: cut_to(now[key], then[key]) for key in now if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(cut_to, now, then))
    return now


@pytest.mark.parametrize("folder", sorted(FORMATS.glob("*")), ids=lambda folder: folder.name)
def test_a_recorded_format_opens_whole(ridgeline, folder):
    ridgeline.database.parent.mkdir(parents=True)
    shutil.copy(folder / "results.db", ridgeline.database)
    state = shutil.copytree(folder / "agent", ridgeline.folder / "agent")
    then = json.loads((folder / "contents.json").read_text())
    spooled = then.pop("spooled")
    assert all(then.values()) and spooled
    assert cut_to(contents(ridgeline), then) == then

    ridgeline.serve()
    ridgeline.agent("a", "--state-dir", state)
    wait_until(lambda: not list(state.glob("spool/*")))
    assert (
        cut_to(ridgeline.rows("query", "--sweep", "spooled", "--raw-samples"), spooled) == spooled
    )


def test_the_current_format_is_recorded(ridgeline):
    ridgeline.serve()
    ((version,),) = ridgeline.sql("PRAGMA user_version")
    assert (FORMATS / str(version)).exists(), "run record_format.py"
