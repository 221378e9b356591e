"""Whatever its engine can run is timed, and is called what it is."""

import math
import re
import subprocess

import pytest
from conftest import TINY
from real_servers import running_llama
from seeded_gguf import contents_of, write_gguf
from seeded_hybrids import FAMILIES, contents_of_hybrid
from test_engines import FEW_RUNS, LLAMA, PYTHON, TOOLS, TORCH

STEPS = {"phases": ["prefill", "decode"], "new_tokens": 4, "batch_sizes": 1, "threads": 1}
STEPS["measure"] = {"warmup": 1, "runs": 3}


def quantized(file, kind):
    target = file.with_suffix(f".{kind}.gguf")
    subprocess.run(
        [TOOLS / "bin/llama-quantize", file, target, kind, "1"], check=True, capture_output=True
    )
    return str(target)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """By family, in fp32."""
    folder = tmp_path_factory.mktemp("models")
    contents = {family: contents_of_hybrid(family) for family in FAMILIES}
    contents |= {family: contents_of(family) for family in ("llama", "qwen3moe")}
    return {name: write_gguf(folder / f"{name}.gguf", *parts) for name, parts in contents.items()}


def test_any_quantization_is_named_by_its_header(ridgeline, files):
    expected = {
        quantized(files["llama"], "Q5_K_M"): ("llama", "q5_k", "Q5_K - Medium"),
        quantized(files["llama"], "Q6_K"): ("llama", "q6_k", "Q6_K"),
        quantized(files["llama"], "IQ4_XS"): ("llama", "iq4_xs", "IQ4_XS - 4.25 bpw"),
        quantized(files["qwen3moe"], "Q3_K_M"): ("qwen3_moe", "q3_k", "Q3_K - Medium"),
        quantized(files["gemma3"], "Q4_K_M"): ("gemma3", "q4_k_m", "Q4_K - Medium"),
        quantized(files["gpt-oss"], "MXFP4_MOE"): ("gpt-oss", "mxfp4", "MXFP4 MoE"),
    }
    keys, tensors = contents_of_hybrid("gemma3")
    lying = write_gguf(ridgeline.folder / "lying.gguf", keys | {"general.file_type": 7}, tensors)
    expected[str(lying)] = ("gemma3", None, None)
    rows = ridgeline.submit_with({"llama": LLAMA}, models=list(expected), **STEPS)
    assert len(rows) == 2 * len(expected)
    for row in rows:
        assert (row["workload"], row["precision"], row["quantization"]) == expected[row["model"]]
        assert (row["status"], row["cost_basis"], row["gpu_share"]) == ("ok", "header", 0)
        assert row["bound"] and row["ceiling_basis"] == "measured"
        assert row["kv_type"] == ("fp16" if row["precision"] else None)
        assert ("precision-unknown" in row["flags"]) == (row["precision"] is None)
    for command in (["explain"], ["query", "--rank"], ["report", "--output", "report.html"]):
        ridgeline.run("coordinator", *command)


def test_a_file_runs_in_the_precision_that_it_holds_if_that_is_named(ridgeline, files):
    keys = STEPS | {"phases": "prefill", "precisions": ["q8_0", "q4_0"]}
    rows = ridgeline.submit_with({"llama": LLAMA}, models=quantized(files["lfm2"], "Q8_0"), **keys)
    assert {row["precision"]: row["status"] for row in rows} == {"q8_0": "ok", "q4_0": "skipped"}


def test_windows_and_recurrences_run_in_every_phase(ridgeline, files):
    keys = {"phases": ["prefill", "decode", "generate"], "new_tokens": 24, "batch_sizes": [1, 2]}
    keys |= {
        "sequence_lengths": [1, 300],
        "cached_tokens": [0, 20],
        "measure": FEW_RUNS | {"runs": 2},
    }
    rows = ridgeline.submit_with(
        {"llama": LLAMA}, models=[str(files[name]) for name in FAMILIES], **STEPS | keys
    )
    assert len(rows) == 16 * len(FAMILIES) and {row["status"] for row in rows} == {"ok"}
    assert {row["workload"] for row in rows if row["bound"]} == set(FAMILIES)


