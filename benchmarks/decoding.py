"""Times prefill and decode, in fp32 and int8, beside llama-bench and the bandwidth ceiling."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import transformers
from harness import oracle
from harness.llama import Llama, gguf_of
from harness.models import CHECKPOINTS, Checkpoint
from harness.programs import ROOT, Runner, describe, this_cpu, work
from harness.turns import median_ratio, take_turns

TEXT = (ROOT / "model" / "text" / "quality.txt").read_text()
PRECISIONS = ("fp32", "int8")
CONTEXT, NEW_TOKENS, RUNS = 128, 16, 3
# llama.cpp keeps its KV cache and its GELU in fp16, and with Q8_0 rounds activations too.
TOLERANCES = {"fp32": 0.01, "int8": 0.15}


def perplexity(logits: Any, tokens: list[int]) -> float:
    shifted = logits[:-1] - logits[:-1].max(-1, keepdims=True)
    surprise = np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(shifted)), tokens[1:]]
    return float(np.exp(surprise.mean()))


def check_outputs(
    checkpoint: Checkpoint, runners: dict[str, Runner], llamas: dict[str, Llama]
) -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.hub_id)
    tokens = tokenizer.encode(TEXT)
    logits = {}
    for precision, runner in runners.items():
        raw = runner.logits(work("forward", len(tokens), 1), tokens)
        logits[precision] = np.frombuffer(raw, np.float32).reshape(-1, checkpoint.vocab)
    for precision, llama in llamas.items():
        ours = oracle.logit_error(logits[precision][39], logits["fp32"][39])
        line = f"{precision} logits beside fp32's: Ridgeline {ours:.1e}"
        for build in llama.builds:
            theirs = llama.last_logits(tokenizer.decode(tokens[:40]), build)
            error = oracle.logit_error(theirs, logits["fp32"][39])
            if not error < TOLERANCES[precision]:
                sys.exit(f"llama.cpp in {precision} computes other logits: relative error {error}")
            line += f", llama.cpp {build} {error:.1e}"
        print(line)
    fp32, int8 = (perplexity(logits[precision], tokens) for precision in PRECISIONS)
    change = f"{int8 / fp32 - 1:+.2%}"
    print(f"Perplexity of {len(tokens)} tokens: fp32 {fp32:.2f}, int8 {int8:.2f}, {change}")


def our_latency(runner: Runner, phase: str, length: int) -> float:
    case = work(phase, length, 1, NEW_TOKENS if phase == "decode" else 0)
    return median(runner.latencies(case, 1, RUNS))


def benchmark(checkpoint: Checkpoint, threads: int, rounds: int) -> None:
    print(f"\n{checkpoint.name}")
    folder = oracle.cached_folder(checkpoint.hub_id)
    runners = {precision: Runner(folder, threads, precision=precision) for precision in PRECISIONS}
    llamas = {
        precision: Llama(gguf_of(checkpoint, kind), threads)
        for precision, kind in zip(PRECISIONS, ("f32", "q8_0"), strict=True)
    }
    check_outputs(checkpoint, runners, llamas)

    cases = [("prefill", length, "fp32") for length in (32, 256, 512)]
    cases += [("decode", CONTEXT, precision) for precision in PRECISIONS]
    contenders: dict[str, Callable[[], Any]] = {}
    for phase, length, precision in cases:
        name = f"{phase} {length} {precision}"
        contenders[f"llama {name}"] = partial(
            llamas[precision].latency, phase, length, NEW_TOKENS, RUNS
        )
        contenders[name] = partial(our_latency, runners[precision], phase, length)
        if (phase, precision) == ("decode", "fp32"):
            contenders["ceilings"] = partial(runners[precision].ceilings, main_memory=True)
    figures = take_turns(contenders, rounds)

    for phase, length, precision in cases:
        name = f"{phase} {length} {precision}"
        ratio = median_ratio(figures[f"llama {name}"], figures[name])
        build, flash_attention = llamas[precision].best[phase, length]
        print(f"{name:17}{1000 * median(figures[name]):8.1f} ms", end="")
        print(f"   llama-bench takes {ratio:.2f}× ({build}, -fa {flash_attention})")
    fp32, int8 = (figures[f"decode {CONTEXT} {precision}"] for precision in PRECISIONS)
    print(f"int8 decode is {median_ratio(fp32, int8):.2f} times as fast as fp32")
    rates = [checkpoint.fp32_decode_bytes(CONTEXT) / seconds for seconds in fp32]
    ceilings = [each["main"] for each in figures["ceilings"]]
    share, ceiling = median_ratio(rates, ceilings), median(ceilings) / 1e9
    print(f"fp32 decode reaches {share:.2f} of the ceiling, about {ceiling:.1f} GB/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    models = ["gpt2-small", "gpt2-medium", "smollm2-135m"]
    parser.add_argument("--models", nargs="+", choices=models, default=models)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    cpu = this_cpu()
    print(f"{describe(cpu)}\nBatch 1. Ratios are medians of the rounds' ratios.")
    for name in arguments.models:
        benchmark(CHECKPOINTS[name], cpu["usable_cores"], arguments.rounds)


if __name__ == "__main__":
    main()
