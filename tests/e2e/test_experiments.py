"""Experiments, from sweeps on the real back ends to `explain` and the report."""

import json

import pytest
from conftest import TINY

LINK = "<a href=//x>y</a>"


def test_one_sweep_holds_an_experiment_for_each_key_that_it_varies(ridgeline, browser):
    rows = ridgeline.submit(
        models=[TINY, TINY | {"name": LINK, "layers": 1}],
        phases="decode",
        new_tokens=2,
        precisions=["fp32", "int8"],
        kernels=["plain", "tuned"],
    )
    for row in rows:
        int8 = row["precision"] == "int8"
        assert row["quantization"] == ("group=32 activations=fp32 kv=fp32" if int8 else None)
        assert row["status"] == ("skipped" if int8 and row["kernels"] == "plain" else "ok")

    outcomes = ridgeline.rows("explain", "--experiments")
    kinds = {outcome["experiment"] for outcome in outcomes}
    assert kinds == {"fusion", "precision", "batching", "pruning"}
    assert "with 1 of 2 layers" in " ".join(
        ridgeline.run("coordinator", "explain", "--full").stdout.split()
    )

    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri())
    assert all(browser.count(f"#{kind} .point") for kind in kinds)
    assert browser.value("document.querySelector('#cores').offsetHeight") == 0
    assert LINK in browser.text("#pruning .plot") and browser.count("a") == 0


def test_the_matmul_workload_goes_through_every_command(ridgeline, browser):
    sweep = ridgeline.folder / "matmul.yaml"
    keys = {"workload": "matmul", "warps": [1, "all"], "threads": 1}
    keys |= {"devices": {"kind": ["cpu", "software"]}, "measure": {"warmup": 0, "runs": 1}}
    sweep.write_text(json.dumps(keys))
    rows = ridgeline.rows("submit", sweep)
    assert sorted((r["kernels"], r["threads"] or 0, r["warps"] or 0) for r in rows) == [
        (kernel, *width) for kernel in ("naive", "tiled") for width in ((0, 0), (0, 1), (1, 0))
    ]
    for row in rows:
        assert row["gflops_per_sec"] == pytest.approx(2 * 32 * 32 * 4096 / row["latency_s"] / 1e9)
        assert (row["model"], row["tokens_per_sec"], row["bound"]) == (None, None, None)

    text = " ".join(ridgeline.run("coordinator", "explain", "--full").stdout.split())
    assert "Tiled over naive" in text and "says nothing about any GPU" in text
    assert len(ridgeline.rows("compare", "kernels=naive", "kernels=tiled")) == 3
    assert ridgeline.rows("query", "--rank") == []

    ridgeline.run("coordinator", "export", "--output", "matmul.export")
    ridgeline.run("coordinator", "import", "matmul.export", "--db", "other.db")
    assert ridgeline.rows("query", "--db", "other.db") == ridgeline.rows("query")

    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri())
    assert browser.count("#latency-hiding .point") == 2
