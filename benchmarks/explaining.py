"""Times explain, report and the dashboard on 2,000 and on 20,000 distinct cases."""

import os
import re
import sqlite3
import subprocess
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

from harness.copies import PLACE, add_devices, copy_rows, copy_samples
from harness.programs import SPECK, Database, scratch_database
from harness.turns import median_ratio, seconds_of, take_turns

SIZES = [2_000, 20_000]
REAL_CASES = 200


def import_study(database: Database, rows: int) -> None:
    lines = ["sequence_length,batch_size,latency_s"]
    for index in range(rows):
        length, batch = 1 + index % 1000, 1 + index // 1000
        lines.append(f"{length},{batch},{0.02 + length * batch / 750}")
    file = database.folder / "study.csv"
    file.write_text("\n".join(lines))
    database.rows("import", os.fspath(file), "--model", "gpt2-small")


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


def run(database: Database, *arguments: str) -> float:
    command = database.command(*arguments)
    return seconds_of(lambda: subprocess.run(command, capture_output=True, check=True))


def load_dashboard(database: Database) -> float:
    """From a new server, which has no answer to reuse."""
    with database.serve("--http", "127.0.0.1:0"):
        url = re.findall(r"http://[\d.:]+", (database.folder / "serve.log").read_text())[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return seconds_of(lambda: opener.open(f"{url}/results.json").read())


TASKS: dict[str, Callable[[Database], float]] = {
    "explain": lambda database: run(database, "explain"),
    "report": lambda database: run(database, "report", "--output", "-"),
    "dashboard": load_dashboard,
}


def main() -> None:
    with ExitStack() as stack:
        real = stack.enter_context(scratch_database())
        real.submit(
            models=[SPECK],
            sequence_lengths=list(range(1, 11)),
            batch_sizes=list(range(1, 6)),
            phases=["forward", "prefill"],
            kernels=["tuned", "plain"],
            measure={"warmup": 1, "runs": 6},
        )
        fillers: dict[str, Callable[[Database, int], None]] = {
            "imported": import_study,
            "measured, 200 a device": partial(copy_sweep, real, PLACE | {"place_id": "d + 2"}),
            "measured, on one device": partial(
                copy_sweep,
                real,
                {"batch_size": "batch_size + 5 * (d + 1)", "case_id": "case_id + 1000 * (d + 1)"},
            ),
        }
        for kind, fill in fillers.items():
            databases = {str(rows): stack.enter_context(scratch_database()) for rows in SIZES}
            for rows, database in databases.items():
                fill(database, int(rows))
                found = database.rows("query", "--latest", "--columns", "result_id")
                if len(found) != int(rows):
                    raise RuntimeError(f"{kind}: {len(found)} distinct cases instead of {rows}")
            for name, task in TASKS.items():
                turns = {rows: partial(task, database) for rows, database in databases.items()}
                small, large = take_turns(turns, 3).values()
                print(
                    f"{kind}, {name}: {median(small):.2f} s and {median(large):.2f} s, "
                    f"{median_ratio(large, small):.1f}×",
                    flush=True,
                )


if __name__ == "__main__":
    main()
