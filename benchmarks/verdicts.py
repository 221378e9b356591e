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

    doublings = [row for row in explained.values() if row["doubling_measured"]]
    checked = [row for row in doublings if row["scaling"]]
    print(
        f"{len(checked)} of {len(doublings)} doublings have both rows above half the roof. In "
        f"{sum(row['scaling'] == 'agrees' for row in checked)} the time grew as the floors did."
    )
    for row in checked:
        if row["scaling"] == "disagrees":
            print(" ", *case_of(row), end=": ")
            print(f"{row['doubling_measured']:.2f} against {row['doubling_modelled']:.2f}")


if __name__ == "__main__":
    main()
