"""The serve phase against known delays, and the way from there to a purchase."""

import json
import re
import shlex

import pytest
from conftest import DATA, ROOT, stand_in

SERVE = {"phases": "serve", "new_tokens": 9, "batch_sizes": 4}
LLAMA = {"kind": "llama.cpp", "path": str(ROOT / ".env/build/bin")}


def served(ridgeline, declared, **keys):
    """By engine. With no precision, no time goes to ceilings."""
    for engine in declared.values():
        del engine["precision"]
    return {row["engine"]: row for row in ridgeline.submit_with(declared, **SERVE | keys)}


def test_known_delays_are_found_also_in_larger_chunks(ridgeline):
    delays = ("--first", 0.4, "--step", 0.05)
    declared = {"single": stand_in(*delays), "chunks": stand_in(*delays, "--chunk", 4)}
    for row in served(ridgeline, declared, measure={"runs": 12}).values():
        assert row["ttft_s"] == pytest.approx(0.4, rel=0.03)
        assert row["tpot_s"] == pytest.approx(0.05, rel=0.03)
        assert row["tokens_per_sec"] == pytest.approx(4 * 9 / 0.8, rel=0.03)
        assert (row["samples"], row["failed_requests"], row["ttft_p99_s"]) == (12, 0, None)


def test_a_stall_shows_between_chunks_and_a_cut_request_is_counted(ridgeline):
    delays = ("--first", 0.002, "--step", 0.02)
    declared = {
        "stall": stand_in(*delays, "--stall", 1),
        "cut": stand_in(*delays, "--fault", "cut"),
    }
    rows = served(ridgeline, declared, batch_sizes=20, new_tokens=5, measure={"runs": 100})
    assert rows["stall"]["itl_p99_s"] > 0.9 > 10 * rows["stall"]["tpot_s"]
    requests = ridgeline.rows("query", "--engine", "cut", "--raw-samples")
    failed = [request for request in requests if request["sample_error"]]
    assert (
        12
        <= len(failed)
        == rows["cut"]["failed_requests"]
        == len(requests) - rows["cut"]["samples"]
    )
    assert "requests failed" in ridgeline.run("coordinator", "query").stdout
    kept = {
        row["engine"]: row["within_budget"]
        for row in ridgeline.rows("query", "--budget", "ttft=9s")
    }
    assert kept == {"stall": "yes", "cut": "no"}

    ridgeline.run("coordinator", "export", "--output", "all.export")
    ridgeline.run("coordinator", "import", "all.export", "--db", "other.db")
    assert (
        ridgeline.rows("query", "--engine", "cut", "--raw-samples", "--db", "other.db") == requests
    )


def test_random_arrivals_wait_from_their_planned_time(ridgeline):
    declared = {"stall": stand_in("--first", 0.01, "--step", 0.001, "--stall", 1)}
    (row,) = served(ridgeline, declared, request_rates=50, measure={"max_seconds": 1}).values()
    assert row["samples"] == 200 and row["ttft_p99_s"] > 0.8 and "overloaded" not in row["flags"]
    assert row["requests_per_sec"] == pytest.approx(50, rel=0.25)
    ttfts = [request["sample_ttft_s"] for request in ridgeline.rows("query", "--raw-samples")]
    # Four slots would hold only four of those that arrived during it.
    assert sum(ttft > 0.25 for ttft in ttfts) > 20


def test_too_much_load_is_flagged_and_too_little_time_is_named(ridgeline):
    declared = {"slow": stand_in("--first", 0.16, "--step", 0.005)}
    keys = SERVE | {"batch_sizes": 2, "timeout_seconds": 12, "measure": {"max_seconds": 1}}
    closed = ridgeline.submit_with(declared, **keys)[0]
    assert closed["ttft_p99_s"] is None and closed["percentile_needs_s"] == pytest.approx(23, abs=4)
    flooded = ridgeline.submit_with(declared, request_rates=30, **keys)[0]
    assert "overloaded" in flooded["flags"] and flooded["requests_per_sec"] < 12
    assert [row["within_budget"] for row in ridgeline.rows("query", "--budget", "ttft=1m")] == [
        "yes",
        "no",
    ]


def test_other_phases_sample_for_a_percentile_too(ridgeline):
    rows = ridgeline.submit(
        kernels=["plain", "tuned"], threads=1, measure={"percentile": 99, "max_seconds": 0.01}
    )
    assert all(row["latency_p99_s"] for row in rows)


