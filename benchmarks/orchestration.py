"""Times what the coordinator and the agent add to each case of a tiny model."""

import time
from itertools import product
from statistics import median

from harness.programs import ROOT, Database, Runner, describe, scratch_database, this_cpu, work

MODEL = str(ROOT / "tests" / "data" / "tiny-gpt2")
SAMPLING = {"warmup": 1, "runs": 6}
LENGTHS = list(range(1, 33))
FEW, MANY = [1, 2], list(range(1, 33))


def through_ridgeline(database: Database, batches: list[int]) -> float:
    start = time.monotonic()
    database.submit(
        models=MODEL, sequence_lengths=LENGTHS, batch_sizes=batches, threads=1, measure=SAMPLING
    )
    return time.monotonic() - start


def runner_alone(batches: list[int]) -> float:
    cases = [work("forward", length, batch) for length, batch in product(LENGTHS, batches)]
    runner = Runner(MODEL, threads=1)
    start = time.monotonic()
    for first in range(0, len(cases), 64):
        leased = cases[first : first + 64]
        runner.ask(type="prepare", cases=leased, sampling=SAMPLING)
        for index in range(len(leased)):
            runner.ask(type="turn", index=index, runs=SAMPLING["runs"])
            runner.ask(type="conclude", index=index)
    return time.monotonic() - start


def main() -> None:
    print(describe(this_cpu()))
    # The difference between two sizes leaves out what a sweep pays once.
    more = len(LENGTHS) * (len(MANY) - len(FEW))
    added = []
    with scratch_database() as database:
        through_ridgeline(database, FEW)
        for _ in range(5):
            whole = (through_ridgeline(database, MANY) - through_ridgeline(database, FEW)) / more
            alone = (runner_alone(MANY) - runner_alone(FEW)) / more
            print(
                f"{1000 * whole:.2f} ms a case, and {1000 * alone:.2f} ms in the runner alone",
                flush=True,
            )
            added.append(whole - alone)
    print(f"Orchestration adds {1000 * median(added):.2f} ms a case, in the median")


if __name__ == "__main__":
    main()
