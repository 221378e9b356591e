"""Counts how often `compare` sees a change that is not there, and finds one that is."""

import argparse
import sys
from collections import Counter
from statistics import geometric_mean

from harness.programs import Database, describe, scratch_database, this_cpu

# With a negligible head, 13 layers are 30% more work than 10.
MODEL = {"name": "base", "layers": 10, "width": 256, "heads": 4, "vocab": 64}
HEAVIER = MODEL | {"name": "heavier", "layers": 13}


def run(database: Database, model: dict[str, object], step: int, max_seconds: float) -> str:
    """Runs the six cases, forward or backward, and returns their selection for `compare`."""
    rows = database.submit(
        models=[model],
        sequence_lengths=[16, 32, 64][::step],
        batch_sizes=[1, 4][::step],
        measure={"max_seconds": max_seconds},
    )
    return f"sweep={rows[0]['sweep_id']},model={model['name']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20)
    parser.add_argument("--max-seconds", type=float, default=1, help="per case")
    arguments = parser.parse_args()

    verdicts: dict[str, Counter[str]] = {"same work": Counter(), "30% more": Counter()}
    ratios: dict[str, list[float]] = {name: [] for name in verdicts}
    with scratch_database() as database:
        for pair in range(arguments.pairs):
            print(f"pair {pair + 1} of {arguments.pairs}", file=sys.stderr)
            # In every other pair the sides swap places in time, and B's cases run backward.
            step = -1 if pair % 2 else 1
            order = [("30% more", HEAVIER, step), ("A", MODEL, 1), ("same work", MODEL, step)]
            sides = {
                name: run(database, model, direction, arguments.max_seconds)
                for name, model, direction in order[::step]
            }
            for name in verdicts:
                rows = database.rows("compare", sides["A"], sides[name])
                verdicts[name].update(row["verdict"] for row in rows)
                ratios[name] += [row["ratio"] for row in rows]

    print(describe(this_cpu()))
    for name, counts in verdicts.items():
        shares = ", ".join(
            f"{n / counts.total():.0%} {verdict}" for verdict, n in counts.most_common()
        )
        print(f"{name}: of {counts.total()} cases, {shares}", end="; ")
        print(f"ratio {geometric_mean(ratios[name]):.2f} in the geometric mean")


if __name__ == "__main__":
    main()
