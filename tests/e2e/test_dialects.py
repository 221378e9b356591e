"""Each server gets the requests that it takes: real ones where they run here, else stand-ins."""

import json
import shutil
import subprocess

import pytest
from conftest import DATA, running_stand_in, stand_in
from real_servers import ENGINES, ONLY_LETTERS, running_llama
from seeded_gguf import contents_of, write_gguf

SWEEP = {"phases": ["prefill", "decode", "serve"], "sequence_lengths": 48, "new_tokens": 8}
SWEEP |= {"batch_sizes": 1, "measure": {"warmup": 1, "runs": 3}}
FAR = SWEEP | {"models": "their/model"}
TEMPLATE = "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}assistant:"
# With steps shorter than a busy scheduler's turns, the server sends its tokens in bursts.
DEEPEN = """import sys, transformers as t
t.set_seed(1)
config = t.AutoConfig.from_pretrained(sys.argv[1], n_layer=96)
t.AutoModelForCausalLM.from_config(config).save_pretrained(sys.argv[1])"""


def assert_all_ok(rows, count):
    assert [row["error"] for row in rows] == [None] * count
    assert all(abs(row["sequence_length"] - 48) <= 1 for row in rows)
    assert not any(row["failed_requests"] for row in rows)


def test_llama_server_by_completions_and_by_chat(ridgeline):
    file = write_gguf(ridgeline.folder / "a.gguf", *contents_of("llama"))
    desk = running_llama(ridgeline, file, "--chat-template", TEMPLATE, *ONLY_LETTERS)
    declared = {"text": desk, "chat": desk | {"api": "chat"}}
    rows = ridgeline.submit_with(declared, **SWEEP, models="mine")
    assert_all_ok(rows, 6)
    assert all(("mean-lengths" in row["flags"]) == (row["engine"] == "chat") for row in rows)


def test_transformers_serve_by_completions_and_by_chat(ridgeline):
    folder = shutil.copytree(DATA / "tiny-gpt2", ridgeline.folder / "model")
    subprocess.run([ENGINES / "bin/python", "-c", DEEPEN, folder], check=True)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    command = [str(ENGINES / "bin/transformers"), "serve", "{model}", "--port", "{port}"]
    engine = {"kind": "openai", "command": [*command, "--host", "127.0.0.1"], "devices": ["cpu"]}
    engine["precision"] = "fp32"
    declared = {"text": engine, "chat": engine | {"api": "chat"}}
    rows = ridgeline.submit_with(declared, **SWEEP, models=str(folder))
    assert_all_ok(rows, 6)
    assert all(row["bound"] and row["new_tokens"] in (None, 8) for row in rows)


@pytest.mark.parametrize(
    ("dialect", "version", "made"),
    [
        ("vllm", "9.9", 8),
        ("sglang", "1.0.1", 8),
        ("tensorrt", "1.3", 8),
        ("lmstudio", None, 7),
        ("plain", None, 8),
    ],
)
def test_a_strict_server_takes_every_request(ridgeline, dialect, version, made):
    server = running_stand_in(ridgeline, "--dialect", dialect, "--first", 0.05)
    rows = ridgeline.submit_with({"text": server, "chat": server | {"api": "chat"}}, **FAR)
    assert_all_ok(rows, 6)
    assert {row["engine_version"] for row in rows} == {version}
    for row in rows:
        if row["phase"] == "serve":  # Neither a role nor the end of reasoning is its first token.
            assert row["new_tokens"] == made and row["ttft_s"] >= 0.05
            assert row["latency_s"] - row["ttft_s"] >= 0.003 * (made - 1)


@pytest.mark.parametrize("dialect", ["vllm", "sglang", "lmstudio"])
def test_a_prompt_past_the_context_is_skipped(ridgeline, dialect):
    server = running_stand_in(ridgeline, "--dialect", dialect)
    keys = {"phases": "prefill", "sequence_lengths": [249, 252, 300]}
    rows = ridgeline.submit_with({"far": server}, **FAR | keys)
    middle = "skipped" if dialect == "sglang" else "ok"
    assert [row["status"] for row in rows] == ["ok", middle, "skipped"]


def test_a_count_that_wobbles_does_not_shorten_the_prompt(ridgeline):
    server = running_stand_in(ridgeline, "--dialect", "wobbly") | {"api": "chat"}
    lengths = list(range(1000, 3000, 100))
    keys = {"phases": "prefill", "sequence_lengths": lengths}
    rows = ridgeline.submit_with({"far": server}, **FAR | keys)
    assert [row["sequence_length"] for row in rows] == pytest.approx(lengths, abs=1)


def test_a_server_that_cannot_be_made_to_go_on_gives_its_own_lengths(ridgeline):
    server = running_stand_in(ridgeline, "--dialect", "chatonly")
    keys = {"phases": ["decode", "generate", "serve"], "new_tokens": 40}
    decode, generate, serve = ridgeline.submit_with({"far": server}, **FAR | keys)
    assert (decode["new_tokens"], serve["new_tokens"]) == (11, 12)
    assert 0.004 < decode["latency_s"] < 0.02 and "mean-lengths" in decode["flags"]
    assert serve["tokens_per_sec"] == pytest.approx(12 * serve["requests_per_sec"])
    assert generate["status"] == "skipped" and "cannot be made to go on" in generate["error"]


def test_a_declared_server_starts_as_its_makers_intend(ridgeline):
    record = ridgeline.folder / "record.json"
    flags = ["--dialect", "sglang", "--warming", 1, "--record", record]
    engine = stand_in(*flags, "--each", "{context}", "--all", "{total_context}")
    keys = {"phases": "generate", "new_tokens": 4, "batch_sizes": 3, "measure": {"runs": 1}}
    (row,) = ridgeline.submit_with({"box": engine}, **keys)
    started = json.loads(record.read_text())
    assert row["status"] == "ok" and started["arguments"][-4:] == ["--each", "28", "--all", "768"]
    assert (
        started["variables"]["VLLM_NO_USAGE_STATS"] == started["variables"]["DO_NOT_TRACK"] == "1"
    )
