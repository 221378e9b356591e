"""Makes a large database out of copies of one real sweep."""

import sqlite3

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
