"""Each family, and each way in which its checkpoints differ, against Transformers."""

import json

import pytest
from seeded_checkpoints import write_checkpoint
from transformers_reference import load_request, logit_errors, reference

RECIPES = reference("families")
TOKENIZERS = reference("tokenizers")
PHASES = ["forward", "prefill", "decode", "generate"]
LLAMA = {"name": "t", "family": "llama", "layers": 2, "width": 64, "heads": 4, "kv_heads": 2}
LLAMA |= {"vocab": 128, "context": 32768}
MIXTURE = LLAMA | {"name": "m", "family": "qwen3_moe", "experts": 8, "active_experts": 2}


def checkpoint(ridgeline, name, **config):
    recipe = RECIPES[name] | {"config": RECIPES[name]["config"] | config}
    tokenizer = TOKENIZERS[recipe["tokenizer"]]["file"]
    return write_checkpoint(ridgeline.folder / name, recipe, tokenizer)


@pytest.mark.parametrize("name", RECIPES)
def test_matches_transformers(ridgeline, tmp_path_factory, name):
    ridgeline.env["MESA_SHADER_CACHE_DIR"] = str(tmp_path_factory.getbasetemp() / "shaders")
    expected = RECIPES[name] | TOKENIZERS[RECIPES[name]["tokenizer"]]["long"]
    assert len(expected["prompts"][0]) > 256
    folder = checkpoint(ridgeline, name)
    on_vulkan = load_request(folder)
    on_vulkan["setup"] |= {"backend": "vulkan", "device": "software", "threads": 0}
    generate = {"type": "generate", "prompt": expected["text"], "new_tokens": 8}
    for load, runner in [
        (load_request(folder), "runner-torch"),
        (load_request(folder, "plain"), "runner-torch"),
        (on_vulkan, "runner-ggml"),
    ]:
        errors = logit_errors(ridgeline, load, expected, runner)
        assert all(error < 1e-4 for error in errors.values()), (load["setup"], errors)
    _, generated, _ = ridgeline.ask_runner(load_request(folder), generate)
    assert generated["prompt_tokens"] == expected["prompts"][0]
    assert generated["new_tokens"] == expected["greedy"]


def test_custom_shapes_are_measured_judged_and_predicted(ridgeline):
    rows = ridgeline.submit(
        models=[LLAMA, MIXTURE], phases=PHASES, new_tokens=4, cached_tokens=[0, 40], profile=True
    )
    assert len(rows) == 2 * 5 * 2
    assert {row["workload"] for row in rows} == {"llama", "qwen3_moe"}
    assert all(row["logit_error"] < 1e-4 and row["bound"] for row in rows)
    flops = {
        row["cached_tokens"]: row["flops"]
        for row in rows
        if (row["model"], row["phase"], row["batch_size"]) == ("t", "prefill", 1)
    }
    assert flops[40] - flops[None] == 2 * 4 * 16 * 40 * 64
    assert len(ridgeline.rows("query", "--cached-tokens", 40)) == 4
    text = ridgeline.run("coordinator", "explain", "--full", "--model", "m").stdout
    assert "experts" in text and "cached" in text
    case = ("--phase", "prefill", "--sequence-length", 32, "--batch-size", 1)
    for model in ("m", "qwen3-30b-a3b"):
        (predicted,) = ridgeline.rows("predict", "--model", model, *case, "--cached-tokens", 9)
        assert predicted["latency_s"] > 0 and predicted["cached_tokens"] == 9


def test_memory_grows_linearly_with_the_context(ridgeline):
    model = LLAMA | {"layers": 1, "heads": 2, "kv_heads": 1, "head_width": 8}
    rows = ridgeline.submit(
        models=[model],
        phases="prefill",
        kernels=["tuned", "plain"],
        sequence_lengths=[16, 12288],
        batch_sizes=1,
        measure={"warmup": 0, "runs": 1},
    )
    all_scores = 4 * 2 * 12288**2
    for short, long in zip(rows[::2], rows[1::2], strict=True):
        assert long["peak_memory_bytes"] - short["peak_memory_bytes"] < all_scores / 2


def test_a_dry_run_warns_of_what_will_fail(ridgeline):
    good = checkpoint(ridgeline, "llama")
    yarn = checkpoint(ridgeline, "qwen2", rope_scaling={"rope_type": "yarn", "factor": 4})
    short = checkpoint(ridgeline, "qwen3", max_position_embeddings=8)
    sweep = ridgeline.sweep(models=[str(good), str(yarn), str(short), "./missing"])
    warnings = " ".join(ridgeline.run("coordinator", "submit", "--dry-run", sweep).stderr.split())
    assert warnings.count("will fail") == 3
    for cause in ("rope_scaling.rope_type", "8-token context", "no such folder"):
        assert cause in warnings
    rows = json.loads(
        ridgeline.run("coordinator", "submit", sweep, "--format", "json", status=1).stdout
    )
    assert [row["status"] for row in rows].count("ok") == 2
