"""`settings` and `tune`, with a runner of known pace, a stand-in server and the real ones."""

import json
import shlex
import signal
import sys

import pytest
from conftest import DATA, ROOT, running_stand_in, wait_until
from real_servers import TOOLS, Ollama
from seeded_gguf import contents_of, write_gguf
from seeded_hybrids import contents_of_hybrid
from test_any_model import on_lavapipe
from test_engines import FEW_RUNS, LLAMA
from test_task_pages import commands_of, printed

MODEL = DATA / "tiny-gpt2"
SECRET = "hunter2-hunter2"


@pytest.fixture
def tiled(ridgeline):
    """Its fastest tile takes half of the first's time, and one kills it."""
    paces = ridgeline.folder / "the paces.json"
    paces.write_text(json.dumps({"32": 0.02, "64": 0.01, "128": 0.015, "256": 0}))
    command = [sys.executable, str(ROOT / "tests/e2e/paced_runner.py"), str(paces), "{tile}"]
    variables = {"OPTIONS": "tile={tile}", "PASSWORD": SECRET}
    return {
        "kind": "runner",
        "command": command,
        "env": variables,
        "settings": {"tile": [32, 64, 128, 256]},
    }


def tune(*arguments):
    return (
        "tune",
        MODEL,
        "--engine",
        "mine",
        "--phase",
        "prefill",
        "--sequence-length",
        8,
        *arguments,
    )


def test_a_sweep_chooses_only_among_listed_values(ridgeline, tiled, browser):
    keys = {
        "batch_sizes": 1,
        "engines": ["mine", "ridgeline"],
        "measure": FEW_RUNS,
        "ceilings": False,
    }
    rows = ridgeline.submit_with({"mine": tiled}, settings={"tile": [64, 128]}, **keys)
    paces = {row["settings"]: row["latency_s"] for row in rows}
    assert paces == {'{"tile":64}': 0.01, '{"tile":128}': 0.015, None: paces[None]}
    assert all(row["bound"] is None for row in rows)
    (usual,) = ridgeline.submit_with({"mine": tiled}, **keys | {"engines": "mine"})
    assert (usual["settings"], usual["latency_s"]) == ('{"tile":32}', 0.02)
    assert len(ridgeline.rows("query", "--rank", "--engine", "mine")) == 3
    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri())
    assert "tile=128" in browser.text("#ranking") and browser.errors() == []

    for settings, cause in [
        ({"tile": "64; reboot"}, "give one of 32, 64"),
        ({"PASSWORD": 1}, "only tile"),
    ]:
        sweep = ridgeline.sweep(models=str(MODEL), settings=settings, **keys)
        refused = ridgeline.run(
            "coordinator", "submit", sweep, *ridgeline.declare(mine=tiled), status=2
        )
        assert cause in printed(refused)
    unused = ridgeline.declare(mine=tiled | {"settings": {"tile": 32, "unroll": [1, 2]}})
    assert "unroll is used nowhere" in printed(ridgeline.run("agent", "devices", *unused, status=2))


def test_it_proves_the_fastest_setting_and_outlives_a_crash(ridgeline, tiled):
    (row,) = ridgeline.rows(*tune("--seconds", 60, *ridgeline.declare(mine=tiled)))
    assert (json.loads(row["settings"]), row["verdict"]) == ({"tile": 64}, "faster")
    assert row["speedup_low"] < row["speedup"] == pytest.approx(2) and row["speedup_high"] > 2
    assert (
        "No result with tile=256" in row["findings"] and "the tile is too large" in row["findings"]
    )
    assert "What mattered: tile" in row["findings"]
    assert shlex.split(row["command"])[1:] == ["OPTIONS=tile=64", *tiled["command"][:-1], "64"]
    assert SECRET not in json.dumps([row, ridgeline.rows("query")])


def test_ctrl_c_gives_the_best_so_far_as_unconfirmed(ridgeline, tiled):
    arguments = tune(*ridgeline.declare(mine=tiled), "--format", "json")
    child = ridgeline.start("coordinator", *arguments)
    wait_until(
        lambda: (
            ridgeline.database.exists()
            and ridgeline.rows("query", "--settings", "*64*", "--status", "ok")
        )
    )
    child.send_signal(signal.SIGINT)
    (row,) = json.loads(child.communicate()[0])
    assert (child.returncode, row["settings"], row["verdict"]) == (130, '{"tile":64}', "unclear")
    assert row["speedup"] is None and "unconfirmed" in row["findings"]


def test_each_class_of_a_fleet_gets_its_own_answer(ridgeline, tiled):
    ridgeline.serve()
    for name, tiles in {"a": [32, 64], "b": [32, 64], "c": [128, 32]}.items():
        declared = ridgeline.declare(mine=tiled | {"settings": {"tile": tiles}})
        ridgeline.agent(name, "--model-dir", DATA, *declared)
    rows = ridgeline.rows(*tune("--seconds", 120))
    assert {row["device_id"][0]: (row["settings"], row["verdict"]) for row in rows} == {
        "a": ('{"tile":64}', "faster"),
        "c": ('{"tile":128}', "same"),
    }


