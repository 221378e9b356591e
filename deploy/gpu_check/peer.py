"""The check's use of PyTorch: `describe`, or `time PLAN FILE` for Transformers' latencies."""

import json
import sys
import time
from itertools import product
from statistics import median
from typing import Any

import torch

TYPES = {"fp32": torch.float32, "fp16": torch.float16}


def describe() -> dict[str, str]:
    card = torch.cuda.get_device_properties(0) if torch.cuda.is_available() else None
    return {
        "version": torch.__version__,
        "backend": "rocm" if torch.version.hip else "cuda" if torch.version.cuda else "cpu",
        "gpu": card.name if card else "none",
        "prefix": torch.utils.cmake_prefix_path,
        # The runner has no device code of its own, so with no card any architecture will do.
        "cuda_architecture": f"{card.major}.{card.minor}" if card else "8.0",
        "rocm_architecture": getattr(card, "gcnArchName", "gfx90a").split(":")[0],
    }


def new_model(shape: dict[str, Any], device: str) -> Any:
    import transformers  # It takes seconds, and `describe` must work without it.

    config = transformers.GPT2Config(
        n_layer=shape["layers"],
        n_embd=shape["width"],
        n_head=shape["heads"],
        vocab_size=shape["vocab"],
        n_positions=shape["context"],
        bos_token_id=0,
        eos_token_id=0,
    )
    with torch.device(device):
        return transformers.GPT2LMHeadModel(config).eval()


def now(device: Any) -> float:
    if device.type != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter()


def latency_of_run(model: Any, tokens: Any, steps: int) -> float:
    """As Ridgeline defines it: a forward pass, or the mean greedy step after an untimed prefill."""
    if not steps:
        start = now(model.device)
        model(tokens, use_cache=False)
        return now(model.device) - start
    state = model(tokens, use_cache=True)
    start = now(model.device)
    for _ in range(steps):
        chosen = state.logits[:, -1:].argmax(-1)
        state = model(chosen, past_key_values=state.past_key_values, use_cache=True)
    return (now(model.device) - start) / steps


def time_plan(plan: dict[str, Any], file: str) -> None:
    device = "cpu" if plan["backend"] == "cpu" else "cuda"
    with open(file, "w") as out, torch.no_grad():
        for shape in plan["models"]:
            model = new_model(shape, device)
            for sweep in plan["sweeps"]:
                for precision, length, batch in product(
                    sweep.get("precisions", ["fp32"]),
                    sweep["sequence_lengths"],
                    sweep["batch_sizes"],
                ):
                    model.to(TYPES[precision])
                    tokens = torch.randint(shape["vocab"], (batch, length), device=device)
                    warmup, runs = sweep["measure"]["warmup"], sweep["measure"]["runs"]
                    steps = sweep.get("new_tokens", 0)
                    times = [latency_of_run(model, tokens, steps) for _ in range(warmup + runs)]
                    row = {
                        "model": shape["name"],
                        "precision": precision,
                        "phase": sweep["phases"][0],
                        "sequence_length": length,
                        "batch_size": batch,
                        "latency_s": median(times[warmup:]),
                    }
                    print(json.dumps(row), file=out, flush=True)
                    print(*row.values(), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "describe":
        print(json.dumps(describe()))
    else:
        time_plan(json.loads(sys.argv[2]), sys.argv[3])
