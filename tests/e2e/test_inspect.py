"""A model's costs follow from its header, and agree with what real engines allocate."""

import json
import math
import re
import struct
import subprocess

import pytest
from conftest import ROOT, wait_until
from seeded_gguf import contents_of, header_of, write_gguf
from seeded_hybrids import FAMILIES, contents_of_hybrid
from test_downloads import hub  # noqa: F401
from test_engines import PYTHON, TOOLS

MEBIBYTE = 1 << 20
NUMBER_BYTES = {"F32": 4, "I32": 4, "F16": 2, "BF16": 2, "U8": 1, "F8_E4M3": 1}
CONFIG = {"model_type": "novel", "hidden_size": 256, "num_hidden_layers": 1}
CONFIG |= {"num_attention_heads": 4, "num_local_experts": 4, "num_experts_per_tok": 1}


def inspect(ridgeline, model, *flags):
    (row,) = ridgeline.rows("inspect", model, *flags)
    return row


def refusal(ridgeline, model):
    child = ridgeline.start("coordinator", "inspect", model)
    assert child.communicate(timeout=30)[0] == "" and child.returncode in (1, 2)
    return " ".join(child.log.read_text().split())


@pytest.mark.parametrize("family", FAMILIES)
def test_it_agrees_with_llama_servers_log(ridgeline, family):
    keys, tensors = contents_of_hybrid(family)
    if f"{family}.attention.sliding_window" in keys:
        keys[f"{family}.attention.sliding_window"] = 128
    file = write_gguf(ridgeline.folder / "model.gguf", keys, tensors)
    log = ridgeline.folder / "server.log"
    command = [TOOLS / "bin/llama-server", "-m", file, "--host", ridgeline.folder / "s.sock"]
    command += ["-c", 512, "-np", 1, "-ub", 128, "-t", 1, "--verbosity", 4, "--fit", "off"]
    with log.open("w") as stderr:
        ridgeline.children.append(subprocess.Popen(map(str, command), stderr=stderr))
    text = wait_until(lambda: "model loaded" in (read := log.read_text(errors="ignore")) and read)
    row = inspect(ridgeline, file, "--context", 512)

    count, unit = re.search(r"model params += ([\d.]+) (\w)", text).groups()
    assert row["parameters"] / {"K": 1e3, "M": 1e6}[unit] == pytest.approx(float(count), abs=0.006)
    # It gives a window a micro-batch more than it needs.
    caches = re.findall(r"size = +([\d.]+) MiB \( *(\d+) cells, +\d+ layers.* K \(", text)
    least = sum(float(size) / (1 if cells == "512" else 2) for size, cells in caches)
    assert row["kv_bytes"] / MEBIBYTE == pytest.approx(least, abs=0.011)
    state = sum(map(float, re.findall(r"RS buffer size = +([\d.]+)", text)))
    assert row["state_bytes"] / MEBIBYTE == pytest.approx(state, abs=0.006)
    assert (row["state_bytes"] > 0) == (family in ("lfm2", "qwen35"))


def test_it_agrees_with_transformers(ridgeline):
    script = ROOT / "tests/e2e/hybrid_checkpoints.py"
    done = subprocess.run([PYTHON, script], cwd=ridgeline.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for kind, facts in json.loads(done.stdout).items():
        row = inspect(ridgeline, f"./{kind}", "--context", 40, "--kv-type", "fp32")
        # A router's correction is stored, and is no parameter to Transformers.
        assert 0 <= row["parameters"] - facts.pop("parameters") <= 12, kind
        assert {name: row[name] for name in facts} == facts, kind


def checkpoint(folder, tensors, **config):
    """With no numbers, so that the file is sparse."""
    tensors = {"model.embed_tokens.weight": ("BF16", [512, 256])} | tensors
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + NUMBER_BYTES[dtype] * math.prod(shape)
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(CONFIG | config))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)
    return folder


GROUPS = {"qzeros": ("I32", [2, 128]), "scales": ("F16", [2, 1024])}
SCHEMES = {
    "gptq": ({"qweight": ("I32", [32, 1024]), "g_idx": ("I32", [256]), **GROUPS}, 4.1875),
    "awq": ({"qweight": ("I32", [256, 128]), **GROUPS}, 4.15625),
    "fp8": ({"weight": ("F8_E4M3", [1024, 256]), "weight_scale_inv": ("F32", [8, 2])}, 8.002),
}


@pytest.mark.parametrize("method", SCHEMES)
def test_scales_add_bytes_and_no_weights(ridgeline, method):
    parts, bits = SCHEMES[method]
    tensors = {f"model.layers.0.mlp.up_proj.{name}": part for name, part in parts.items()}
    packing = {"quant_method": method, "bits": 4}
    folder = checkpoint(ridgeline.folder / "packed", tensors, quantization_config=packing)
    row = inspect(ridgeline, folder)
    assert (row["precision"], row["parameters"]) == (method, (512 + 1024) * 256)
    assert (row["weight_bytes"] - 2 * 512 * 256) / (128 * 256) == pytest.approx(bits, abs=0.001)


