"""The Vulkan back end on lavapipe, and what the programs say on a machine with no GPU."""

import json
from collections import Counter

import pytest
import stand_in_gpu
from conftest import BIN, DATA, ROOT
from transformers_reference import assert_same_greedy_tokens, load_request, logit_errors, reference

FOLDER = DATA / "tiny-gpt2"
EXPECTED = reference("tiny-gpt2")
PHASES = ["forward", "prefill", "decode", "generate"]


@pytest.fixture(autouse=True)
def lavapipe(ridgeline, tmp_path_factory):
    # Compiling shaders takes seconds, so the tests share what it makes.
    ridgeline.env["MESA_SHADER_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "shaders")
    devices = ridgeline.rows("devices", program="agent")
    (device,) = [row for row in devices if row["device_kind"] == "software"]
    return device


@pytest.mark.parametrize(("precision", "least", "most"), [("fp32", 0, 1e-5), ("fp16", 1e-4, 1e-2)])
def test_matches_transformers(ridgeline, precision, least, most):
    load = load_request(FOLDER, precision=precision)
    load["setup"] |= {"backend": "vulkan", "device": "software", "threads": 0}
    errors = logit_errors(ridgeline, load, EXPECTED, runner="runner-ggml")
    assert all(least < error < most for error in errors.values()), errors


def test_generates_the_same_tokens_as_the_cpu(ridgeline, lavapipe):
    assert_same_greedy_tokens(ridgeline, FOLDER, "tuned", EXPECTED, lavapipe["device_id"])


def test_one_sweep_sets_lavapipe_beside_the_cpu(ridgeline):
    assert "software" not in {row["device_kind"] for row in ridgeline.submit(batch_sizes=1)}
    rows = ridgeline.submit(
        name="both",
        models=str(FOLDER),
        batch_sizes=2,
        phases=PHASES,
        new_tokens=3,
        precisions=["fp32", "tf32"],
        profile=True,
        devices={"kind": ["cpu", "software"]},
    )
    on_vulkan = [row for row in rows if row["backend"] == "vulkan"]
    assert len(rows) == 16
    assert len(on_vulkan) == 8
    for row in on_vulkan:
        assert (row["device_kind"], row["threads"]) == ("software", None)
        if row["precision"] == "tf32":
            assert row["status"] == "skipped"
            assert "cannot compute in tf32" in row["error"]
        else:
            assert 0 < row["logit_error"] < 1e-4
            assert row["bound"]
            assert row["peak_memory_bytes"] < 1e6

    sides = ("backend=cpu", "backend=vulkan", "--sweep", "both", "--precision", "fp32")
    pairs = ridgeline.rows("compare", *sides)
    assert sorted(pair["phase"] for pair in pairs if pair["ratio"]) == sorted(PHASES)
    text = ridgeline.run("coordinator", "explain", "--full", "--backend", "vulkan").stdout
    assert "a software device" in text
    assert "mlp_down" in text


def test_submit_names_a_device_that_has_dropped_out(ridgeline):
    sweep = ridgeline.sweep(batch_sizes=1, precisions="tf32", devices={"kind": ["cpu", "software"]})
    assert "left out" not in ridgeline.run("coordinator", "submit", sweep, status=1).stderr
    ridgeline.env["VK_DRIVER_FILES"] = "/nonexistent.json"
    warning = " ".join(ridgeline.run("coordinator", "submit", sweep, status=1).stderr.split())
    assert "left out llvmpipe" in warning
    assert "no longer finds it" in warning


def test_selftest_skips_without_a_gpu(ridgeline):
    if any(
        row["device_kind"].endswith("gpu") for row in ridgeline.rows("devices", program="agent")
    ):
        pytest.skip("this machine has a GPU")
    assert "Skipped: this machine has no GPU" in ridgeline.run("agent", "selftest").stdout


def test_selftest_passes_on_a_780m_in_every_precision_kernel_and_phase(ridgeline):
    stand_in_gpu.install(ridgeline, BIN / "runner-ggml", "vulkan")
    devices = [row["device_id"] for row in ridgeline.rows("devices", program="agent")]
    (card,) = [name for name in devices if name.endswith("f3:00.0:vulkan")]
    text = ridgeline.run("agent", "selftest", "--device", card, "--model", FOLDER).stdout
    assert "Radeon 780M" in text and "integrated-gpu" in text
    lines = [line.split() for line in text.splitlines()]
    assert len({tuple(words[:3]) for words in lines if words[3:4] == ["ok"]}) == 2 * 2 * 4
    skipped = [words[0] for words in lines if words[3:] == ["skipped"]]
    assert Counter(skipped) == dict.fromkeys(["int8", "q8_0", "q4_0", "q4_k_m"], 8), "a width of 38"
    assert lines[-1][:4] == ["Passed", "on", "1", "device,"]


def test_the_profilers_example_is_a_case_that_runs(ridgeline):
    load, *rest = map(json.loads, (ROOT / "examples" / "one-case.jsonl").read_text().splitlines())
    load["setup"] |= {"backend": "cpu", "precision": "fp32", "threads": 2}
    load["model"]["shape"] |= {"layers": 1, "vocab": 64}
    (ended,) = [event for event in ridgeline.ask_runner(load, *rest) if event["type"] == "ended"]
    assert ended["profile"]["spans"]
