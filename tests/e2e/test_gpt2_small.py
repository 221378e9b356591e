"""The real checkpoint, from the Hugging Face Hub or the user's cache of it."""

import os
from pathlib import Path

import pytest
from conftest import Ridgeline
from transformers_reference import assert_same_greedy_tokens, load_request, logit_errors, reference

EXPECTED = reference("gpt2-small")
USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HF_HOME = os.environ.get("HF_HOME") or USER_CACHE / "huggingface"
HUB_CACHE = Path(os.environ.get("HF_HUB_CACHE") or Path(HF_HOME) / "hub")


def use_the_users_hub(ridgeline):
    del ridgeline.env["HF_HUB_OFFLINE"]
    ridgeline.env |= {k: v for k, v in os.environ.items() if k.startswith("HF_")}
    ridgeline.env["HF_HOME"] = str(HF_HOME)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    ridgeline = Ridgeline(tmp_path_factory.mktemp("download"))
    use_the_users_hub(ridgeline)
    fetch = ridgeline.start("agent", "generate", "--model", "gpt2", "--prompt", "A")
    fetch.communicate()
    problem = fetch.log.read_text()
    if "cannot get gpt2-small" in problem and not os.environ.get("CI"):
        pytest.skip(f"the Hub cannot be reached: {problem}")
    assert fetch.returncode == 0, problem
    repository = HUB_CACHE / "models--openai-community--gpt2"
    return repository / "snapshots" / (repository / "refs" / "main").read_text()


@pytest.mark.parametrize("kernels", ["tuned", "plain"])
def test_matches_transformers(ridgeline, folder, kernels):
    errors = logit_errors(ridgeline, load_request(folder, kernels), EXPECTED)
    assert all(error < 1e-4 for error in errors.values()), errors
    use_the_users_hub(ridgeline)
    assert_same_greedy_tokens(ridgeline, "gpt2-small", kernels, EXPECTED)


def test_tokenizes_as_transformers_does(ridgeline, folder):
    examples = [example for example in EXPECTED["texts"] if example["text"]]
    requests = [{"type": "generate", "prompt": e["text"], "new_tokens": 1} for e in examples]
    events = ridgeline.ask_runner(load_request(folder), *requests)
    tokens = [event["prompt_tokens"] for event in events if event["type"] == "generated"]
    assert tokens == [example["ids"] for example in examples]


@pytest.mark.usefixtures("folder")
def test_is_measured_under_its_stored_name(ridgeline):
    use_the_users_hub(ridgeline)
    (row,) = ridgeline.submit(models="openai-community/gpt2", batch_sizes=1)
    assert (row["model"], row["weights"], row["status"]) == ("gpt2-small", "pretrained", "ok")
    assert row["peak_memory_bytes"] > 4 * 124_439_808