def test_an_unknown_kind_of_layer_is_timed_and_not_judged(ridgeline):
    keys, tensors = contents_of_hybrid("gemma3")
    keys["gemma3.attention.indexer.top_k"] = 8
    file = str(write_gguf(ridgeline.folder / "sparse.gguf", keys, tensors))
    (row,) = ridgeline.submit_with({"llama": LLAMA}, models=file, **STEPS | {"phases": "decode"})
    assert (row["status"], row["flops"], row["bound"]) == ("ok", None, None)
    assert "attention.indexer.top_k" in row["cost_note"]
    assert "attention.indexer.top_k" in ridgeline.run("coordinator", "explain").stdout


def test_transformers_reads_a_prompt_again_where_it_cannot_cut_its_cache(ridgeline):
    write = """if True:
        import torch, transformers
        torch.manual_seed(0)
        sizes = dict(vocab_size=256, hidden_size=32, intermediate_size=32, num_hidden_layers=4,
                     head_dim=16, num_attention_heads=2, num_key_value_heads=1)
        own = {"qwen3_5_text": dict(linear_key_head_dim=8, linear_value_head_dim=8,
                                    linear_num_key_heads=1, linear_num_value_heads=2),
               "gpt_oss": dict(num_local_experts=2, num_experts_per_tok=1, sliding_window=8)}
        for kind in own:
            config = transformers.AutoConfig.for_model(kind, **sizes, **own[kind])
            transformers.AutoModelForCausalLM.from_config(config).save_pretrained(kind)"""
    subprocess.run([PYTHON, "-c", write], check=True, capture_output=True, cwd=ridgeline.folder)
    keys = STEPS | {"models": ["./qwen3_5_text", "./gpt_oss"], "cached_tokens": 12}
    rows = ridgeline.submit_with({"torch": TORCH}, **keys)
    assert {(row["workload"], row["status"]) for row in rows} == {
        ("qwen3_5_text", "ok"),
        ("gpt_oss", "ok"),
    }


def test_a_runner_gets_random_weights_as_a_checkpoint(ridgeline):
    shapes = [TINY | {"name": f"a {family}", "family": family} for family in ("gpt2", "llama")]
    shapes.append(TINY | {"name": "mixture", "family": "granitemoe"})
    rows = ridgeline.submit_with(
        {"torch": TORCH}, models=shapes, batch_sizes=1, threads=1, measure=FEW_RUNS
    )
    assert [row["logit_error"] < 1e-4 for row in rows] == [True] * 3


def test_a_dry_run_warns_only_of_the_engines_that_are_named(ridgeline, files):
    def warnings(**keys):
        return ridgeline.run("coordinator", "submit", ridgeline.sweep(**keys), "--dry-run").stderr

    models = [str(files["lfm2"]), "served-elsewhere"]
    assert "warning" not in warnings(models=models, engines="llama", devices={"backend": "musa"})
    assert "in the engine ridgeline" in warnings(models=models[0], engines=["llama", "ridgeline"])
    assert "no such file" in warnings(models="./absent.gguf", engines="llama")
    assert "applies to no case" in warnings(phases="decode", cached_tokens=[0, 8])
    hint = ridgeline.run("coordinator", "submit", files["lfm2"], status=2).stderr
    assert "holds a model" in hint and "split" not in hint


def test_a_server_that_speculates_is_not_taken_for_a_plain_one(ridgeline, files):
    eager = ["--spec-type", "ngram-mod", "--spec-ngram-mod-n-match", "1"]
    eager += ["--spec-ngram-mod-n-min", "1", "--spec-ngram-mod-n-max", "4"]
    declared = {"ngram": LLAMA | {"args": eager}, "plain": LLAMA}
    keys = STEPS | {"phases": ["decode", "serve"], "new_tokens": 64, "sequence_lengths": 64}
    for row in ridgeline.submit_with(declared, models=str(files["llama"]), **keys):
        if row["engine"] == "ngram":
            assert "speculative" in row["flags"] and row["acceptance"] < 0.9 and not row["bound"]
        else:
            assert "speculative" not in row["flags"] and row["acceptance"] is None and row["bound"]


def test_a_running_server_is_held_to_its_slots_and_its_context(ridgeline, files):
    desk = running_llama(ridgeline, files["gemma3"], "-np", 2, "-c", 512, "--context-shift")
    keys = {"models": "mine", "phases": ["generate", "serve"], "batch_sizes": [2, 4]}
    keys |= {"new_tokens": [8, 300], "measure": {"warmup": 1, "runs": 20}}
    for row in ridgeline.submit_with({"desk": desk}, **keys):
        if row["phase"] == "generate" and row["batch_size"] == 4:
            assert row["status"] == "skipped" and "has 2 slots" in row["error"]
        elif row["new_tokens"] == 300:
            assert row["status"] == "skipped" and "context has 256" in row["error"]
        else:  # Its answers are seldom UTF-8.
            assert (row["status"], row["kv_type"]) == ("ok", None) and not row["failed_requests"]


