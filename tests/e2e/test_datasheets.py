"""Devices that no probe has run on: imported rows' roofs, and predictions."""

import pytest
from seeded_gguf import write_gguf
from seeded_hybrids import contents_of_hybrid

GPT_OSS = "gpt-oss 20B MXFP4 MoE,11.27 GiB,20.91 B"
DEEP = ("--phase", "decode", "--sequence-length", 65536, "--batch-size", 1)


def bring(ridgeline, *lines, options=(), status=0):
    headings = "device,backend,model,size,params,test,depth,tokens_per_sec"
    (ridgeline.folder / "runs.csv").write_text("\n".join([headings, *lines]))
    return ridgeline.run("coordinator", "import", "runs.csv", *options, status=status)


def test_a_published_model_gets_an_estimate_and_a_datasheets_roof(ridgeline):
    card = f"Radeon 8060S Graphics (RADV GFX1151),Vulkan,{GPT_OSS}"
    bring(ridgeline, f"{card},tg128,0,80", f"{card},tg32,65536,50", f"{card},tg32,512,400")
    shallow, impossible, deep = ridgeline.rows("query", "--sort", "sequence_length")
    # A step reads 2.575 GB of weights, and 24 KiB for each position.
    assert shallow["gbytes_per_sec"] == pytest.approx(80 * 2.58, rel=0.01)
    assert deep["gbytes_per_sec"] == pytest.approx(50 * (2.58 + 1.61), rel=0.01)
    assert deep["roof_fraction"] == pytest.approx(deep["gbytes_per_sec"] / 256, rel=0.01)
    assert (deep["cost_basis"], deep["ceiling_basis"]) == ("estimate", "datasheet")
    assert (deep["roof"], deep["bound"]) == ("memory", None)
    assert "above-roof" in impossible["flags"] and "above-roof" not in deep["flags"]
    for command in ("query", "explain --full"):
        assert "~82% datasheet" in ridgeline.run("coordinator", *command.split()).stdout


@pytest.mark.parametrize(
    ("device", "model", "has_bytes"),
    [
        ("AMD Radeon 780M", GPT_OSS, True),
        ("A Card of Tomorrow", GPT_OSS, True),
        ("RTX 5090", "qwen35moe 35B.A3B Q4_K - Medium,21.27 GiB,35.51 B", True),
        ("RTX 5090", "lfm2moe 8B.A1B Q4_K - Medium,4.70 GiB,8.34 B", False),
    ],
)
def test_what_is_in_doubt_gets_no_roof(ridgeline, device, model, has_bytes):
    bring(ridgeline, f"{device},CUDA,{model},tg128,0,20")
    (row,) = ridgeline.rows("query")
    assert (row["bytes"] is not None, row["roof_fraction"]) == (has_bytes, None)


def test_the_file_that_ran_gives_exact_costs(ridgeline):
    file = write_gguf(ridgeline.folder / "m.gguf", *contents_of_hybrid("lfm2"))
    (model,) = ridgeline.rows("inspect", file)
    sums = f"{model['weight_bytes']},{model['parameters']}"
    refused = bring(
        ridgeline, f"T4,CUDA,{GPT_OSS},tg8,0,9", options=["--model-file", file], status=2
    )
    assert "name the file that was run" in refused.stderr
    bring(ridgeline, f"T4,CUDA,lfm2 ?B all F32,{sums},tg8,0,900", options=["--model-file", file])
    (row,) = ridgeline.rows("query")
    assert row["cost_basis"] == "header"
    assert row["bytes"] == pytest.approx(model["step_weight_bytes"], rel=0.03)


def test_predict_lists_what_fits_from_the_fastest_with_its_cost(ridgeline):
    (ridgeline.folder / "prices.csv").write_text("device_name,hourly\n*RTX 5090,0.72\n")
    asked = ("predict", "--model", "gpt-oss-20b", *DEEP, "--prices", "prices.csv", "--device")
    rows = ridgeline.rows(*asked, "all")
    rates = [row["tokens_per_sec"] for row in rows if row["fits_in_memory"] == "yes"]
    assert rates == [row["tokens_per_sec"] for row in rows[: len(rates)]] == sorted(rates)[::-1]
    by_name = {row["device_name"]: row for row in rows}
    small = by_name["NVIDIA GeForce RTX 3060"]
    assert (small["fits_in_memory"], small["latency_s"]) == ("no", None)
    assert small["max_context"] < 65536 < by_name["Tesla T4"]["max_context"]
    assert ridgeline.rows(*asked, "5090") == [priced := by_name["NVIDIA GeForce RTX 5090"]]
    assert priced["cost_per_million_tokens"] == pytest.approx(200 / priced["tokens_per_sec"])
    (narrow,) = ridgeline.rows(*asked, "5090", "--kv-type", "q8_0")
    assert narrow["memory_needed_bytes"] < priced["memory_needed_bytes"] - 7e8
    assert "--device all" in ridgeline.run("coordinator", *asked, "9999", status=2).stderr


def test_the_report_draws_depth_and_has_one_row_for_a_card(ridgeline, browser):
    drivers = {"Radeon 8060S Graphics (RADV GFX1151),Vulkan": 80, "Radeon 8060S Graphics,ROCm": 70}
    lines = [
        f"{device},{GPT_OSS},tg32,{depth},{rate - depth / 2000}"
        for device, rate in (drivers | {"NVIDIA GB10,CUDA": 83}).items()
        for depth in (0, 8192, 65536)
    ]
    bring(ridgeline, *lines)
    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri())
    assert browser.count("#depth .point") == 9 and not browser.count("#throughput:not([hidden])")
    assert browser.text("#matrix").count("8060S") == 1
    assert "of the datasheet's roof" in browser.text("#shares") and browser.errors() == []
