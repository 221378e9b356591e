"""Makes a large database out of copies of one real sweep."""

import os
import sqlite3
import subprocess
from collections.abc import Callable
from contextlib import closing
from functools import partial

from harness.programs import SPECK, Database

Filler = Callable[[Database, int], None]  # Gives an empty database that many distinct cases.
REAL_CASES = 200

# The columns that put a row on the device numbered `d`.
PLACE = {
    "agent": "'node' || d",
    "hardware_id": "'node' || d || '/cpu'",
    "device_id": "'node' || d || '/cpu:cpu'",
    "device_name": "'Model ' || (d % 10)",
}


def copy_rows(
    connection: sqlite3.Connection, table: str, changes: dict[str, str], source: str
) -> None:
    columns = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
    values = ", ".join(changes.get(column, f"original.{column}") for column in columns)
    connection.execute(f"INSERT INTO {table} SELECT {values} FROM {source}")


def count_up(connection: sqlite3.Connection, name: str, count: int) -> None:
    """Makes the table `name`s, whose column `name` runs from 0."""
    connection.execute(f"CREATE TEMP TABLE {name}s ({name})")
    connection.executemany(f"INSERT INTO {name}s VALUES (?)", [(i,) for i in range(count)])


def add_devices(connection: sqlite3.Connection, count: int) -> None:
    """They are the table `ds`, and have the places `d + 2`."""
    count_up(connection, "d", count)
    changes = PLACE | {"id": "d + 2", "device_key": PLACE["device_id"]}
    copy_rows(connection, "places", changes, "ds, places original")


def copy_samples(connection: sqlite3.Connection) -> None:
    """Gives every copied result the samples of the first real one."""
    copy_rows(
        connection,
        "samples",
        {"result_id": "copy.result_id"},
        "result_rows copy CROSS JOIN samples original ON original.result_id = 1 "
        "WHERE copy.job_id IS NULL",
    )


def copy_sweep(real: Database, changes: dict[str, str], database: Database, rows: int) -> None:
    subprocess.run(
        real.command("backup", os.fspath(database.path)), check=True, capture_output=True
    )
    with closing(sqlite3.connect(database.path)) as connection, connection:
        add_devices(connection, rows // REAL_CASES - 1)
        changes = changes | {"result_id": "NULL", "job_id": "NULL"}
        source = "ds CROSS JOIN (SELECT * FROM result_rows WHERE job_id) original"
        copy_rows(connection, "result_rows", changes, source)
        copy_samples(connection)
    found = len(database.rows("query", "--latest", "--columns", "result_id"))
    if found != rows:
        raise RuntimeError(f"{found} distinct cases instead of {rows}")


def measured_fillers(real: Database) -> dict[str, Filler]:
    """Measures an experiment into `real`, which must be empty, for the fillers to copy."""
    real.submit(
        models=[SPECK],
        sequence_lengths=list(range(1, 11)),
        batch_sizes=list(range(1, 6)),
        phases=["forward", "prefill"],
        kernels=["tuned", "plain"],
        measure={"warmup": 1, "runs": 6},
    )
    batches = {"batch_size": "batch_size + 5 * (d + 1)", "case_id": "case_id + 1000 * (d + 1)"}
    return {
        "measured, 200 a device": partial(copy_sweep, real, PLACE | {"place_id": "d + 2"}),
        "measured, on one device": partial(copy_sweep, real, batches),
    }
