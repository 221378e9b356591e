"""Speculative decoding, sparse weights and training, in Ridgeline's engine and in others."""

import json
import subprocess

import pytest
from conftest import DATA, ROOT, TINY
from test_engines import FEW_RUNS, LLAMA, PYTHON, TORCH, checkpoint
from transformers_reference import load_request, reference

GPT2 = str(DATA / "tiny-gpt2")


def test_one_sweep_has_a_finding_and_a_chart_for_each(ridgeline, browser):
    rows = ridgeline.submit(
        phases=["forward", "generate", "train"],
        new_tokens=9,
        drafts=["none", TINY | {"name": "twin"}],
        sparsities=["none", "90%"],
        batch_sizes=1,
        threads=1,
    )
    rows = {(row["phase"], row["draft"], row["sparsity"]): row for row in rows}
    assert "cannot be trained" in rows.pop(("train", None, "90%"))["error"]
    assert len(rows) == 7 and all(row["bound"] for row in rows.values())
    plain, drafted = rows["generate", None, None], rows["generate", "twin", None]
    assert (plain["acceptance"], drafted["acceptance"], drafted["draft_tokens"]) == (None, 1, 4)
    assert drafted["flops"] > 1.8 * plain["flops"] and drafted["turn_group"] == plain["turn_group"]
    dense, sparse = rows["forward", None, None], rows["forward", None, "90%"]
    assert sparse["flops"] < dense["flops"] / 2 and sparse["bytes"] < dense["bytes"]
    assert rows["train", None, None]["flops"] == 3 * dense["flops"]

    text = " ".join(ridgeline.run("coordinator", "explain", "--full").stdout.split())
    assert "100% accepted, which predicts" in text and "as long as a forward pass" in text
    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri())
    assert all(browser.count(f"#{kind} .point") for kind in ("speculation", "sparsity", "training"))


def test_a_draft_gives_the_plain_tokens_and_one_of_another_vocabulary_is_refused(ridgeline):
    generate = ("agent", "generate", "--model", GPT2, "--prompt", "The ridge", "--new-tokens", 20)
    assert ridgeline.run(*generate, "--draft", GPT2).stdout == ridgeline.run(*generate).stdout
    other = checkpoint(ridgeline, next(iter(reference("families"))))
    assert "same tokenizer" in ridgeline.run(*generate, "--draft", other, status=2).stderr


def test_three_steps_of_training_match_pytorchs(ridgeline):
    folders = [GPT2, *(checkpoint(ridgeline, name) for name in reference("families"))]
    tokens = [[(7 * at + 31 * row) % 90 for at in range(12)] for row in range(2)]
    script = [PYTHON, ROOT / "tests/e2e/pytorch_training.py", json.dumps(tokens), *folders]
    expected = subprocess.check_output(script, text=True).splitlines()
    work = {"phase": "train", "sequence_length": 12, "batch_size": 2}
    train = {"type": "train", "work": work, "tokens": sum(tokens, []), "steps": 3}
    for folder, theirs in zip(folders, map(json.loads, expected), strict=True):
        steps = [e for e in ridgeline.ask_runner(load_request(folder), train) if "loss" in e]
        ours = [step[key] for step in steps for key in ("loss", "gradient_norm")]
        assert ours == pytest.approx(theirs, rel=1e-4), folder
        assert ours[4] - ours[0] == pytest.approx(theirs[4] - theirs[0], rel=0.02), "the updates"


def test_llama_cpp_takes_a_draft_and_transformers_trains(ridgeline):
    rows = ridgeline.submit_with(
        {"llama": LLAMA, "torch": TORCH},
        phases=["generate", "train"],
        drafts=GPT2,
        new_tokens=12,
        batch_sizes=1,
        measure=FEW_RUNS,
    )
    rows = {(row["engine"], row["phase"]): row for row in rows}
    assert rows["llama", "generate"]["acceptance"] > 0.8
    assert rows["torch", "train"]["logit_error"] < 1e-4 and rows["torch", "train"]["bound"]
    assert "takes no draft" in rows["torch", "generate"]["error"]
    assert "no train phase" in rows["llama", "train"]["error"]
