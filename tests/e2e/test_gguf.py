"""GGUF files and their precisions, against llama.cpp's own programs."""

import math
import re
import subprocess
from array import array

import pytest
from conftest import ROOT, wait_until
from seeded_gguf import STYLES, TOKENIZERS, contents_of, write_gguf
from transformers_reference import centred, load_request

PROMPT = "The ridge was first mapped in 1887,  and it's 3 days' walk to the café on top."
QUICK = {"phases": "decode", "new_tokens": 2, "batch_sizes": 1}


def llama(program, *arguments):
    command = [f"llama-{program}", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout + done.stderr


def seeded(ridgeline, family="llama"):
    return write_gguf(ridgeline.folder / f"{family}.gguf", *contents_of(family))


def quantized(file, precision):
    llama("quantize", file, result := file.with_name(f"{precision}.gguf"), precision.upper(), 1)
    return result


def read_by_us(ridgeline, file, precision):
    """The prompt's tokens and last logits, and the block types."""
    load = load_request(file, precision=precision) | {"narrates": True}
    events = ridgeline.ask_runner(load, {"type": "generate", "prompt": PROMPT, "new_tokens": 1})
    found = {key: value for event in events for key, value in event.items()}
    tokens, path = found["prompt_tokens"], ridgeline.folder / "logits"
    work = {"phase": "prefill", "sequence_length": len(tokens), "batch_size": 1}
    ridgeline.ask_runner(
        load, {"type": "write_logits", "work": work, "prompts": tokens, "path": str(path)}
    )
    return tokens, array("f", path.read_bytes()), found["blocks"]


@pytest.mark.parametrize("family", STYLES)
def test_reads_a_file_as_llama_cpp_does_and_quantizes_as_it_does(ridgeline, family):
    file = seeded(ridgeline, family)
    saved = ridgeline.folder / "saved"
    exact = ("-ctk", "f32", "-ctv", "f32", "-fa", "off", "-dev", "none", "-t", 1)
    llama("debug", "-m", file, "-p", PROMPT, *exact, "--save-logits", "--logits-output-dir", saved)
    their_tokens, their_logits = sorted(saved.glob("*.bin"), key=lambda f: "tokens" not in f.name)
    tokens, logits, _ = read_by_us(ridgeline, file, "fp32")
    assert tokens == list(array("i", their_tokens.read_bytes()))
    wanted = centred([array("f", their_logits.read_bytes())])
    # Its GELU is a table in fp16.
    assert math.dist(centred([logits]), wanted) / math.hypot(*wanted) < (
        2e-3 if family == "gpt2" else 1e-4
    )

    for precision in ("q8_0", "q4_0", "q4_k_m") if family == "llama" else ("q4_k_m",):
        from_file = read_by_us(ridgeline, quantized(file, precision), precision)
        assert from_file == read_by_us(ridgeline, file, precision)


def test_reads_each_tokenizer_as_hugging_faces_library_does(ridgeline):
    for family in ("gpt2", "llama", "qwen2"):
        examples = [e for e in TOKENIZERS[STYLES[family][0]]["texts"] if e["text"]]
        requests = [{"type": "generate", "prompt": e["text"], "new_tokens": 1} for e in examples]
        events = ridgeline.ask_runner(load_request(seeded(ridgeline, family)), *requests)
        tokens = [event["prompt_tokens"] for event in events if event["type"] == "generated"]
        assert tokens == [example["ids"] for example in examples]


def test_a_split_file_runs_in_what_it_holds_with_each_kv_type(ridgeline):
    file = quantized(seeded(ridgeline), "q4_k_m")
    llama("gguf-split", "--split-max-tensors", 12, file, ridgeline.folder / "m")
    parts = sorted(ridgeline.folder.glob("m-*.gguf"))
    assert len(parts) > 2
    keys = QUICK | {"models": parts[0].name, "quality": True, "sequence_lengths": 99}
    rows = ridgeline.submit(kv_types=["fp32", "fp16", "q8_0"], **keys)
    for row in rows:
        assert (row["status"], row["precision"], row["workload"]) == ("ok", "q4_k_m", "llama")
        assert row["quantization"].startswith("blocks=Q4_K,Q6_K activations=int8")
        assert row["perplexity"] == pytest.approx(rows[0]["perplexity"], rel=0.05)
    assert len({row["perplexity"] for row in rows}) == 3
    moved = {row["kv_type"]: row["bytes"] for row in rows}
    numbers = 2 * 2 * 64 * 100.5
    assert moved["fp32"] - moved["fp16"] == pytest.approx(2 * numbers, abs=1)
    assert moved["fp16"] - moved["q8_0"] == pytest.approx(30 / 32 * numbers, abs=1)
    text = " ".join(ridgeline.run("coordinator", "explain", "--full").stdout.split())
    assert "GOP/s in integers" in text and "q8_0 KV cache" in text

    parts[1].write_bytes(parts[2].read_bytes())
    assert "is not part 2 of" in ridgeline.submit(status=1, **keys)[0]["error"]
    parts[1].unlink()
    assert f"cannot read {parts[1]}" in ridgeline.submit(status=1, **keys)[0]["error"]


def test_a_bad_file_is_refused_with_its_cause(ridgeline):
    keys, tensors = contents_of("llama")
    whole = seeded(ridgeline).read_bytes()
    without_values = {name: dims for name, dims in tensors.items() if name != "blk.1.attn_v.weight"}
    files = {
        "is truncated": whole[:-40],
        "and needs at least": whole[:3000],
        "is not a GGUF file": b"<html>Sign in to continue</html>",
        "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
        "more than 4194304 values": whole[:8] + b"\xff" * 8 + whole[16:],
        "version 2 or 3": b"GGUF\0\0\0\3" + whole[8:],
        "general.architecture": (keys | {"general.architecture": "gemma3"}, {}),
        "llama.rope.scaling.type": (keys | {"llama.rope.scaling.type": "yarn"}, tensors),
        "llama.attn_logit_softcapping": (keys | {"llama.attn_logit_softcapping": 5.0}, tensors),
        "[256,256], not [512,256]": (keys | {"llama.feed_forward_length": 512}, tensors),
        "no tensor 'blk.1.attn_v.weight'": (keys, without_values),
        "no use for its tensor 'blk.1.": (keys | {"llama.block_count": 1}, tensors),
        "holds none of Ridgeline's precisions": (keys | {"general.file_type": 2}, tensors),
        "as Q3_K": quantized(ridgeline.folder / "llama.gguf", "q3_k_s").read_bytes(),
    }
    for index, content in enumerate(files.values()):
        file = ridgeline.folder / f"{index}.gguf"
        write_gguf(file, *content) if isinstance(content, tuple) else file.write_bytes(content)
    rows = ridgeline.submit(models=[f"{i}.gguf" for i in range(len(files))], status=1, **QUICK)
    errors = {row["model"]: row["error"] for row in rows}
    for index, cause in enumerate(files):
        assert cause in errors[f"{index}.gguf"]


def test_rows_line_up_with_llama_benchs(ridgeline):
    table = ridgeline.folder / "theirs.md"
    table.write_text(
        "| model | size | params | backend | threads | test | t/s |\n|-|-|-|-|-|-|-|\n"
        "| llama 256M Q4_K - Medium | 98.87 MiB | 134.52 M | CPU | 2 | pp4 | 100.00 ± 1.00 |\n"
        "| llama 256M Q4_K - Medium | 98.87 MiB | 134.52 M | CPU | 2 | tg2 | 50.00 ± 1.00 |\n"
        "| llama 7B Q4_0 | 3.56 GiB | 6.74 B | CPU | 2 | tg2 | 5.00 ± 0.10 |\n"
        "| llama 7B Q4_0 | 3.83 GiB | 7.24 B | CPU | 2 | tg2 | 4.00 ± 0.10 |\n"
    )
    ridgeline.run("coordinator", "import", table)
    published = [row["published_model"] for row in ridgeline.rows("query")]
    assert published == ["smollm2-135m", "smollm2-135m", "llama-2-7b", None]
    ours = ridgeline.submit(
        name="ours",
        models="smollm2-135m",
        weights="random",
        precisions="q4_k_m",
        phases=["prefill", "decode"],
        sequence_lengths=[1, 4],
        new_tokens=2,
        batch_sizes=1,
        quality=True,
    )
    assert [(row["kv_type"], row["perplexity"]) for row in ours] == [("fp16", None)] * 4
    pairs = ridgeline.rows("compare", "theirs", "ours")
    assert sorted(pair["phase"] for pair in pairs if pair["ratio"]) == ["decode", "prefill"]
    assert [row["shared_cases"] for row in ridgeline.rows("query", "--rank")][:2] == [2, 2]
    table.write_text(table.read_text().replace("CPU", "CUDA"))
    ridgeline.run("coordinator", "import", table)
    assert sum(bool(pair["ratio"]) for pair in ridgeline.rows("compare", 3, "ours")) == 2


def test_perplexity_is_llama_cpps(ridgeline):
    keys, tensors = contents_of("qwen2")
    file = write_gguf(ridgeline.folder / "m.gguf", keys | {"qwen2.context_length": 256}, tensors)
    events = ridgeline.ask_runner(load_request(file) | {"narrates": True, "quality": True})
    text = ROOT / "model" / "text" / "quality.txt"
    command = ["perplexity", "-m", file, "-f", text, "-c", 256, "--chunks", 1, "-dev", "none"]
    # On a busy machine it can exit before its logging thread has written the last line.
    theirs = float(wait_until(lambda: re.search(r"PPL = (\S+)", llama(*command, "-t", 1)))[1])
    assert events[-2]["perplexity"] == pytest.approx(theirs, rel=1e-3)
