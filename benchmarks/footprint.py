"""Measures a runner's peak memory at 256×8, and how long `coordinator query` takes."""

import resource
import subprocess
from statistics import median

from harness.programs import BIN, SPECK, describe, scratch_database, this_cpu
from harness.turns import seconds_of


def seconds_to_run(command: list[str]) -> float:
    return seconds_of(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))


def main() -> None:
    print(describe(this_cpu()))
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


if __name__ == "__main__":
    main()
