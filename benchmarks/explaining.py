"""Times explain, report and the dashboard on 2,000 and on 20,000 distinct cases."""

import os
import re
import subprocess
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median

from harness.copies import Filler, measured_fillers
from harness.programs import Database, scratch_database
from harness.turns import median_ratio, seconds_of, take_turns

SIZES = [2_000, 20_000]


def import_study(database: Database, rows: int) -> None:
    lines = ["sequence_length,batch_size,latency_s"]
    for index in range(rows):
        length, batch = 1 + index % 1000, 1 + index // 1000
        lines.append(f"{length},{batch},{0.02 + length * batch / 750}")
    file = database.folder / "study.csv"
    file.write_text("\n".join(lines))
    database.rows("import", os.fspath(file), "--model", "gpt2-small")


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
        fillers: dict[str, Filler] = {"imported": import_study, **measured_fillers(real)}
        for kind, fill in fillers.items():
            databases = {str(rows): stack.enter_context(scratch_database()) for rows in SIZES}
            for rows, database in databases.items():
                fill(database, int(rows))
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
