"""Times q8_0, q4_0 and q4_k_m beside llama.cpp on the same files, and beside the roof."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import gguf
import numpy as np
from harness.engines import openvino_prefill
from harness.llama import Llama, gguf_of
from harness.models import CHECKPOINTS, Checkpoint
from harness.programs import ROOT, Runner, describe, this_cpu, work
from harness.turns import median_ratio, seconds_of, take_turns

TEXT = (ROOT / "model" / "text" / "quality.txt").read_text()
MODELS = ["gpt2-medium", "smollm2-360m", "llama-3.2-1b"]
PRECISIONS = ["q8_0", "q4_0", "q4_k_m"]
PROMPT, CONTEXT, NEW_TOKENS = 512, 16, 12
BATCHES = (1, 2, 4, 8)


def matrices_in(file: Path) -> list[tuple[int, int]]:
    """The weights and bytes of each that a step multiplies by."""
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(file).tensors}
    unread = {"position_embd.weight", "token_embd.weight" if "output.weight" in tensors else ""}
    return [
        (int(tensor.n_elements), int(tensor.n_bytes))
        for name, tensor in tensors.items()
        if len(tensor.shape) == 2 and name not in unread
    ]


def floor_of(matrices: list[tuple[int, int]], batch: int, ceilings: dict[str, float]) -> float:
    """It leaves attention and activations out, and so errs low."""
    weights, sizes = np.array(matrices, float).T
    return float(
        np.maximum(2 * batch * weights / ceilings["compute"], sizes / ceilings["main"]).sum()
    )


def our_latency(runner: Runner, case: dict[str, Any], warmup: int, runs: int) -> float:
    return median(runner.latencies(case, warmup, runs))


def time_prefill(
    runner: Runner, llama: Llama, rounds: int, openvino: Callable[[], Any] | None = None
) -> str:
    contenders: dict[str, Callable[[], Any]] = {
        "ours": partial(our_latency, runner, work("prefill", PROMPT, 1), 0, 1),
        "llama": partial(llama.latency, "prefill", PROMPT, 0, 1),
    }
    if openvino:
        contenders["OpenVINO"] = partial(seconds_of, openvino)
    times = take_turns(contenders, rounds)
    ours = times.pop("ours")
    ratios = (f"{name} takes {median_ratio(theirs, ours):.2f}×" for name, theirs in times.items())
    return f"{1000 * median(ours):.0f} ms, {', '.join(ratios)} {llama.best['prefill', PROMPT]}"


def time_decode(runner: Runner, llama: Llama, file: Path, rounds: int) -> None:
    contenders: dict[str, Callable[[], Any]] = {
        "ceilings": partial(runner.ceilings, main_memory=True)
    }
    for batch in BATCHES:
        case = work("decode", CONTEXT, batch, NEW_TOKENS)
        contenders[f"ours {batch}"] = partial(our_latency, runner, case, 0, 2)
        contenders[f"llama {batch}"] = partial(llama.batched_step, batch, CONTEXT, NEW_TOKENS)
    contenders["llama 1"] = partial(llama.latency, "decode", CONTEXT, NEW_TOKENS, 2)
    figures = take_turns(contenders, rounds)
    matrices = matrices_in(file)
    for batch in BATCHES:
        ours = figures[f"ours {batch}"]
        share = median_ratio(
            [floor_of(matrices, batch, each) for each in figures["ceilings"]], ours
        )
        ratio = median_ratio(figures[f"llama {batch}"], ours)
        print(f"  a step at batch {batch}: {1000 * median(ours):.1f} ms, ", end="")
        print(f"{share:.2f} of the roof, llama takes {ratio:.2f}×")


def benchmark(checkpoint: Checkpoint, precision: str, threads: int, arguments: Any) -> None:
    print(f"\n{checkpoint.name}, {precision}")
    file = gguf_of(checkpoint, precision)
    runner = Runner(str(file), threads, precision=precision, quality="quality" in arguments.parts)
    llama = Llama(file, threads)
    if "quality" in arguments.parts:
        (generated,) = runner.ask(type="generate", prompt=TEXT, new_tokens=1)
        theirs = llama.perplexity(TEXT, len(generated["prompt_tokens"]))
        change = runner.perplexity / theirs - 1
        print(f"  perplexity: {runner.perplexity:.2f}, llama {theirs:.2f}, {change:+.2%}")
        if abs(change) > 0.01:
            exact = Runner(str(file), threads, precision="fp32", quality=True).perplexity
            print(f"  with the same weights and no rounding of activations: {exact:.2f}")
    if "prefill" in arguments.parts:
        beside = precision == "q8_0" and "openvino" in arguments.parts
        openvino = openvino_prefill(checkpoint, threads, PROMPT) if beside else None
        print("  prefill:", time_prefill(runner, llama, arguments.rounds, openvino))
    if "avx2" in arguments.parts:
        lowered = Runner(str(file), threads, precision=precision, avx2_only=True)
        print(
            "  in AVX2:",
            time_prefill(lowered, Llama(file, threads, avx2_only=True), arguments.rounds),
        )
    if "decode" in arguments.parts:
        time_decode(runner, llama, file, arguments.rounds)
    print(f"  logit_error: {runner.logit_error:.3f}", flush=True)


def main() -> None:
    parts = ["quality", "prefill", "openvino", "avx2", "decode"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=PRECISIONS)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cpu = this_cpu()
    print(f"{describe(cpu)}\nRatios are medians of the rounds' ratios.")
    for name in arguments.models:
        for precision in arguments.precisions:
            benchmark(CHECKPOINTS[name], precision, cpu["usable_cores"], arguments)


if __name__ == "__main__":
    main()
