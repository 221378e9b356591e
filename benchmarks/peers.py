"""Times gpt2-small's fp32 forward pass beside ONNX Runtime and eager Transformers."""

import argparse
import itertools
import sys
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import redirect_stdout
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import onnxruntime
import torch
import transformers
from harness import oracle
from harness.programs import BATCHES, LENGTHS, SPIN_SECONDS, Runner, describe, this_cpu, work

# Takes tokens as [batch, length], and returns their logits.
Forward = Callable[[Any], Any]


def onnx_forward(model: Any, threads: int) -> Forward:
    class LogitsOnly(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, tokens: Any) -> Any:
            return self.model(tokens, use_cache=False).logits

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        torch.onnx.export(
            LogitsOnly().eval(),
            (torch.zeros(2, 16, dtype=torch.long),),
            f"{folder}/gpt2.onnx",
            input_names=["tokens"],
            dynamic_shapes=({0: "batch", 1: "length"},),
            external_data=False,
            verbose=False,
        )
        session = onnxruntime.InferenceSession(
            f"{folder}/gpt2.onnx", options, providers=["CPUExecutionProvider"]
        )
    return lambda tokens: session.run(None, {"tokens": tokens})[0]


def time_peer(forward: Forward, tokens: Any, warmup: int, runs: int) -> list[float]:
    seconds = []
    for _ in range(warmup + runs):
        start = time.perf_counter()
        logits = forward(tokens)
        seconds.append(time.perf_counter() - start)
        del logits
    return seconds[warmup:]


def check_outputs(runner: Runner, peers: dict[str, Forward], tokens: Any) -> None:
    batch, length = tokens.shape
    raw = runner.logits(work("forward", length, batch), tokens.ravel().tolist())
    ours = np.frombuffer(raw, np.float32).reshape(batch, length, -1)
    for name, forward in peers.items():
        error = oracle.logit_error(ours, forward(tokens))
        if not error < 1e-4:
            sys.exit(f"{name} and Ridgeline compute different logits: relative error {error}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lengths", type=int, nargs="+", default=LENGTHS)
    parser.add_argument("--batches", type=int, nargs="+", default=BATCHES)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    cpu = this_cpu()
    threads = cpu["usable_cores"]
    torch.set_num_threads(threads)
    model = oracle.load(oracle.GPT2_SMALL)
    runner = Runner(oracle.cached_folder(oracle.GPT2_SMALL), threads)
    peers: dict[str, Forward] = {
        "ONNX Runtime": onnx_forward(model, threads),
        "Transformers": lambda tokens: oracle.logits(model, tokens),
    }
    random = np.random.default_rng(0)
    check_outputs(runner, peers, random.integers(50257, size=(2, 40)))

    cases = list(itertools.product(arguments.lengths, arguments.batches))
    names = ["Ridgeline", *peers]
    seconds: dict[tuple[str, int, int], list[float]] = defaultdict(list)
    for turn in range(arguments.rounds):
        print(f"round {turn + 1} of {arguments.rounds}", file=sys.stderr)
        for length, batch in cases:
            tokens = random.integers(50257, size=(batch, length))
            # Everyone meets a shape untimed first, and a short case untimed in every round.
            warmup, runs = (1, 3) if length * batch <= 64 else (int(turn == 0), 1)
            first = turn % len(names)
            for name in names[first:] + names[:first]:
                time.sleep(SPIN_SECONDS)
                if name in peers:
                    timings = time_peer(peers[name], tokens, warmup, runs)
                else:
                    timings = runner.latencies(work("forward", length, batch), warmup, runs)
                seconds[name, length, batch].append(median(timings))

    print(describe(cpu))
    print(f"ONNX Runtime {onnxruntime.__version__}, Transformers {transformers.__version__}")
    print("A peer's figure is its time over Ridgeline's, as the median of the rounds' ratios.\n")
    print(f"{'seq':>4} {'batch':>5} {'Ridgeline':>12}" + "".join(f"{name:>14}" for name in peers))
    ratios: dict[str, list[float]] = defaultdict(list)
    for length, batch in cases:
        ours = seconds["Ridgeline", length, batch]
        line = f"{length:4} {batch:5} {1000 * median(ours):9.1f} ms"
        for name in peers:
            pairs = zip(seconds[name, length, batch], ours, strict=True)
            ratios[name].append(median(theirs / mine for theirs, mine in pairs))
            line += f"{ratios[name][-1]:14.2f}"
        print(line)
    print(f"{'geometric mean':23}" + "".join(f"{geometric_mean(r):14.2f}" for r in ratios.values()))


if __name__ == "__main__":
    main()