def test_a_running_server_must_hold_what_is_declared(ridgeline, files):
    file = quantized(files["llama"], "Q8_0")
    desk = running_llama(ridgeline, file)

    def row_of(model, precision, status):
        declared = {"desk": desk | {"model": model, "precision": precision}}
        keys = STEPS | {"phases": "prefill", "models": model, "precisions": precision}
        return ridgeline.submit_with(declared, status, **keys)[0]

    assert (
        "million parameters, and the one that is declared has 8030"
        in (row_of("llama-3.1-8b", "q8_0", 1)["error"])
    )
    other = quantized(files["llama"], "Q5_K_M")
    keys = STEPS | {"phases": "prefill", "models": other}
    (row,) = ridgeline.submit_with({"desk": desk | {"model": other}}, 1, **keys)
    assert "those of the file that is declared" in row["error"]
    for model in (file, "mine"):
        assert "bits each, and in q4_k_m" in row_of(model, "q4_k_m", 1)["error"]
        assert row_of(model, "q8_0", 0)["precision"] == "q8_0"


def on_lavapipe(*args, **variables):
    (driver,) = (TOOLS / "share/vulkan/icd.d").glob("lvp_*")
    variables |= {"GGML_VK_VISIBLE_DEVICES": "0", "VK_DRIVER_FILES": str(driver)}
    return LLAMA | {"env": variables} | ({"args": args} if args else {})


def test_a_split_model_is_judged_by_both_of_its_devices(ridgeline, files):
    right = {"GGML_VK_DISABLE_COOPMAT": "1"}
    declared = {"experts": on_lavapipe("--n_cpu_moe", "1", **right)}
    declared["half"] = on_lavapipe("-ngl", "2", **right)  # The head counts as a layer.
    keys = {"phases": "decode", "new_tokens": 2, "batch_sizes": 1, "measure": FEW_RUNS}
    rows = ridgeline.submit_with(
        declared, models=str(files["gpt-oss"]), devices={"kind": "software"}, **keys
    )
    tensors = contents_of_hybrid("gpt-oss")[1]
    del tensors["token_embd.weight"]
    read = {name: math.prod(dims) / (2 if "_exps" in name else 1) for name, dims in tensors.items()}
    for row, kept in zip(rows, (r"blk\.0\..*_exps", r"blk\.0\."), strict=True):
        on_gpu = sum(numbers for name, numbers in read.items() if not re.match(kept, name))
        assert row["gpu_share"] == pytest.approx(on_gpu / sum(read.values()), abs=0.002)
        assert row["bound"] and row["logit_error"] < 0.1 and "unchecked" not in (row["flags"] or "")
    assert "The model is split" in " ".join(ridgeline.run("coordinator", "explain").stdout.split())


def test_a_servers_end_is_told_by_its_cause(ridgeline):
    keys, tensors = contents_of_hybrid("gemma3")
    del tensors["blk.3.ffn_up.weight"]
    file = str(write_gguf(ridgeline.folder / "torn.gguf", keys, tensors))
    (row,) = ridgeline.submit_with({"llama": LLAMA}, 1, models=file, **STEPS | {"phases": "decode"})
    first, *others = row["error"].split("after printing: ")[1].split(" | ")
    assert "missing tensor 'blk.3.ffn_up.weight'" in first and len(others) <= 2


def test_written_files_are_bounded_and_the_least_recently_used_goes(ridgeline):
    def cached_after(context, status=0, phases="prefill"):
        model = TINY | {"width": 64, "context": context}
        keys = STEPS | {"phases": phases, "measure": FEW_RUNS}
        ridgeline.submit_with({"llama": LLAMA}, status, models=[model], **keys)
        return set((ridgeline.folder / "cache/ridgeline/gguf").glob("*"))

    assert cached_after(64, status=1, phases="forward") == set()
    (first,) = cached_after(64)
    ridgeline.env["RIDGELINE_CACHE_GB"] = str(2.5 * first.stat().st_size / 1e9)
    (second,) = cached_after(65) - {first}
    cached_after(64)
    kept = cached_after(66)
    assert len(kept) == 2 and first in kept and second not in kept
