"""Rankings, budgets and prices: no candidate is hidden, and none passes by mistake."""

import pytest
from conftest import DATA, stand_in

FILES = DATA / "imports"
HEADINGS = "model,phase,sequence_length,batch_size,latency_s"


def bring_table(ridgeline, more_headings, *lines):
    rows = [f"m,decode,8,1,{line}" for line in lines]
    (ridgeline.folder / "rows.csv").write_text("\n".join([f"{HEADINGS},{more_headings}", *rows]))
    ridgeline.run("coordinator", "import", "rows.csv")


def values(ridgeline, columns, *options):
    return [tuple(row.values()) for row in ridgeline.rows("query", *options, "--columns", columns)]


@pytest.mark.parametrize(
    ("name", "budget", "rate", "overloaded"),
    [
        ("vllm-overloaded.json", "ttft_p99=2s", 0.25, [(4,)]),
        ("guidellm-overloaded.json", "ttft=1s", 2, [(8,)]),
        ("vllm-mean-lengths.json", "ttft_p99=500ms", 2, []),
    ],
)
def test_a_budget_finds_the_rate_that_was_served(ridgeline, name, budget, rate, overloaded):
    ridgeline.run("coordinator", "import", FILES / name)
    assert values(ridgeline, "within_budget,request_rate", "--budget", budget) == [("yes", rate)]
    assert values(ridgeline, "request_rate", "--flags", "overloaded") == overloaded


@pytest.mark.parametrize(
    ("prices", "hourly"), [("four-cards-prices.csv", 0.36), ("prices-three-decimals.csv", 1.212)]
)
def test_each_card_is_paid_for(ridgeline, prices, hourly):
    ridgeline.run("coordinator", "import", FILES / "four-cards.md")
    for question in ([], ["--rank"], ["--best"]):
        (row,) = ridgeline.rows("query", *question, "--prices", FILES / prices)
        assert row["cost_per_million_tokens"] == pytest.approx(4 * hourly / 0.036)


def test_one_gpu_through_three_drivers_is_one_piece_of_hardware(ridgeline):
    ridgeline.run("coordinator", "import", FILES / "one-radeon.md")
    best = ridgeline.rows("query", "--best")
    assert [row["device_name"] for row in best] == [
        "AMD Radeon Graphics (gfx1151)",
        "AMD Radeon Graphics (gfx1103)",
    ]
    assert len(ridgeline.rows("query", "--rank")) == 5
    ridgeline.run("coordinator", "report", "--output", "report.html")
    assert f"{best[0]['device']} is the fastest" in (ridgeline.folder / "report.html").read_text()


def test_machines_of_one_host_name_are_all_listed(ridgeline):
    for latency, name in ((0.1, "Fast"), (0.2, "Slow")):
        line = f"{latency},{name},box/cpu,box/cpu:cpu"
        bring_table(ridgeline, "device_name,hardware_id,device_id", line)
    for question in (["--rank"], ["--best"], ["--budget", "1s"], ["--latest"]):
        assert values(ridgeline, "device_name", *question) == [("Fast",), ("Slow",)], question
    (row,) = ridgeline.rows("query", "--pivot")
    assert (row["Fast (box/cpu:cpu)"], row["Slow (box/cpu:cpu)"]) == (10, 5)
    ridgeline.run("coordinator", "report", "--output", "report.html")
    assert "as fast as Slow" in (ridgeline.folder / "report.html").read_text()


def test_a_night_that_failed_takes_the_place_of_an_older_one(ridgeline):
    keys = {"phases": "serve", "new_tokens": 4, "batch_sizes": 2}
    for status, fault in ((0, []), (1, ["--fault", "short"])):
        engine = stand_in(*fault)
        del engine["precision"]
        ridgeline.submit_with({"box": engine}, status=status, **keys)
        kept = "no" if fault else "yes"
        assert values(ridgeline, "within_budget", "--budget", "ttft=20s") == [(kept,)]
    (ridgeline.folder / "prices.csv").write_text("device_name,hourly\n*,1\n")
    for question in ([], ["--rank"]):
        rows = ridgeline.rows("query", *question, "--prices", "prices.csv")
        assert {row["cost_per_million_tokens"] for row in rows} == {None}
        assert "failed since" in {row["price_note"] for row in rows}
    ridgeline.run("coordinator", "report", "--output", "report.html")
    assert "highest throughput" not in (ridgeline.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("key", "slow", "fast"),
    [
        ("engine", "tern", "heron"),
        ("kernels", "plain", "tuned"),
        ("threads", "17", "19"),
        ("kv_type", "fp16", "q8_0"),
        ("draft", "tern", "heron"),
        ("backend", "vulkan", "rocm"),
        ("quantization", "tern", "heron"),
    ],
)
def test_every_table_shows_a_key_that_varies_and_a_flag_in_full(ridgeline, key, slow, fast):
    flags = "maybe-partly-on-cpu speculative"
    lines = (f"0.5,card,{slow},{flags}", f"0.25,card,{fast},{flags}")
    bring_table(ridgeline, f"device_name,{key},flags", *lines)
    (ridgeline.folder / "prices.csv").write_text("device_name,hourly\ncard,1\n")
    for question in ("", "--sort latency_s", "--prices prices.csv", "--rank", "--budget 1s"):
        text = ridgeline.run("coordinator", "query", *question.split()).stdout
        assert all(word in text for word in (slow, fast, *flags.split())), text
    text = ridgeline.run("coordinator", "query", "--best").stdout
    assert fast in text and slow not in text and "speculative" in text


def test_rows_come_in_the_order_of_all_their_keys(ridgeline):
    lines = ["1,b,2:4,200", "1,b,2:4,100", "1,b,1:4,300", "1,a,2:4,300"]
    bring_table(ridgeline, "draft,sparsity,power_limit_w", *lines)
    rows = values(ridgeline, "draft,sparsity,power_limit_w")
    assert len(rows) == 4 and rows == sorted(rows)
