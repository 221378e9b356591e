"""Counts how often `compare` and `history` find a change that is there, and one that is not."""

import argparse
import json
import math
import random
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from itertools import combinations
from statistics import geometric_mean, median

from harness.programs import Database, Row, describe, scratch_database, this_cpu


def model(name: str, layers: int) -> Row:
    """Its head is negligible, so each layer beyond 20 is 5% more work."""
    return {"name": name, "layers": layers, "width": 128, "heads": 4, "vocab": 64}


def shapes(count: int, seed: int) -> Row:
    """That many forward passes, each of which is one trial."""
    return {"sequence_lengths": random.Random(seed).sample(range(24, 96), count), "batch_sizes": 1}


def batches(trials: int, size: int = 10) -> list[int]:
    """Each is a sweep of its own, with new processes."""
    return [min(size, trials - done) for done in range(0, trials, size)]


def some(trials: int, arguments: argparse.Namespace) -> int:
    return int(min(trials, arguments.most_trials))


def print_verdicts(title: str, pairs: Iterable[Row]) -> None:
    pairs = list(pairs)
    counts = Counter(pair["verdict"] for pair in pairs).most_common()
    reach = median(math.sqrt(pair["ratio_high"] / pair["ratio_low"]) - 1 for pair in pairs)
    print(
        f"{title}: of {len(pairs)}, {', '.join(f'{n} {verdict}' for verdict, n in counts)}; ",
        end="",
    )
    print(f"median ratio {median(pair['ratio'] for pair in pairs):.3f} ±{reach:.1%}", flush=True)


def in_one_sweep(
    database: Database, trials: dict[int, int], seed: int, measure: Row, *flags: str
) -> None:
    """Sets models of so many layers beside one of 20, each in so many trials."""
    pairs: dict[int, list[Row]] = {layers: [] for layers in trials}
    for index, count in enumerate(batches(max(trials.values()))):
        due = [layers for layers in trials if len(pairs[layers]) < trials[layers]]
        models = [model("a", 20), *(model(f"b{layers}", layers) for layers in due)]
        rows = database.submit(models=models, measure=measure, **shapes(count, seed + index))
        for layers in due:
            sides = "model=a", f"model=b{layers}", "--sweep", str(rows[0]["sweep_id"])
            pairs[layers] += database.rows("compare", *sides, *flags)
    for layers, found in pairs.items():
        print_verdicts(f"  {layers / 20 - 1:.0%} more work", found)


def small(database: Database, arguments: argparse.Namespace) -> None:
    print(f"In one sweep, with --margin 2 and {arguments.max_seconds} s a side:")
    measure = {"max_seconds": arguments.max_seconds}
    in_one_sweep(
        database,
        {21: some(40, arguments), 20: some(100, arguments)},
        arguments.seed,
        measure,
        "--margin",
        "2",
    )


def default(database: Database, arguments: argparse.Namespace) -> None:
    print("In one sweep, with default sampling:")
    in_one_sweep(database, dict.fromkeys((26, 20), some(20, arguments)), arguments.seed, {})


def pinned(database: Database, arguments: argparse.Namespace) -> None:
    pairs: dict[str, list[Row]] = {"heavier": [], "same": []}
    for index, count in enumerate(batches(some(50, arguments))):
        keys = shapes(count, arguments.seed + index) | {
            "measure": {"max_seconds": arguments.max_seconds}
        }
        first, second = (
            database.submit(models=[model("pin", 16), *models], **keys)[0]["sweep_id"]
            for models in ([model("a", 20)], [model("heavier", 22), model("same", 20)])
        )
        for name, found in pairs.items():
            sides = f"sweep={first},model=a", f"sweep={second},model={name}"
            found += database.rows("compare", *sides, "--relative-to", "model=pin")
    print_verdicts("two sweeps with a pin, 10% more", pairs["heavier"])
    print_verdicts("two sweeps with a pin, the same", pairs["same"])


