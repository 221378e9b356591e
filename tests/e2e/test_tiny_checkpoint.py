"""The model's arithmetic, on a checkpoint that needs no download."""

import pytest
from conftest import DATA
from transformers_reference import assert_same_greedy_tokens, load_request, logit_errors, reference

FOLDER = DATA / "tiny-gpt2"
EXPECTED = reference("tiny-gpt2")


@pytest.mark.parametrize("kernels", ["tuned", "plain"])
def test_matches_transformers(ridgeline, kernels):
    errors = logit_errors(ridgeline, load_request(FOLDER, kernels), EXPECTED)
    assert all(error < 1e-4 for error in errors.values()), errors
    assert_same_greedy_tokens(ridgeline, FOLDER, kernels, EXPECTED)


@pytest.mark.parametrize(("torch_isa", "onednn_isa"), [("avx2", "AVX2"), ("default", "SSE41")])
def test_matches_transformers_on_older_cpus(ridgeline, torch_isa, onednn_isa):
    ridgeline.env |= {"ATEN_CPU_CAPABILITY": torch_isa, "ONEDNN_MAX_CPU_ISA": onednn_isa}
    errors = logit_errors(ridgeline, load_request(FOLDER), EXPECTED)
    assert all(error < 1e-4 for error in errors.values()), errors


@pytest.mark.parametrize("kernels", ["tuned", "plain"])
def test_bf16_is_really_bf16(ridgeline, kernels):
    if "bf16" not in ridgeline.rows("devices", program="agent")[0]["precisions"]:
        pytest.skip("this CPU has no bf16 kernels")
    errors = logit_errors(ridgeline, load_request(FOLDER, kernels, "bf16"), EXPECTED)
    assert 1e-3 < errors["forward"] < 0.05
    assert 1e-3 < errors["prefill"] < 0.05


def test_generate_refuses_what_does_not_fit(ridgeline):
    generate = ("agent", "generate", "--model", FOLDER, "--prompt")
    assert (
        "160-token context" in ridgeline.run(*generate, "a", "--new-tokens", 160, status=2).stderr
    )
    assert "prompt is empty" in ridgeline.run(*generate, "", status=2).stderr
    assert "no device" in ridgeline.run(*generate, "a", "--device", "tpu", status=2).stderr
