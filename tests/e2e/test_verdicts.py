"""Ceilings, verdicts, profiles and comparisons, from real measurements."""

import json
import sqlite3

import pytest
from conftest import TINY

SPECK = {"name": "speck", "layers": 2, "width": 8, "heads": 1, "vocab": 32, "context": 32}


def test_every_result_has_a_verdict_from_stored_ceilings(ridgeline):
    del ridgeline.env["RIDGELINE_PROBE_PASSES"]
    rows = ridgeline.submit(phases=["forward", "decode"], new_tokens=2)
    for row in rows:
        assert 0 < row["logit_error"] < 1e-4
        assert row["intensity"] == pytest.approx(row["flops"] / row["bytes"], rel=1e-4)
        assert row["gflops_per_sec"] == pytest.approx(row["flops"] / row["latency_s"] / 1e9)
        assert row["roof_fraction"] >= row["gflops_per_sec"] / row["peak_gflops_per_sec"]
        assert row["bound"] == ("software" if row["roof_fraction"] < 0.5 else row["roof"])
        assert 0 < row["utilization"] <= 1

    stored = "SELECT json FROM ceilings JOIN snapshots s ON s.id = snapshot ORDER BY ceilings.id"
    ceilings = json.loads(sqlite3.connect(ridgeline.database).execute(stored).fetchone()[0])
    compute = [s["per_second"] for s in ceilings["samples"] if s["ceiling"] == "compute"]
    assert len(compute) > 8
    assert max(compute) == ceilings["flops_per_second"]
    assert min(row["peak_gflops_per_sec"] for row in rows) == pytest.approx(max(compute) / 1e9)
    assert ceilings["levels"][-1]["name"] == "main"


def test_explain_and_trace_show_the_profile(ridgeline):
    ridgeline.submit()
    assert (
        "profile: true" in ridgeline.run("coordinator", "trace", "--output", "t", status=1).stderr
    )
    rows = ridgeline.submit(profile=True)
    assert [row["samples"] for row in rows] == [6, 6]

    text = ridgeline.run("coordinator", "explain", "--full").stdout
    assert max(map(len, text.splitlines())) <= 100
    for words in ("of the roof", "GFLOP/s", "Scaling", "To speed up", "Operators of forward 16×2"):
        assert words in " ".join(text.split())
    assert [row["result_id"] for row in ridgeline.rows("explain")] == [r["result_id"] for r in rows]

    total = "SELECT sum(flops), sum(bytes), count(bound) FROM operators WHERE result_id = ?"
    counted = sqlite3.connect(ridgeline.database).execute(total, [rows[0]["result_id"]]).fetchone()
    assert counted == (rows[0]["flops"], rows[0]["bytes"], 8)

    ridgeline.run("coordinator", "trace", "--batch-size", 1, "--output", "trace.json")
    title, *spans = json.loads((ridgeline.folder / "trace.json").read_text())["traceEvents"]
    assert "forward 16×1" in title["args"]["name"]
    assert [span["name"] for span in spans[:4]] == ["embed", "norm", "qkv", "attention"]
    assert len(spans) == 3 + 7 * TINY["layers"]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(spans, spans[1:], strict=False))


def test_compare_pairs_sweeps_and_selections(ridgeline):
    before = ridgeline.submit(name="nightly", kernels=["plain", "tuned"])
    ridgeline.submit(name="nightly", batch_sizes=[2, 4])

    pairs = ridgeline.rows("compare", "nightly~1", "nightly", "--kernels", "tuned")
    assert [(p["batch_size"], p["ratio"] is None) for p in pairs] == [
        (1, True),
        (2, False),
        (4, True),
    ]
    assert pairs[0]["verdict"] == "missing"
    assert pairs[1]["ratio"] == pytest.approx(pairs[1]["b_latency_s"] / pairs[1]["a_latency_s"])
    gate = ridgeline.run("coordinator", "compare", 1, 2, "--fail-if-slower", "99999%", status=1)
    assert "only in A" in gate.stdout and "Overall" in gate.stdout and "3 cases" in gate.stderr
    ridgeline.run("coordinator", "compare", 1, 1, "--fail-if-slower", 5)

    selections = ("compare", "kernels=plain", "kernels=tuned")
    assert [pair["b_results"] for pair in ridgeline.rows(*selections)] == [1, 2, 1]
    (group,) = ridgeline.rows(*selections, "--sweep", 1, "--group-by", "model")
    plain_1, plain_2, tuned_1, tuned_2 = (row["latency_s"] for row in before)
    assert group["ratio"] == pytest.approx((tuned_1 / plain_1 * tuned_2 / plain_2) ** 0.5)


def test_skips_a_case_that_would_not_fit_in_memory(ridgeline):
    huge = SPECK | {"vocab": 1_000_000, "context": 1024}
    fits, too_large = ridgeline.submit(models=[huge], sequence_lengths=8, batch_sizes=[1, 65536])
    assert (fits["status"], too_large["status"]) == ("ok", "skipped")
    assert "needs about 4.19 TB of memory, and " in too_large["error"]
    assert "B is available" in too_large["error"]
