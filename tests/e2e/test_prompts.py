"""Shared prefixes, conversations and the user's own prompts, which stay private."""

import json

import pytest
from conftest import DATA, running_stand_in, stand_in
from real_servers import ONLY_LETTERS, running_llama
from seeded_gguf import contents_of, write_gguf
from test_engines import LLAMA

SERVE = {"phases": "serve", "batch_sizes": 1, "new_tokens": 4, "measure": {"warmup": 0, "runs": 6}}
FAR = SERVE | {"models": "their/model"}
MARKER = "xylophone7"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_gguf(tmp_path_factory.mktemp("model") / "a.gguf", *contents_of("llama"))


def save(ridgeline, *entries):
    (ridgeline.folder / "p.jsonl").write_text("".join(json.dumps(e) + "\n" for e in entries))
    return {"prompts": "p.jsonl"}


def chat(*texts):
    roles = ["system", *["user", "assistant"] * len(texts)]
    return {"messages": [{"role": r, "content": t} for r, t in zip(roles, texts, strict=False)]}


def recorded(ridgeline, *flags, **keys):
    """Gives the row, and the prompts of the streamed requests."""
    log = ridgeline.folder / "requests.jsonl"
    server = running_stand_in(ridgeline, "--requests", log, *flags)
    (row,) = ridgeline.submit_with({"far": server}, **FAR | keys)
    bodies = [json.loads(json.loads(line)["body"] or "{}") for line in log.read_text().splitlines()]
    return row, [body for body in bodies if body.get("stream")]


def test_the_share_of_a_prefix_is_llama_servers_own_count(ridgeline, model):
    declared = {"on": LLAMA, "off": LLAMA | {"args": ["--no-cache-prompt"]}}
    keys = SERVE | {"cached_tokens": 360, "sequence_lengths": 40, "batch_sizes": 2, "threads": 1}
    keys["measure"] = {"warmup": 2, "runs": 8}
    off, on = ridgeline.submit_with(declared, **keys, models=str(model))
    assert on["cache_hit_fraction"] == pytest.approx(0.9, abs=0.01)
    assert off["cache_hit_fraction"] == 0 and off["flops"] > 4 * on["flops"]
    said = " ".join(ridgeline.run("coordinator", "explain").stdout.split())
    assert "spared it 0%. With the cache turned on" in said and "Without the cache" in said


def test_a_conversation_finds_its_past_in_llama_servers_cache(ridgeline, model):
    desk = running_llama(ridgeline, model, "-np", 1, *ONLY_LETTERS)
    keys = save(ridgeline, *(chat("Be brief.", f"{n} ships", "ok", "and boats") for n in range(9)))
    keys |= {"turns": 5, "measure": {"warmup": 0, "runs": 10}}
    (row,) = ridgeline.submit_with({"desk": desk}, **SERVE | keys, models="mine")
    assert (row["turns"], row["failed_requests"]) == (5, 0) and row["cache_hit_fraction"] > 0.5
    assert row["prompts"].startswith("p.jsonl@") and "mean-lengths" in row["flags"]


def test_each_turn_carries_all_that_came_before(ridgeline):
    keys = save(ridgeline, chat("rules", "one", "theirs", "two"), {"prompt": "three"})
    _, requests = recorded(ridgeline, **keys, turns=3)
    rules, one, *rest = (message["content"] for message in requests[2]["messages"])
    assert (rules, one[-4:], rest) == ("rules", " one", [" a" * 4, "two", " a" * 4, "three"])
    again = requests[3]["messages"]
    assert [len(again), again[0]["content"]] == [2, "rules"] and again[1]["content"] != one


def test_a_sharegpt_file_and_an_entrys_own_length(ridgeline):
    talk = [{"from": "human", "value": "first"}, {"from": "gpt", "value": "no"}] * 2
    entries = [{"conversations": []}, {"id": 1, "conversations": talk, "max_tokens": 7}]
    (ridgeline.folder / "share.json").write_text(json.dumps(entries, indent=1))
    row, requests = recorded(ridgeline, prompts="share.json")
    assert row["new_tokens"] == 7 and [len(r["messages"]) for r in requests[:2]] == [1, 1]


