"""A real Ollama, which hides its cache, cuts prompts and shifts contexts with status 200."""

import socket
import threading
from contextlib import suppress

import pytest
from real_servers import Ollama, ask
from seeded_gguf import contents_of, write_gguf
from seeded_hybrids import contents_of_hybrid
from test_any_model import quantized

SWEEP = {"models": "tiny", "phases": ["prefill", "decode", "serve"], "sequence_lengths": 64}
SWEEP |= {"new_tokens": 8, "batch_sizes": 1, "threads": 1, "measure": {"warmup": 1, "runs": 4}}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    server = Ollama(folder)
    keys, tensors = contents_of("llama")
    server.file = write_gguf(folder / "a.gguf", keys | {"llama.context_length": 2048}, tensors)
    server.create("tiny", quantized(server.file, "Q8_0"))
    server.create("tiny:iq4", quantized(server.file, "IQ4_XS"))
    server.create("hybrid", write_gguf(folder / "b.gguf", *contents_of_hybrid("qwen35", "qwen2")))
    yield server
    server.stop()


def run(ridgeline, ollama, status=0, declared=None, **keys):
    return ridgeline.submit_with({"o": ollama.declared | (declared or {})}, status, **SWEEP | keys)


@pytest.mark.parametrize("api", ["completions", "chat"])
def test_its_rows_are_judged_by_this_machines_ceilings(ridgeline, ollama, api):
    (model,) = ridgeline.rows("inspect", ollama.file)
    rows = run(ridgeline, ollama, declared={"api": api})
    assert [row["status"] for row in rows] == ["ok"] * 3
    for row in rows:
        assert (row["backend"], row["precision"], row["workload"]) == ("cpu", "q8_0", "llama")
        assert (row["cost_basis"], row["ceiling_basis"]) == ("header", "measured") and row["bound"]
        assert row["parameters"] == model["parameters"] and row["engine_version"] == "Ollama 0.24.0"
        assert abs(row["sequence_length"] - 64) <= 1 and "mean-lengths" in row["flags"]
        assert (row["utilization"], row["peak_memory_bytes"]) == (None, None)


def test_a_hybrid_and_a_type_that_it_cannot_name_are_judged_too(ridgeline, ollama):
    hybrid, unnamed = run(ridgeline, ollama, models=["hybrid", "tiny:iq4"], phases="prefill")
    assert (hybrid["workload"], hybrid["cost_basis"]) == ("qwen35", "header") and hybrid["bound"]
    assert (unnamed["precision"], unnamed["cost_basis"]) == ("iq4_xs", "estimate")


def test_no_prefill_is_taken_from_its_cache(ridgeline, ollama):
    for _ in range(2):
        (row,) = run(ridgeline, ollama, phases="prefill", sequence_lengths=1024)
    options = {"num_predict": 1, "num_ctx": 2048}
    body = {"model": "tiny", "prompt": "a b " * 200, "raw": True, "stream": False}
    cold, cached = (ask(ollama.url + "/api/generate", body | {"options": options}) for _ in "12")
    assert cached["prompt_eval_count"] == cold["prompt_eval_count"]
    ((quickest,),) = ridgeline.sql("SELECT min(latency_s) FROM samples")
    assert quickest > 4 * cached["prompt_eval_duration"] / 1e9 and row["status"] == "ok"


@pytest.mark.parametrize("kind", ["ollama", "openai"])
def test_a_cut_or_shifted_prompt_or_a_queue_gives_no_figure(ridgeline, ollama, kind):
    declared = {}
    if kind == "openai":
        declared = {"kind": kind, "url": ollama.url + "/v1", "device_name": "Desk", "model": "tiny"}
    declared["max_requests"] = 2
    keys = {"phases": "generate", "sequence_lengths": [16, 2040, 3000], "batch_sizes": [1, 2]}
    rows = run(ridgeline, ollama, declared=declared, **keys, new_tokens=16, threads="all")
    fitting, queued, *others = sorted(
        rows, key=lambda r: (r["sequence_length"] > 20, r["batch_size"])
    )
    assert fitting["status"] == "ok" and len(others) == 4
    assert queued["status"] == "skipped" and "OLLAMA_NUM_PARALLEL" in queued["error"]
    assert all(row["status"] == "skipped" and "has 2048" in row["error"] for row in others)


def test_a_shared_prefix_shows_in_its_times(ridgeline, ollama):
    keys = {"phases": "serve", "cached_tokens": 900, "sequence_lengths": 100, "new_tokens": 2}
    (row,) = run(ridgeline, ollama, **keys, measure={"warmup": 1, "runs": 8})
    assert row["cache_hit_fraction"] == pytest.approx(0.9, abs=0.15)


def test_it_never_pulls_a_model_or_leaves_the_machine(ridgeline, ollama):
    absent, cloud = run(ridgeline, ollama, 1, models=["absent:9b", "big:cloud"], phases="decode")
    assert "ollama pull" in absent["error"] and "tiny:latest" in absent["error"]
    assert cloud["status"] == "skipped" and "cloud" in cloud["error"]
    (other,) = run(ridgeline, ollama, 1, precisions="fp32", phases="decode")
    assert other["status"] == "skipped" and "holds tiny in q8_0" in other["error"]
    assert "/api/pull" not in (ollama.folder / "ollama.log").read_text()


def test_through_a_tunnel_it_is_a_remote_device(ridgeline, ollama):
    def copy(source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def forward():
        with suppress(OSError):
            while near := tunnel.accept()[0]:
                far = socket.create_connection(("127.0.0.1", int(ollama.url.split(":")[2])))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as tunnel:
        threading.Thread(target=forward, daemon=True).start()
        url = f"http://127.0.0.1:{tunnel.getsockname()[1]}"
        (row,) = run(ridgeline, ollama, declared={"url": url}, phases="decode")
    assert (row["status"], row["backend"], row["bound"]) == ("ok", "remote", None)
    assert row["gbytes_per_sec"] > 0
