"""Compares with what scripts/make_test_data.py recorded of Transformers."""

import json
import math
from array import array
from statistics import fmean

from conftest import DATA

STEPS = 4


def reference(name):
    return json.loads((DATA / f"{name}.json").read_text())


def load_request(folder, kernels="tuned", precision="fp32"):
    setup = {"backend": "cpu", "precision": precision, "kernels": kernels, "threads": 2}
    return {"type": "load", "model": {"folder": str(folder)}, "setup": setup}


def centred(positions):
    return [value - fmean(position) for position in positions for value in position]


def logit_errors(ridgeline, load, expected, runner="runner-torch"):
    """The relative RMS error of each phase, after subtracting each position's mean."""
    prompts, columns = expected["prompts"], expected["columns"]
    length, vocab = len(prompts[0]), columns[-1] + 1
    phases = {
        "forward": (0, slice(0, length)),
        "prefill": (0, slice(length - 1, length)),
        "decode": (STEPS, slice(length - 1, length + STEPS)),
        "generate": (STEPS, slice(length - 1, length + STEPS - 1)),
    }
    work = {"sequence_length": length, "batch_size": len(prompts)}
    requests = [
        {
            "type": "write_logits",
            "work": work | {"phase": phase, "new_tokens": new_tokens},
            "prompts": sum(prompts, []),
            "path": str(ridgeline.folder / phase),
        }
        for phase, (new_tokens, _) in phases.items()
    ]
    ridgeline.ask_runner(load, *requests, runner=runner)

    errors = {}
    for phase, (_, positions) in phases.items():
        logits = array("f", (ridgeline.folder / phase).read_bytes())
        actual = [[logits[at + c] for c in columns] for at in range(0, len(logits), vocab)]
        wanted = centred([position for row in expected["logits"] for position in row[positions]])
        errors[phase] = math.dist(centred(actual), wanted) / math.hypot(*wanted)
    return errors


def assert_same_greedy_tokens(ridgeline, model, kernels, expected, device="cpu"):
    (row,) = ridgeline.rows(
        *("generate", "--model", model, "--kernels", kernels, "--new-tokens", 32),
        *("--prompt", expected["prompt_texts"][0], "--device", device),
        program="agent",
    )
    assert list(map(int, row["prompt_token_ids"].split())) == expected["prompts"][0]
    assert list(map(int, row["new_token_ids"].split())) == expected["greedy"][0]
