"""Checkpoints that differ from the published GPT-2's in form."""

import shutil

import pytest
from conftest import DATA


@pytest.fixture(autouse=True)
def checkpoints(ridgeline):
    shutil.copytree(DATA / "checkpoints", ridgeline.folder, dirs_exist_ok=True)


def submit(ridgeline, **keys):
    return ridgeline.submit(sequence_lengths=8, batch_sizes=1, **keys)


def test_added_tokens_are_read_whole(ridgeline):
    generate = ("generate", "--model", "./added-token", "--new-tokens", 1, "--prompt", "a<|pad|>")
    assert ridgeline.rows(*generate, program="agent")[0]["prompt_token_ids"] == "97 257"


def test_a_tied_head_and_a_foreign_tokenizer_block_nothing(ridgeline):
    rows = submit(ridgeline, models=["./head-only", "./word-pieces"])
    assert [row["status"] for row in rows] == ["ok", "ok"]
    assert "no-tokenizer" in rows[1]["flags"]
    generate = ("agent", "generate", "--model", "./word-pieces", "--prompt", "a")
    problem = ridgeline.run(*generate, status=2).stderr
    assert "cannot read the tokenizer" in problem and "json.exception" not in problem


def test_the_advice_for_other_arithmetic_works(ridgeline):
    (refused,) = submit(ridgeline, models="./exact-gelu", status=1)
    assert "activation_function" in refused["error"] and "weights: random" in refused["error"]
    (advised,) = submit(ridgeline, models="./exact-gelu", weights="random")
    assert advised["status"] == "ok" and "shape-only" in advised["flags"]
