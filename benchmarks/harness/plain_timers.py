"""llama-bench, or a plain loop over Transformers, as a runner that only passes on their times."""

import json
import os
import sys
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from harness import oracle
from harness.llama import compiled_ggml, run
from harness.programs import Row
from harness.turns import seconds_of

load_once = cache(oracle.load)


def llama_bench(load: Row, work: Row) -> float:
    """On the file that the llama.cpp engine of the same sweep has written."""
    folder = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "ridgeline" / "gguf"
    file = folder / f"{load['model']['digest']}-{load['setup']['precision']}.gguf"
    length, steps = work["sequence_length"], work["new_tokens"]
    sizes = ["-p", 0, "-n", steps, "-d", length] if steps else ["-p", length, "-n", 0]
    flags = ["-m", file, "-t", load["setup"]["threads"], "-dev", "none", "-ngl", 0, "-fa", 1]
    native = {"LD_PRELOAD": compiled_ggml(avx2_only=False)}
    log = run("llama-bench", *flags, *sizes, "-r", 1, "-o", "jsonl", env=native)
    return float(json.loads(log.splitlines()[0])["avg_ns"]) / 1e9


def plain_loop(load: Row, work: Row) -> float:
    model = load_once(load["model"]["folder"])
    prefill = partial(model, torch.randint(1000, (1, work["sequence_length"])), logits_to_keep=1)

    def steps(output: Any) -> None:
        for _ in range(work["new_tokens"]):
            output = model(output.logits.argmax(-1), cache=output.cache)

    with torch.no_grad():
        return seconds_of(partial(steps, prefill()) if work["new_tokens"] else prefill)


def main() -> None:
    timer = {"llama-bench": llama_bench, "loop": plain_loop}[sys.argv[1]]
    latest: dict[str, Row] = {}
    for request in map(json.loads, sys.stdin):
        latest[request["type"]] = request
        match request["type"]:
            case "describe":
                cpu = {"name": "cpu", "devices": [{"precisions": ["fp32", "q8_0"]}]}
                print(json.dumps({"type": "described", "version": 1, "backends": [cpu]}))
            case "load":
                print(json.dumps({"type": "loaded"} | request["setup"]))
            case "score":
                print(json.dumps({"type": "failed", "fault": "unsupported"}), flush=True)
                continue
            case "run":
                work = latest["start"]["work"]
                ran = {"type": "ran", "seconds": timer(latest["load"], work)}
                ran["new_tokens"] = work["new_tokens"]
                ran["prompt_tokens"] = 0 if work["new_tokens"] else work["sequence_length"]
                print(json.dumps(ran))
        print(json.dumps({"type": "done"}), flush=True)


if __name__ == "__main__":
    main()