def test_a_step_reads_only_the_used_experts_of_mxfp4(ridgeline):
    stem = "model.layers.0.mlp.experts.down_proj"
    tensors = {f"{stem}_blocks": ("U8", [4, 256, 8, 16]), f"{stem}_scales": ("U8", [4, 256, 8])}
    packing = {"quant_method": "mxfp4"}
    folder = checkpoint(ridgeline.folder / "packed", tensors, quantization_config=packing)
    row = inspect(ridgeline, folder)
    assert (row["parameters"], row["active_parameters"]) == (1536 * 256, 768 * 256)
    assert row["step_weight_bytes"] == 2 * 512 * 256 + 256 * 256 * 4.25 / 8


def test_only_the_header_of_a_large_file_is_read(ridgeline):
    keys, tensors = contents_of_hybrid("gpt-oss")
    tensors |= {n: [320_000, *dims[1:]] for n, dims in tensors.items() if "_exps.weight" in n}
    header, size = header_of(keys | {"gpt-oss.expert_count": 320_000}, tensors)
    with (ridgeline.folder / "large.gguf").open("wb") as file:
        file.write(header)
        file.truncate(len(header) + size)
    ridgeline.prefixes["coordinator"] = ["prlimit", "--data=2000000000"]
    assert inspect(ridgeline, "large.gguf")["weight_bytes"] > 60e9


def test_only_headers_are_fetched_from_the_hub(ridgeline, hub):  # noqa: F811
    tensors = {"model.layers.0.mlp.up_proj.weight": ("BF16", [1 << 17, 256])}
    folder = checkpoint(ridgeline.folder / "large", tensors)
    hub.files = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert inspect(ridgeline, "acme/tiny")["weight_bytes"] == 2 * 256 * (512 + (1 << 17))
    file = write_gguf(ridgeline.folder / "m.gguf", *contents_of_hybrid("gemma3"))
    hub.files["m.gguf"] = file.read_bytes()
    assert inspect(ridgeline, "acme/tiny:m.gguf")["family"] == "gemma3"
    assert hub.sent_bytes < 500_000
    assert "HF_TOKEN" in refusal(ridgeline, "acme/absent")


def test_an_undescribed_architecture_is_costed_by_its_tensors(ridgeline):
    keys, tensors = contents_of("llama")
    known = inspect(ridgeline, write_gguf(ridgeline.folder / "a.gguf", keys, tensors))
    keys = {name.replace("llama.", "novel."): value for name, value in keys.items()}
    keys["general.architecture"] = "novel"
    novel = inspect(ridgeline, write_gguf(ridgeline.folder / "b.gguf", keys, tensors))
    assert novel == known | {"model": novel["model"], "family": "novel"}
    keys["novel.attention.sliding_window"] = 64
    file = write_gguf(ridgeline.folder / "c.gguf", keys, tensors)
    assert inspect(ridgeline, file, "--context", 64)["flags"] is None
    assert inspect(ridgeline, file, "--context", 65)["flags"] == "window-unknown"


@pytest.mark.parametrize(
    ("more_keys", "more_tensors", "cause"),
    [
        ({"gemma3.attention.indexer.top_k": 8}, {}, "the key gemma3.attention.indexer.top_k"),
        ({}, {"blk.0.time_mix_key.weight": [8, 256]}, "the tensor 'blk.0.time_mix_key.weight'"),
        ({"gemma3.block_count": 7}, {}, "counts layers that it has no tensors for"),
        ({"gemma3.block_count": 1 << 20}, {}, "passes the limit"),
        ({"gemma3.attention.head_count": 0}, {}, "head_count is missing or 0"),
    ],
)
def test_what_cannot_be_costed_is_refused_with_its_cause(ridgeline, more_keys, more_tensors, cause):
    keys, tensors = contents_of_hybrid("gemma3")
    write_gguf(ridgeline.folder / "odd.gguf", keys | more_keys, tensors | more_tensors)
    message = refusal(ridgeline, "odd.gguf")
    assert "odd.gguf" in message and cause in message


@pytest.mark.parametrize("kept", [3, 30, 3000, -100])
def test_a_cut_file_is_refused(ridgeline, kept):
    file = write_gguf(ridgeline.folder / "cut.gguf", *contents_of_hybrid("lfm2"))
    file.write_bytes(file.read_bytes()[:kept])
    message = refusal(ridgeline, "cut.gguf")
    assert "cut.gguf" in message and "again" in message
