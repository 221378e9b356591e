"""Whole sweeps and selftest on stand-ins with real cards' traits, which run the GPUs' own code."""

import pytest
import stand_in_gpu
from conftest import BIN, TINY
from seeded_gguf import contents_of, write_gguf
from test_engines import LLAMA, TOOLS

MODEL = TINY | {"width": 64}
CARD = {"models": [MODEL], "devices": {"backend": "cuda", "name": "*3060"}, "energy": False}
CARD |= {"batch_sizes": 1, "precisions": "bf16"}


@pytest.fixture
def geforce(ridgeline):
    stand_in_gpu.install(ridgeline, BIN.parent / "tests/stand_in_cuda", None, "ncu")
    (ridgeline.folder / "libnvidia-ml.so.1").symlink_to(BIN.parent / "tests/libstand_in_nvml.so")
    ridgeline.env |= {"LD_LIBRARY_PATH": str(ridgeline.folder), "STAND_IN_NVML": "has 8 GB"}


@pytest.fixture
def exclusive(ridgeline, geforce):
    context = str(ridgeline.folder / "context")
    ridgeline.env |= {"STAND_IN_NVML": "is exclusive", "STAND_IN_CONTEXT": context}


@pytest.fixture
def shaders(ridgeline, tmp_path_factory):
    ridgeline.env["MESA_SHADER_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "shaders")


def selftest(ridgeline, device, status=0):
    """Gives each case's precision, kernels, phase and status, and all that it printed."""
    model = write_gguf(ridgeline.folder / "model.gguf", *contents_of("gpt2"))
    text = ridgeline.run("agent", "selftest", "--device", device, "--model", model, status=status)
    lines = [line.split() for line in text.stdout.splitlines()]
    return [words[:4] for words in lines if words[1:2] in (["tuned"], ["plain"])], text.stdout


def test_selftest_passes_on_ampere_and_counts_one_case(ridgeline, geforce):
    cases, text = selftest(ridgeline, f"{stand_in_gpu.UUID}:cuda")
    assert "8.59 GB" in text and {case[3] for case in cases} == {"ok"}
    assert len(cases) == 4 * 2 * 5 + 3 * 4
    assert (ridgeline.folder / "stand-ins/starts").read_text() == "\n"


def test_selftest_passes_in_exclusive_mode(ridgeline, exclusive):
    cases, _ = selftest(ridgeline, f"{stand_in_gpu.UUID}:cuda")
    assert [case[3] for case in cases] == ["ok"] * 52


def test_selftest_fails_with_a_wrong_kernel(ridgeline, geforce):
    ridgeline.env["STAND_IN_FAULT"] = "wrong kernel"
    cases, text = selftest(ridgeline, f"{stand_in_gpu.UUID}:cuda", status=1)
    failed = {(case[0], case[1]) for case in cases if case[3] != "ok"}
    assert failed == {(precision, "tuned") for precision in ("tf32", "fp16", "bf16")}
    assert "FAILED bf16, tuned, forward" in text


def test_an_exclusive_card_runs_one_set_up_at_a_time(ridgeline, exclusive):
    other = {"kind": "ridgeline", "path": str(ridgeline.folder / "stand-ins")}
    keys = CARD | {"precisions": ["bf16", "fp32"], "engines": ["ridgeline", "other"]}
    rows = ridgeline.submit_with({"other": other}, **keys)
    assert len(rows) == 4
    for row in rows:
        assert row["status"] == "ok" and row["bound"] and "apart" in row["flags"]


def test_a_row_says_how_it_was_launched_and_multiplied(ridgeline, geforce):
    keys = CARD | {"phases": ["decode", "train"], "kernels": ["tuned", "plain"], "new_tokens": 2}
    rows = ridgeline.submit(**keys)
    replayed = {(row["phase"], row["kernels"]) for row in rows if row["replayed"]}
    assert replayed == {("decode", "tuned")}
    assert {(row["arithmetic"], row["replayed"] is None) for row in rows} == {("bf16", False)}


def test_a_case_is_refused_only_if_it_cannot_fit(ridgeline, geforce):
    (row,) = ridgeline.submit(status=1, **CARD | {"models": "llama-3.1-8b", "weights": "random"})
    assert row["status"] == "skipped" and "16.3 GB of memory, and 8.59 GB" in row["error"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("CUDA error: out of memory", "out of device memory"),
        (
            "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`",
            "out of device memory",
        ),
        ("CUDA error: an illegal memory access was encountered", "illegal"),
    ],
)
def test_an_error_of_the_card_costs_one_case(ridgeline, geforce, error, cause):
    ridgeline.env["STAND_IN_FAULT"] = error
    rows = ridgeline.submit(status=1, **CARD | {"batch_sizes": [1, 3, 4]})
    assert {row["batch_size"]: row["status"] for row in rows} == {1: "ok", 3: "failed", 4: "ok"}
    assert error in rows[1]["error"] and cause in rows[1]["error"]
    ((crashes,),) = ridgeline.sql("SELECT count(*) FROM attempts WHERE state = 'crashed'")
    assert (crashes > 0) == (cause == "illegal")


def test_llama_cpp_is_judged_by_the_fastest_arithmetic_that_it_has(ridgeline, shaders):
    stand_in_gpu.install(ridgeline, BIN / "runner-ggml", None)
    (driver,) = (TOOLS / "share/vulkan/icd.d").glob("lvp_*")
    variables = {"GGML_VK_VISIBLE_DEVICES": "0", "VK_DRIVER_FILES": str(driver)}
    llama = LLAMA | {"env": variables | {"GGML_VK_DISABLE_COOPMAT": "1"}}
    keys = {"models": [MODEL], "engines": ["ridgeline", "llama"], "precisions": "q8_0"}
    keys |= {"phases": "prefill", "batch_sizes": 1, "devices": {"kind": "software"}}
    rows = {row["engine"]: row for row in ridgeline.submit_with({"llama": llama}, **keys)}
    assert rows["ridgeline"]["arithmetic"] == "fp16"
    assert rows["llama"]["arithmetic"] in ("fp16", "fp16-sums", "int8")
    assert rows["llama"]["peak_gflops_per_sec"] >= rows["ridgeline"]["peak_gflops_per_sec"]
    assert ridgeline.sql("SELECT max(instr(message, 'compute in fp16-sums')) > 0 FROM snapshots")[
        0
    ][0]


def test_the_ceilings_of_each_precision_take_turns_on_vulkan(ridgeline, shaders):
    stand_in_gpu.install(ridgeline, BIN / "runner-ggml", None)
    rows = ridgeline.submit(
        models=[TINY | {"width": 128}],
        energy=False,
        precisions=["fp32", "fp16"],
        batch_sizes=1,
        devices={"kind": "software"},
        measure={"warmup": 1, "runs": 24},
    )
    assert {row["precision"] for row in rows if row["ceiling_share"]} == {"fp32", "fp16"}
