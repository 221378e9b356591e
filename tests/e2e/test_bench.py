"""`bench`, from one line to a verdict."""

import pytest
from conftest import DATA, running_stand_in
from real_servers import TOOLS, Ollama
from seeded_gguf import contents_of, write_gguf
from seeded_hybrids import contents_of_hybrid
from test_engines import LLAMA
from test_task_pages import commands_of, printed

SMALL = ("-p", 32, "-n", 4, "-r", 2, "-t", 1)


@pytest.fixture
def model(ridgeline):
    ridgeline.env["PATH"] += f":{TOOLS / 'bin'}"
    return write_gguf(ridgeline.folder / "model.gguf", *contents_of("llama")).name


def test_a_file_goes_through_both_engines_and_gets_a_short_answer(ridgeline, model):
    lines = ridgeline.run("coordinator", "bench", model, *SMALL).stdout.splitlines()
    assert len(lines) < 25 and max(map(len, lines)) <= 100
    assert sum(" pp32 " in line or " tg4 " in line for line in lines) == 4
    assert any(line.startswith("What would help most: ") for line in lines)
    rows = ridgeline.rows("query")
    assert {(row["engine"], row["flash_attn"]) for row in rows} == {
        ("llama.cpp", 1),
        ("ridgeline", None),
    }
    assert all(row["bound"] and row["samples"] == 2 for row in rows)

    assert len(ridgeline.run("coordinator", "explain").stdout.splitlines()) < 25
    comment = ridgeline.run(
        "coordinator", "compare", "engine=ridgeline", "engine=llama.cpp", "--format", "markdown"
    )
    assert comment.stdout.startswith("**B takes ") and comment.stdout.count("\n| ") == 4


def test_a_family_that_only_llama_cpp_runs_is_left_to_it(ridgeline, model):
    file = write_gguf(ridgeline.folder / "it's, odd.gguf", *contents_of_hybrid("lfm2"))
    rows = ridgeline.rows("bench", file, *SMALL, "-d", "0,16")
    cases = {(row["phase"], row["sequence_length"], row["cached_tokens"]) for row in rows}
    assert cases == {
        ("prefill", 32, None),
        ("prefill", 32, 16),
        ("decode", 1, None),
        ("decode", 16, None),
    }
    assert all(row["engine"] == "llama.cpp" and row["bound"] for row in rows)


def test_a_file_whose_tokenizer_takes_no_text_is_still_checked(ridgeline):
    ridgeline.env |= {"XDG_CACHE_HOME": str(ridgeline.folder / "cache")}
    sizes = ("-p", 8, "-n", 0, "-r", 1, *ridgeline.declare(l=LLAMA))
    ridgeline.rows("bench", DATA / "tiny-gpt2", "--precision", "fp16", *sizes)
    (written,) = (ridgeline.folder / "cache").rglob("*.gguf")
    (row,) = ridgeline.rows("bench", written, *sizes)
    assert row["logit_error"] < 0.05


def test_its_sweep_is_one_that_submit_takes(ridgeline, model):
    sweep = ridgeline.run(
        "coordinator", "bench", model, "--engine", "ridgeline", "--print-sweep"
    ).stdout
    (ridgeline.folder / "own.yaml").write_text(sweep)
    cases = ridgeline.rows("submit", "own.yaml", "--dry-run")
    assert [
        (row["phase"], row["sequence_length"], row["new_tokens"], row["threads"]) for row in cases
    ] == [("prefill", 512, None, "physical"), ("decode", 1, 128, "physical")]
    assert not ridgeline.database.exists()


def test_a_mistake_gets_one_line_with_its_remedy(ridgeline, model):
    def error(*arguments, status=2):
        said = ridgeline.run("coordinator", "bench", *arguments, status=status).stderr
        return " ".join(said[said.index("error: ") :].split())

    assert error("modle.gguf") == "error: there is no file or folder modle.gguf; check the path"
    assert "give ridgeline, llama.cpp" in error(model, "--engine", "vllm")
    assert "no mix" in error(model, "--device", "cuda,discrete-gpu")
    sweep = ridgeline.run("coordinator", "bench", model, "--device", "cpu,cuda", "--print-sweep")
    assert 'backend: ["cuda", "cpu"]' in sweep.stdout
    assert "nothing to time" in error(model, "-p", 0, "-n", 0)
    assert "that the server runs" in error("--url", "http://127.0.0.1:1")
    assert "leave out --url" in error("--url", "http://127.0.0.1:1", "--server", "127.0.0.1:1")
    huge = "{name: huge, layers: 1000, width: 32768, heads: 256}"
    assert "use a smaller batch, sequence or model" in error(
        huge, "--engine", "ridgeline", status=1
    )
    ridgeline.env["PATH"] = "/nowhere"
    assert "llama-server is not on PATH" in error(model, "--engine", "llama.cpp")


def test_a_fleet_runs_only_what_its_agents_declare(ridgeline, model):
    ridgeline.serve()
    ridgeline.agent("a", "--model-dir", DATA)
    assert {row["engine"] for row in ridgeline.rows("bench", "./tiny-gpt2", "-p", 16, "-n", 4)} == {
        "ridgeline"
    }
    assert (
        "no connected agent" in ridgeline.run("coordinator", "bench", "ollama:a", status=2).stderr
    )


def test_the_commands_of_its_page(ridgeline, model):
    server = running_stand_in(ridgeline)
    ollama = Ollama(ridgeline.folder)
    ridgeline.env["OLLAMA_HOST"] = ollama.url.removeprefix("http://")
    changes = {
        "http://127.0.0.1:8000/v1": server["url"],
        "qwen3.5:9b": "tiny:latest",
        "1,8,32": "2",
    }
    changes |= {"512,2048": "16", "0,4096": "0,8", "4,8": "1"}
    try:
        ollama.create("tiny", ridgeline.folder / model)
        commands = commands_of(ridgeline, "bench.md", changes)
        smaller = [[*command, *SMALL] if "-p" not in command else command for command in commands]
        output = printed(*(ridgeline.run(*command) for command in smaller))
    finally:
        ollama.stop()
    assert "busiest with 2 users" in output
    engines = {row["engine"] for row in ridgeline.rows("query", "--status", "ok")}
    assert engines == {"llama.cpp", "ridgeline", "ollama", "server"}
