"""Times queries on a million results, and measures the memory that their export takes."""

import os
import sqlite3
import subprocess
import time
from contextlib import closing
from statistics import median

from harness.copies import PLACE, add_devices, copy_rows, copy_samples, count_up
from harness.programs import SPECK, Database, scratch_database

DEVICES, NIGHTS = 50, 100
QUERIES = {
    "the program's start alone": ["--limit=0", "--sort=result_id"],
    "one case on one device": [
        "--agent=node7",
        "--phase=forward",
        "--kernels=tuned",
        "--sequence-length=8",
        "--batch-size=2",
    ],
    "one night of one device": ["--sweep=42", "--device-name=Model 3", "--agent=node3"],
    "one case in one week": [
        "--sequence-length=8",
        "--batch-size=2",
        "--since=2026-03-01",
        "--until=2026-03-07",
    ],
    "the failures": ["--status=failed"],
    "a ranking": ["--rank"],
    "a ranking at best": ["--best"],
}


def multiply(database: Database) -> None:
    """Repeats its one real sweep of 200 cases on other devices and nights."""
    when = "strftime('%Y-%m-%dT%H:%M:%fZ', '2026-01-01', n || ' days')"
    with closing(sqlite3.connect(database.path)) as connection, connection:
        connection.execute("PRAGMA cache_size=-1000000")
        add_devices(connection, DEVICES)
        count_up(connection, "n", NIGHTS)
        copy_rows(
            connection,
            "sweeps",
            {"id": "n + 2", "uid": "n", "idempotency_key": "n", "state": "'imported'"},
            "ns, sweeps original",
        )
        result = PLACE | {
            "result_id": "NULL",
            "job_id": "NULL",
            "sweep_id": "n + 2",
            "place_id": "d + 2",
            "measured_at": when,
            "recency": f"1000 * strftime('%s', {when})",
            "import_key": "printf('%03d/%02d/%d', n, d, job_id)",
            "tokens_per_sec": "tokens_per_sec * (1 + d / 10.0)",
        }
        copy_rows(
            connection,
            "result_rows",
            result,
            "ns CROSS JOIN ds CROSS JOIN (SELECT * FROM result_rows WHERE sweep_id = 1) original",
        )
        copy_samples(connection)


def main() -> None:
    with scratch_database() as database:
        database.submit(
            models=[SPECK],
            sequence_lengths=list(range(1, 11)),
            batch_sizes=list(range(1, 6)),
            phases=["forward", "prefill"],
            kernels=["tuned", "plain"],
            measure={"warmup": 1, "runs": 6},
        )
        multiply(database)
        print(*database.rows("query", "--sql", "SELECT count(*) AS results FROM results"))
        seconds: dict[str, list[float]] = {name: [] for name in QUERIES}
        for _ in range(7):
            for name, flags in QUERIES.items():
                start = time.monotonic()
                subprocess.run(
                    database.command("query", *flags, "--format=csv"),
                    capture_output=True,
                    check=True,
                )
                seconds[name].append(time.monotonic() - start)
        alone = median(next(iter(seconds.values())))
        for name, flags in QUERIES.items():
            took = median(seconds[name])
            print(
                f"{name}: {len(database.rows('query', *flags))} rows in {1000 * took:.0f} ms, "
                f"{took / alone:.1f}× the start",
                flush=True,
            )

        file = database.folder / "all"
        start = time.monotonic()
        # Its rusage would start from this process's size.
        export = subprocess.Popen(database.command("export", "--output", os.fspath(file)))
        peak_kb = 0
        while export.poll() is None:
            with open(f"/proc/{export.pid}/status") as status:
                peak_kb = max(
                    [
                        peak_kb,
                        *(int(line.split()[1]) for line in status if line.startswith("VmHWM")),
                    ]
                )
            time.sleep(0.05)
        print(
            f"export: {time.monotonic() - start:.0f} s, "
            f"{file.stat().st_size / 1e6:.0f} MB on disk, "
            f"{peak_kb * 1024 / 1e6:.0f} MB of memory"
        )


if __name__ == "__main__":
    main()
