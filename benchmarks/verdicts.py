"""Times the study's gpt2-small grid, and checks the verdicts against scaling with the batch."""

import subprocess
import time

from harness.programs import BATCHES, LENGTHS, SPECK, Row, describe, scratch_database, this_cpu


def case_of(row: Row) -> tuple[str, int, int]:
    return row["phase"], row["sequence_length"], row["batch_size"]


def main() -> None:
    print(describe(this_cpu()))
    with scratch_database() as database:
        start = time.monotonic()
        rows = database.submit(models="gpt2-small", sequence_lengths=LENGTHS, batch_sizes=BATCHES)
        print(f"The grid, with default sampling and calibration: {time.monotonic() - start:.0f} s")
        rows += database.submit(
            models="gpt2-small",
            phases="decode",
            sequence_lengths=32,
            new_tokens=8,
            batch_sizes=[1, 2, 4, 8, 16, 32, 64],
        )
        explained = {case_of(row): row for row in database.rows("explain")}
        (speck,) = database.submit(models=[SPECK], sequence_lengths=16, batch_sizes=1)
        subprocess.run(database.command("query"), check=True)

    print()
    for row in (explained["decode", 32, 1], explained["forward", 256, 8], speck):
        print(row["model"], *case_of(row), end=": ")
        print(f"roof {row['roof']}, bound {row['bound']}, {row['roof_fraction']:.2f} of the roof")
    print(f"Highest share of the roof: {max(row['roof_fraction'] for row in rows):.2f}")

    doublings = [
        (explained[phase, length, batch // 2], row)
        for (phase, length, batch), row in explained.items()
        if row["doubling_measured"]
    ]
    errors = [
        abs(larger["doubling_measured"] / larger["doubling_modelled"] - 1)
        for smaller, larger in doublings
        if min(smaller["roof_fraction"], larger["roof_fraction"]) > 0.5
    ]
    print(
        f"{len(errors)} of {len(doublings)} doublings have both rows above half the roof. In "
        f"{sum(error <= 0.25 for error in errors)} the time grew within 25% of the floors."
    )


if __name__ == "__main__":
    main()
