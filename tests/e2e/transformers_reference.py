"""Compares with what scripts/test_data/make.py recorded of Transformers."""

import json
import math
from array import array
from itertools import product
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
    recorded = expected.get("positions", range(length + STEPS))
    # For each: the work, and the positions that it gives logits for.
    cases = {
        "forward": ({"phase": "forward"}, range(length)),
        "prefill": ({"phase": "prefill"}, [length - 1]),
        "cached": (
            {"phase": "prefill", "cached_tokens": length - 9, "sequence_length": 9},
            [length - 1],
        ),
        "decode": ({"phase": "decode", "new_tokens": STEPS}, range(length - 1, length + STEPS)),
        "generate": (
            {"phase": "generate", "new_tokens": STEPS},
            range(length - 1, length + STEPS - 1),
        ),
    }
    requests = [
        {
            "type": "write_logits",
            "work": {"sequence_length": length, "batch_size": len(prompts)} | work,
            "prompts": sum(prompts, []),
            "path": str(ridgeline.folder / f"{name}.logits"),
        }
        for name, (work, _) in cases.items()
    ]
    ridgeline.ask_runner(load, *requests, runner=runner)

    errors = {}
    for name, (_, positions) in cases.items():
        logits = array("f", (ridgeline.folder / f"{name}.logits").read_bytes())
        actual, wanted = [], []
        for index, (row, position) in enumerate(product(expected["logits"], positions)):
            if position in recorded:
                actual.append([logits[index * vocab + column] for column in columns])
                wanted.append(row[recorded.index(position)])
        errors[name] = math.dist(centred(actual), centred(wanted)) / math.hypot(*centred(wanted))
    return errors


def assert_same_greedy_tokens(ridgeline, model, kernels, expected, device="cpu"):
    (row,) = ridgeline.rows(
        *("generate", "--model", model, "--kernels", kernels, "--new-tokens", 32),
        *("--prompt", expected["prompt_texts"][0], "--device", device),
        program="agent",
    )
    assert list(map(int, row["prompt_token_ids"].split())) == expected["prompts"][0]
    assert list(map(int, row["new_token_ids"].split())) == expected["greedy"][0]
    return row
