"""Measures a runner's peak memory at 256×8, and the time and memory of reading results."""

import os
import resource
import subprocess
import time
from functools import partial
from statistics import median

from harness.copies import measured_fillers
from harness.programs import BIN, SPECK, describe, scratch_database, this_cpu
from harness.turns import seconds_of, take_turns

RESULTS = 20_000


def seconds_to_run(command: list[str]) -> float:
    return seconds_of(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))


def seconds_and_megabytes(command: list[str]) -> tuple[float, float]:
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def read_many() -> None:
    with scratch_database() as real:
        for kind, fill in measured_fillers(real).items():
            with scratch_database() as database:
                fill(database, RESULTS)
                commands = {
                    "explain": database.command("explain"),
                    "report": database.command("report", "--output", "-"),
                }
                turns = {name: partial(seconds_and_megabytes, c) for name, c in commands.items()}
                for name, runs in take_turns(turns, 5).items():
                    seconds, megabytes = zip(*runs, strict=True)
                    print(
                        f"{name} of {RESULTS} results, {kind}: "
                        f"{median(seconds):.2f} s, {max(megabytes):.0f} MB"
                    )


def run_and_query() -> None:
    with scratch_database() as database:
        for row in database.submit(
            models="gpt2-small",
            sequence_lengths=256,
            batch_sizes=8,
            kernels=["tuned", "plain"],
            measure={"warmup": 1, "runs": 2},
        ):
            print(f"{row['kernels']} kernels, timed runs: {row['peak_memory_bytes'] / 1e9:.2f} GB")
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        print(f"any process at any time, loading included: {largest / 1e9:.2f} GB")

        counts = list(range(1, 21))
        database.submit(
            models=[SPECK], sequence_lengths=counts, batch_sizes=counts, measure={"runs": 20}
        )
        query = database.command("query", "--format", "csv")
        start_only = [str(BIN / "coordinator"), "--help"]
        pairs = [(seconds_to_run(query), seconds_to_run(start_only)) for _ in range(30)]
        print(
            f"query of {len(database.rows('query'))} rows as CSV: "
            f"{1000 * median(whole for whole, _ in pairs):.0f} ms, "
            f"{median(whole / start for whole, start in pairs):.1f} times the program's start alone"
        )


def main() -> None:
    print(describe(this_cpu()))
    run_and_query()
    read_many()


if __name__ == "__main__":
    main()
