"""Sets `predict` beside measurements: one case left out at a time, and gpt2-medium from small."""

from statistics import median

from harness.programs import BATCHES, LENGTHS, Database, Row, describe, scratch_database, this_cpu


def report(title: str, database: Database, trials: list[tuple[Row, list[str]]]) -> None:
    """Each trial is a measured row, and the flags that keep it out of the evidence."""
    errors, covered, reaches = [], 0, []
    for row, evidence in trials:
        case = [
            f"--{name.replace('_', '-')}={row[name]}"
            for name in ("model", "phase", "sequence_length", "batch_size")
        ]
        (predicted,) = database.rows("predict", *case, "--new-tokens=8", *evidence)
        errors.append(predicted["latency_s"] / row["latency_s"] - 1)
        covered += predicted["latency_low_s"] <= row["latency_s"] <= predicted["latency_high_s"]
        reaches.append(predicted["latency_high_s"] / predicted["latency_s"] - 1)
    print(
        f"{title}: median error {median(map(abs, errors)):.1%}, worst {max(errors, key=abs):+.1%}",
        end="; ",
    )
    print(f"intervals of ±{median(reaches):.0%} cover {covered} of {len(trials)}")
    print("  " + " ".join(f"{error:+.0%}" for error in errors), flush=True)


def main() -> None:
    print(describe(this_cpu()))
    with scratch_database() as database:

        def measure(model: str, lengths: list[int], batches: list[int]) -> list[Row]:
            # Random weights time the same arithmetic.
            common = {"models": model, "weights": "random", "batch_sizes": batches}
            forward = database.submit(**common, sequence_lengths=lengths)
            return forward + database.submit(
                **common, phases="decode", sequence_lengths=32, new_tokens=8
            )

        small = measure("gpt2-small", LENGTHS, BATCHES)
        others = [
            ",".join(str(one["result_id"]) for one in small if one is not row) for row in small
        ]
        report(
            "gpt2-small, one left out",
            database,
            [(row, ["--result-id", ids]) for row, ids in zip(small, others, strict=True)],
        )
        medium = measure("gpt2-medium", [16, 32, 64, 256], [1, 4])
        report(
            "gpt2-medium from gpt2-small",
            database,
            [(row, ["--from-model", "gpt2-small"]) for row in medium],
        )


if __name__ == "__main__":
    main()