def test_a_mixture_that_does_not_fit_is_split(ridgeline):
    file = write_gguf(ridgeline.folder / "mixture.gguf", *contents_of_hybrid("gpt-oss"))
    allowed = 0.6 * file.stat().st_size
    engine = on_lavapipe("--flash-attn", "off", "--ubatch-size", "64", GGML_VK_DISABLE_COOPMAT="1")
    sizes = ("--sequence-length", 8, "--new-tokens", 2, "--gpu-memory-gb", allowed / 1e9)
    (row,) = ridgeline.rows("tune", file, *sizes, "--seconds", 45, *ridgeline.declare(l=engine))
    settings = json.loads(row["settings"])
    assert settings and set(settings) <= {"gpu_layers", "cpu_experts"}
    (result,) = ridgeline.rows("query", "--result-id", row["result_id"])
    assert 0 < result["gpu_share"] < 1 and "--gpu-layers" in row["command"]
    assert "--device Vulkan0" in row["command"]
    refused = ridgeline.run(
        "coordinator", "tune", file, "--gpu-memory-gb", 1e-6, *ridgeline.declare(l=engine), status=1
    )
    assert "no way of placing it fits" in printed(refused)


def test_llama_cpp_takes_its_settings_and_gives_the_built_in_engines_perplexity(ridgeline):
    keys, tensors = contents_of("llama")
    file = write_gguf(ridgeline.folder / "a.gguf", keys | {"llama.context_length": 128}, tensors)
    sweep = {
        "models": str(file),
        "engines": ["l", "ridgeline"],
        "phases": "prefill",
        "batch_sizes": 1,
    }
    sweep |= {"settings": {"flash_attn": ["on", "off"]}, "measure": FEW_RUNS, "ceilings": False}
    rows = ridgeline.submit_with({"l": LLAMA}, quality=True, **sweep)
    assert {(row["settings"], row["flash_attn"]) for row in rows} == {
        ('{"flash_attn":"on"}', 1),
        ('{"flash_attn":"off"}', 0),
        (None, None),
    }
    assert [row["perplexity"] for row in rows] == pytest.approx(
        [rows[0]["perplexity"]] * 3, rel=0.01
    )


def test_a_budget_finds_a_servers_slots(ridgeline):
    server = running_stand_in(ridgeline, "--slots", 23, "--fault", "busy", "--first", 0.05)
    sizes = ("--sequence-length", 8, "--new-tokens", 4)
    (row,) = ridgeline.rows(
        "tune", "--url", server["url"], "--budget", "ttft_p99=1s", *sizes, "--seconds", 60
    )
    assert (row["batch_size"], row["within_budget"]) == (23, "yes")
    assert len(ridgeline.rows("query")) <= 10


def test_a_limit_of_the_engines_file_is_no_broken_budget(ridgeline):
    server = running_stand_in(ridgeline, "--first", 0.05) | {"max_requests": 2}
    sizes = ("--sequence-length", 8, "--new-tokens", 4, "--context", 4096)
    (row,) = ridgeline.rows(
        "tune", "their/model", "--budget", "ttft=1s", *sizes, *ridgeline.declare(s=server)
    )
    assert row["batch_size"] == 2 and "max_requests" in row["budget_note"]
    assert "Whether --context fits is unknown" in row["findings"]


def test_a_load_that_is_plainly_too_slow_is_cut_short(ridgeline):
    server = running_stand_in(ridgeline, "--first", 0.05)
    (row,) = ridgeline.rows(
        "tune", "--url", server["url"], "--budget", "ttft_p99=10ms", "--new-tokens", 2
    )
    assert (row["batch_size"], row["within_budget"]) == (None, "no")
    (load,) = ridgeline.rows("query")
    assert "cut-short" in load["flags"] and load["samples"] < 12


def test_a_budget_on_ollama_ends_at_its_slots(ridgeline):
    ollama = Ollama(ridgeline.folder, slots=2)
    ridgeline.env["OLLAMA_HOST"] = ollama.url
    try:
        ollama.create("tiny", write_gguf(ridgeline.folder / "a.gguf", *contents_of("llama")))
        (row,) = ridgeline.rows(
            "tune", "ollama:tiny", "--budget", "ttft=20ms", "--sequence-length", 16
        )
    finally:
        ollama.stop()
    assert row["batch_size"] in (1, 2, 3) and row["within_budget"] == "yes"


def test_the_commands_of_its_page(ridgeline):
    ridgeline.env["PATH"] += f":{TOOLS / 'bin'}"
    write_gguf(ridgeline.folder / "model.gguf", *contents_of("llama"))
    commands = commands_of(ridgeline, "tuning.md", {"32768": "256", "500ms": "5ms", "50ms": "1us"})
    seconds = [
        [*command, "--seconds", 20] if "tune" in command else command for command in commands
    ]
    output = printed(*(ridgeline.run(*command) for command in seconds))
    assert (
        "llama-server --model" in output
        and "Its perplexity is" in output
        and "Not even one user" in output
    )
