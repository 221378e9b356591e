"""Real checkpoints, from the Hugging Face Hub or the user's cache of it."""

import os
from pathlib import Path

import pytest
from transformers_reference import assert_same_greedy_tokens, load_request, logit_errors, reference

RECORDED = {
    "openai-community/gpt2": "gpt2-small",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "smollm2",
    "ibm-granite/granite-3.1-1b-a400m-instruct": "granite",
}
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HF_HOME = os.environ.get("HF_HOME") or USER_CACHE / "huggingface"
HUB_CACHE = Path(os.environ.get("HF_HUB_CACHE") or Path(HF_HOME) / "hub")


def use_the_users_hub(ridgeline):
    del ridgeline.env["HF_HUB_OFFLINE"]
    ridgeline.env |= {k: v for k, v in os.environ.items() if k.startswith("HF_")}
    ridgeline.env["HF_HOME"] = str(HF_HOME)


def download(ridgeline, model):
    """Gives the checkpoint's folder."""
    if "granite" in model and not os.environ.get("RIDGELINE_LARGE_TESTS"):
        pytest.skip("this downloads 2.7 GB and needs 6 GB of memory; set RIDGELINE_LARGE_TESTS=1")
    use_the_users_hub(ridgeline)
    fetch = ridgeline.start("agent", "generate", "--model", model, "--prompt", "A")
    fetch.communicate()
    problem = fetch.log.read_text()
    if "cannot get" in problem and not os.environ.get("CI"):
        pytest.skip(f"the Hub cannot be reached: {problem}")
    assert fetch.returncode == 0, problem
    repository = HUB_CACHE / f"models--{model.replace('/', '--')}"
    return repository / "snapshots" / (repository / "refs" / "main").read_text()


@pytest.mark.parametrize("model", RECORDED)
def test_matches_transformers(ridgeline, model):
    folder, expected = download(ridgeline, model), reference(RECORDED[model])
    for kernels in ("tuned", "plain"):
        errors = logit_errors(ridgeline, load_request(folder, kernels), expected)
        print(model, kernels, errors)
        assert all(error < 1e-4 for error in errors.values()), errors
        row = assert_same_greedy_tokens(ridgeline, model, kernels, expected)
        assert row["text"] == expected["greedy_text"]

    examples = [example for example in expected["texts"] if example["text"]]
    requests = [{"type": "generate", "prompt": e["text"], "new_tokens": 1} for e in examples]
    events = ridgeline.ask_runner(load_request(folder), *requests)
    tokens = [event["prompt_tokens"] for event in events if event["type"] == "generated"]
    assert tokens == [example["ids"] for example in examples]


def test_is_measured_under_its_stored_name(ridgeline):
    download(ridgeline, "openai-community/gpt2")
    (row,) = ridgeline.submit(models="openai-community/gpt2", batch_sizes=1)
    assert (row["model"], row["weights"], row["status"]) == ("gpt2-small", "pretrained", "ok")
    assert row["peak_memory_bytes"] > 4 * 124_439_808