def test_the_manual_leads_to_a_purchase(ridgeline, browser):
    page = (ROOT / "docs/buying.md").read_text()
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        text = text.replace("/opt/llama.cpp/build/bin", LLAMA["path"])
        text = text.replace("HuggingFaceTB/SmolLM2-135M-Instruct", str(DATA / "tiny-gpt2"))
        text = text.replace("[256]", "[16]").replace("[64]", "[4]\nmeasure: {max_seconds: 0.2}")
        (ridgeline.folder / name).write_text(text.replace("*EPYC*", "*").replace("q8_0", "fp16"))
    output = {}
    for line in re.findall(r"^coordinator .*", page, re.MULTILINE):
        output[line] = ridgeline.run(*shlex.split(line, comments=True)).stdout
    assert len(output) == 6
    text = " ".join("".join(output.values()).split())
    for words in ("TTFT p99", "cost/M", "It is busiest with", "Its steps"):
        assert words in text
    assert "KV cache takes" not in text  # Millions of such users would fit.

    rows = ridgeline.rows("query", "--prices", "prices.csv")
    assert [row["batch_size"] for row in rows] == [5, 10, 20]
    for row in rows:
        assert row["samples"] >= 200 and row["logit_error"] < 0.05 and 0 < row["roof_fraction"] < 1
        assert row["cost_per_million_tokens"] == pytest.approx(
            0.09e6 / 3600 / row["tokens_per_sec"]
        )
    browser.open((ridgeline.folder / "report.html").as_uri())
    assert browser.count("#serving .point") == 3 and browser.count("#cost .point") == 1
    assert browser.errors() == []

    (skipped,) = ridgeline.submit(status=1, **SERVE)
    assert skipped["status"] == "skipped" and "no server" in skipped["error"]


CLEAN = (
    "device_name,hourly,purchase,years,kwh_price,watts\n"
    "Rented *,1.80,,,,\nOwn [A],,1753.2,2,0.25,400\nDark,,100,1,0.25,\n"
)
SAVED = (
    "Prices, March\r\n\r\nDevice name;Hourly;Purchase;Years;kWh price;Watts;Notes\r\n"
    "rented *;1,80 €;;;;;\r\n;;;;;;\r\nOwn [A];;1.753,20 €;2;0,25 €;400;used\r\n"
    "Dark;;100 €;1;0,25;;\r\n"
)


@pytest.mark.parametrize(
    "table", [CLEAN.encode(), SAVED.encode("utf-16"), SAVED.encode("utf-8-sig")]
)
def test_prices_as_a_spreadsheet_saves_them_rank_the_fleet(ridgeline, table):
    lines = [
        f"{name},m,decode,8,1,{rate}"
        for name, rate in (("Rented 1", 500), ("Own [A]", 100), ("Dark", 9), ("Other", 900))
    ]
    (ridgeline.folder / "rows.csv").write_text(
        "\n".join(["device_name,model,phase,sequence_length,batch_size,tokens_per_sec", *lines])
    )
    ridgeline.run("coordinator", "import", "rows.csv")
    (ridgeline.folder / "prices.csv").write_bytes(table)
    done = ridgeline.run(
        "coordinator", "query", "--rank", "--prices", "prices.csv", "--format", "json"
    )
    found = [
        (row["device_name"], row["cost_per_million_tokens"], row["price_note"])
        for row in json.loads(done.stdout)
    ]
    assert found == [
        ("Own [A]", pytest.approx(0.2 / 0.36), None),
        ("Rented 1", pytest.approx(1), None),
        ("Other", None, "no price"),
        ("Dark", None, "no watts"),
    ]
    assert "No price for: Other." in done.stderr


def test_hardware_is_predicted_for_any_model_and_marked_if_extrapolated(ridgeline):
    card = ("--gflops", 113_000, "--bandwidth", 960, "--phase", "decode", "--sequence-length", 1)

    def predicted(model, *flags):
        (row,) = ridgeline.rows("predict", "--model", model, *card, *flags)
        return row

    known = predicted("llama-2-7b", "--precision", "q4_0", "--new-tokens", 128)
    assert (
        known["extrapolated"] == "no"
        and known["latency_low_s"] < 1 / 184.68 < known["latency_high_s"]
    )
    config = {
        "model_type": "llama",
        "num_hidden_layers": 4,
        "hidden_size": 4096,
        "num_attention_heads": 32,
    }
    config |= {"intermediate_size": 8192, "vocab_size": 1000}
    (ridgeline.folder / "mine.json").write_text(json.dumps(config))
    shape = (
        "{name: m, family: llama, layers: 4, width: 4096, heads: 32, mlp_width: 8192, vocab: 1000}"
    )
    wide = predicted("mine.json", "--precision", "fp16")
    assert wide["extrapolated"] == "yes"
    assert wide["latency_s"] == pytest.approx(predicted(shape, "--precision", "fp16")["latency_s"])
    narrow = predicted("mine.json", "--precision", "fp16", "--weight-bits", 8)
    assert narrow["floor_s"] == pytest.approx(wide["floor_s"] / 2, rel=0.15)
