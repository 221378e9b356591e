"""Counts the flags of a sweep on an idle machine and beside a busy loop, in turns."""

import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

from harness.programs import describe, scratch_database, this_cpu

MODEL = {"name": "small", "layers": 4, "width": 256, "heads": 4, "vocab": 4096}
ROUNDS = 4


def main() -> None:
    counts: dict[str, Counter[str]] = {"idle": Counter(), "busy loop": Counter()}
    with scratch_database() as database:
        for name in list(counts) * ROUNDS:
            with ExitStack() as cleanup:
                if name == "busy loop":
                    loop = subprocess.Popen([sys.executable, "-c", "while True: pass"])
                    cleanup.enter_context(loop)
                    cleanup.callback(loop.kill)
                rows = database.submit(
                    models=[MODEL],
                    sequence_lengths=[32, 64, 128],
                    batch_sizes=[1, 4],
                    measure={"max_seconds": 1},
                )
            for row in rows:
                flags = [*row["flags"].split(","), "any flag"] if row["flags"] else []
                counts[name].update(["cases", *flags])

    print(describe(this_cpu()))
    columns = ["cases", "contended", "throttled", "noisy", "any flag"]
    print(" " * 10 + "".join(f"{column:>11}" for column in columns))
    for name, count in counts.items():
        print(f"{name:10}" + "".join(f"{count[column]:11}" for column in columns))


if __name__ == "__main__":
    main()