def identical(database: Database, arguments: argparse.Namespace) -> None:
    """Six engines that are the same program, of which none may seem faster."""
    names = [f"e{index}" for index in range(6)]
    engines = database.folder / "engines.yaml"
    engines.write_text(json.dumps({name: {"kind": "ridgeline"} for name in names}))
    keys: Row = {"models": [model("m", 17) | {"width": 192}], "engines": names}
    keys |= {"sequence_lengths": 40, "batch_sizes": 1}
    pairs: list[Row] = []
    of_first: list[float] = []
    for _ in range(10):
        rows = database.submit(
            "--engines", str(engines), measure={"max_seconds": arguments.max_seconds}, **keys
        )
        for a, b in combinations(names, 2):
            sides = f"engine={a}", f"engine={b}", "--sweep", str(rows[0]["sweep_id"])
            pairs += database.rows("compare", *sides, "--margin", "2")
            of_first += [1 / pairs[-1]["ratio"]] if a == names[0] else []
    print_verdicts("pairs of six identical engines in ten sweeps, with --margin 2", pairs)
    print(f"  the first takes {geometric_mean(of_first):.3f} times as long as the others")


def history(database: Database, arguments: argparse.Namespace) -> None:
    """Seeded nights with 2% noise, of which one in twenty is an outlier of 10 to 60%."""
    chance = random.Random(arguments.seed)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    steps = {length: chance.randint(10, 50) if length <= 1000 else 60 for length in range(1, 2001)}
    file = database.folder / "nights.jsonl"
    with file.open("w") as lines:
        for length, step in steps.items():
            outlier = False
            for night in range(60):
                outlier = not outlier and chance.random() < 0.05
                seconds = chance.lognormvariate(0, 0.02) * (1.05 if night >= step else 1)
                seconds *= chance.uniform(1.1, 1.6) if outlier else 1
                test = {"cpu_info": "Seeded", "model_type": "m", "n_prompt": length, "n_gen": 0}
                test |= {"avg_ns": round(1e9 * seconds), "avg_ts": length / seconds}
                test |= {"backends": "CPU", "test_time": (start + timedelta(night)).isoformat()}
                print(json.dumps(test), file=lines)
    database.rows("import", str(file))
    found: dict[int, list[int]] = {length: [] for length in steps}
    for change in database.rows("history", "--device-name", "Seeded"):
        night = (datetime.fromisoformat(change["measured_at"]) - start).days
        found[change["sequence_length"]].append(night)
    placed = [n for n in range(1, 1001) if any(abs(night - steps[n]) <= 1 for night in found[n])]
    alone = sum(len(found[n]) == 1 for n in placed)
    print(f"histories with a 5% step: {len(placed)} of 1,000 within a night, {alone} with no other")
    print(
        f"flat histories: {sum(bool(found[n]) for n in range(1001, 2001))} of 1,000 have a change"
    )


def roof(database: Database, _: argparse.Namespace) -> None:
    keys = {"models": "gpt2-small", "weights": "random", "sequence_lengths": 128, "batch_sizes": 1}
    rows = [
        row
        for _ in range(10)
        for row in database.submit(**keys, phases=["forward", "decode"], new_tokens=4)
    ]
    for phase in ("forward", "decode"):
        own = [row for row in rows if row["phase"] == phase]
        for title, shares in (
            ("in turns", [row["roof_fraction"] for row in own]),
            ("at their best", [row["roof_fraction"] * (row["ceiling_share"] or 1) for row in own]),
        ):
            middle = median(shares)
            print(
                f"{phase} in ten sweeps, with the ceilings {title}: {middle:.2f} of the roof, ",
                end="",
            )
            print(
                f"from {min(shares) / middle - 1:+.1%} to {max(shares) / middle - 1:+.1%}",
                flush=True,
            )


def main() -> None:
    parts = {part.__name__: part for part in (small, default, pinned, identical, history, roof)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--max-seconds", type=float, default=2, help="of each side of a trial")
    parser.add_argument("--most-trials", type=int, default=100, help="for each line of a part")
    parser.add_argument("--seed", type=int, default=0, help="of the shapes and the histories")
    arguments = parser.parse_args()
    print(describe(this_cpu()))
    with scratch_database() as database:
        for name in arguments.parts:
            parts[name](database, arguments)


if __name__ == "__main__":
    main()