def test_a_prompt_past_the_context_is_counted_and_never_cut(ridgeline):
    keys = save(ridgeline, {"prompt": "short"}, {"prompt": "long " * 300})
    row, _ = recorded(ridgeline, "--dialect", "lmstudio", **keys)
    errors = {sample["sample_error"] for sample in ridgeline.rows("query", "--raw-samples")}
    assert (row["samples"], row["failed_requests"]) == (3, 3) and row["sequence_length"] == 4
    assert any("context has 256" in (error or "") for error in errors)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"prompt": "%s"', "not closed"),
        ('{"prompt": "%s}', "quote is not closed"),
        ('{"prompt": "%s",}', "not JSON"),
        ("%s", "no JSON object"),
        ('{"text": "%s"}', '"prompt", "messages"'),
        ('{"prompt": "%s", "max_tokens": 0}', "max_tokens"),
        ('{"messages": [{"role": "%s", "content": "a"}]}', "role"),
        ('{"messages": [{"role": "user", "content": [{"image_url": "%s"}]}]}', "other than text"),
    ],
)
def test_a_wrong_line_is_named_and_not_quoted(ridgeline, line, cause):
    (ridgeline.folder / "p.jsonl").write_text(f'{{"prompt": "a"}}\n\n{line % MARKER}\n')
    sweep = ridgeline.sweep(**SERVE, prompts="p.jsonl")
    said = " ".join(ridgeline.run("coordinator", "submit", sweep, status=2).stderr.split())
    assert "p.jsonl:3:" in said and cause in said and MARKER not in said


def test_a_file_past_the_limit_is_refused(ridgeline):
    with (ridgeline.folder / "p.jsonl").open("w") as file:
        file.truncate(1 << 40)
    sweep = ridgeline.sweep(**SERVE, prompts="p.jsonl")
    assert "64 MiB" in ridgeline.run("coordinator", "submit", sweep, status=2).stderr


def test_a_prompt_that_a_server_repeats_reaches_nobody(ridgeline):
    ridgeline.serve()
    models = ["--model-dir", str(DATA)]
    ridgeline.agent("a", *ridgeline.declare(box=stand_in("--fault", "echo")), *models)
    large = {"prompt": "é" * 700_000}  # It travels in parts.
    for ending, status in (("", 0), ("fatal", 1)):
        keys = save(ridgeline, {"prompt": "fine"}, {"prompt": f"bad {MARKER} {ending}"}, large)
        sweep = ridgeline.sweep(**SERVE | keys, engines="box", models=str(DATA / "tiny-gpt2"))
        ridgeline.run("coordinator", "submit", sweep, status=status)
    assert ridgeline.rows("query")[0]["failed_requests"] == 2
    reader = ["--token-file", ridgeline.token("read")]
    said = [ridgeline.run("coordinator", "explain").stdout]
    for command in ("query --raw-samples --format csv", "query --format json", "status"):
        said.append(ridgeline.run("coordinator", *command.split(), *reader).stdout)
    for command in ("export", "report"):
        ridgeline.run("coordinator", command, "--output", f"{command}.log", *reader)
    for sql in ("SELECT * FROM prompt_parts", "SELECT * FROM sqlite_dbpage"):
        ridgeline.run("coordinator", "query", "--sql", sql, *reader, status=2)
    ridgeline.run("coordinator", "backup", "copy.db", *reader, status=1)
    said += [log.read_text(errors="replace") for log in ridgeline.folder.glob("*.log")]
    assert MARKER not in "".join(said)

    assert len(ridgeline.sql("SELECT 1 FROM prompt_parts")) == 4
    for sweep in "12":
        ridgeline.run("coordinator", "delete", sweep, "--yes")
    assert ridgeline.sql("SELECT 1 FROM prompt_parts") == []
