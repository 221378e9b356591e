"""Times the fp32 forward pass beside four other engines, and beside the FLOP/s ceiling."""

import argparse
import itertools
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from harness import engines, oracle
from harness.models import CHECKPOINTS, VOCAB, Checkpoint
from harness.programs import BATCHES, LENGTHS, Runner, describe, this_cpu, work
from harness.turns import median_ratio, seconds_of, take_turns

RANDOM = np.random.default_rng(0)
COMPUTE_BOUND_TOKENS = 512  # Smaller cases are not held to the FLOP/s ceiling.


def fastest_setting(name: str, settings: dict[str, engines.Engine]) -> engines.Engine:
    best = next(iter(settings))
    if len(settings) > 1:
        tokens = RANDOM.integers(VOCAB, size=(2, 64))
        trials = {key: partial(seconds_of, engine(tokens)) for key, engine in settings.items()}
        seconds = take_turns(trials, rounds=5)
        best = min(seconds, key=lambda key: min(seconds[key]))
    print(f"{name}: {best}")
    return settings[best]


def median_seconds(run: Callable[[], Any], warmup: int, runs: int) -> float:
    return median([seconds_of(run) for _ in range(warmup + runs)][warmup:])


def time_case(
    runner: Runner, peers: dict[str, engines.Engine], length: int, batch: int, rounds: int
) -> dict[str, list[float]]:
    """Seconds by engine and round, and under "ceiling" the best probe's FLOP/s."""
    case, tokens = work("forward", length, batch), RANDOM.integers(VOCAB, size=(batch, length))
    ours = np.frombuffer(runner.logits(case, tokens.ravel().tolist()), np.float32)
    ours = ours.reshape(batch, length, VOCAB)
    warmup, runs = (1, 3) if length * batch <= 32 else (0, 1)
    contenders: dict[str, Callable[[], float]] = {
        "Ridgeline": lambda: median(runner.latencies(case, warmup, runs)),
    }
    if length * batch >= COMPUTE_BOUND_TOKENS:
        contenders["ceiling"] = lambda: runner.ceilings()["compute"]
    for name, engine in peers.items():
        run = engine(tokens)
        # The check is also everyone's first, untimed run in this shape.
        error = oracle.logit_error(ours[:, ::15], run()[:, ::15])
        if not error < 1e-4:
            sys.exit(f"{name} and Ridgeline compute different logits: relative error {error}")
        contenders[name] = partial(median_seconds, run, warmup, runs)
    return take_turns(contenders, rounds)


def benchmark(checkpoint: Checkpoint, threads: int, arguments: argparse.Namespace) -> None:
    print(f"\n{checkpoint.name}")
    runner = Runner(oracle.cached_folder(checkpoint.hub_id), threads)
    peers = {
        name: fastest_setting(name, settings)
        for name, settings in engines.peers_of(checkpoint, threads, arguments.each_shape).items()
    }
    print(f"{'seq':>4} {'batch':>5} {'Ridgeline':>12} {'of ceiling':>10}", end="")
    print("".join(f"{name:>14}" for name in peers))
    ratios: dict[str, list[float]] = defaultdict(list)
    for length, batch in itertools.product(arguments.lengths, arguments.batches):
        figures = time_case(runner, peers, length, batch, arguments.rounds)
        ours = figures["Ridgeline"]
        rates = [checkpoint.forward_flops(length, batch) / seconds for seconds in ours]
        line = f"{length:4} {batch:5} {1000 * median(ours):9.1f} ms"
        line += (
            f"{median_ratio(rates, figures['ceiling']):11.2f}" if "ceiling" in figures else 11 * " "
        )
        for name in peers:
            ratios[name].append(median_ratio(figures[name], ours))
            line += f"{ratios[name][-1]:14.2f}"
        print(line, flush=True)
    means = "".join(f"{geometric_mean(each):14.2f}" for each in ratios.values())
    print(f"{'geometric mean':34}{means}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    models = ["gpt2-small", "gpt2-medium"]
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--batches", type=int, nargs="+", default=BATCHES)
    parser.add_argument(
        "--each-shape",
        action="store_true",
        help="let torch.compile and OpenVINO compile each case apart, at a minute or more a case",
    )
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    cpu = this_cpu()
    print(f"{describe(cpu)}\n{engines.versions()}")
    print("A peer's figure is its time over Ridgeline's. All are medians of the rounds' ratios.")
    for name in arguments.models:
        benchmark(CHECKPOINTS[name], cpu["usable_cores"], arguments)


if __name__ == "__main__":
    main()
