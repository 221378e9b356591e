"""Other tools' files, as people really have them: no row is lost, merged or misread."""

from functools import partial

import pytest
from conftest import DATA

FILES = DATA / "imports"
# What the first release had imported when it wrote first-release.export.
FIRST = [
    *("same-rate-a.md", "same-rate-b.md", "fork-settings.md", "load-mode.md"),
    *("two-quantizations.jsonl", "back-end-with-version.jsonl"),
    *("optimum-int4.json", "optimum-int8.json", "windows-path.jsonl"),
    *("two-gpus.md", "optimum-two-gpus.json"),
]
# And the second, with --model example/tern-8b, when it wrote second-release.export.
SECOND = [
    *("benchy-one-user.md", "guidellm-cut-requests.json", "guidellm-overloaded.json"),
    *("sglang-set-rate.jsonl", "vllm-mean-lengths.json", "vllm-metadata.json"),
    *("vllm-overloaded.json", "one-radeon.md"),
]
CARDS = "Example Card 10, Example Card 10"


def bring(ridgeline, *names, options=()):
    rows = ridgeline.rows("import", *(FILES / name for name in names), *options)
    return [sum(row[count] for row in rows) for count in ("added", "replaced", "known")]


def contents_of(ridgeline, *options):
    local = ("result_id", "sweep_id")
    rows = ridgeline.rows("query", *options)
    return sorted(str({k: v for k, v in row.items() if k not in local}) for row in rows)


@pytest.mark.parametrize(
    ("names", "columns", "expected"),
    [
        (
            "same-rate-a.md same-rate-b.md",
            "kernels",
            [(900, None), (40.25, None), (1200, "flash_attn=1"), (40.25, "flash_attn=1")],
        ),
        (
            "fork-settings.md",
            "kernels",
            [
                (100, "amb=512"),
                (120, "amb=512 mla=3"),
                (90, "amb=64"),
                (180, "amb=512 rtr=1"),
                (110, "amb=512 fmoe=1"),
            ],
        ),
        ("load-mode.md", "kernels", [(500, "load_mode=none"), (350, "load_mode=mmap")]),
        ("two-quantizations.jsonl", "quantization", [(50, "Q4_K - Medium"), (40, "UD-Q4_K_XL")]),
        ("back-end-with-version.jsonl", "backend", [(80, "vulkan"), (40, "rocm")]),
        ("optimum-int4.json optimum-int8.json", "precision", [(40, "int4"), (20, "int8")]),
        (
            "two-gpus.md",
            "flags,engine_version,device_name",
            [(75, "mean-only,several-gpus", "llama.cpp 4000 (1a2b3c4)", CARDS)],
        ),
        (
            "fork-decode-after-prompt.md",
            "phase,sequence_length,new_tokens",
            [(100, "prefill", 512, None), (12.5, "decode", 512, 64)],
        ),
        ("other-table-after.md", "phase,sequence_length", [(100, "prefill", 512)]),
        ("llama-bench.sql", "phase,new_tokens", [(50, "decode", 100)]),
        ("guidellm-cut-requests.json", "batch_size,flags", [(500, 10, None)]),
        (
            "vllm-metadata.json",
            "kernels",
            [(640, "gpu=Card A server=alpha"), (320, "gpu=Card B server=beta")],
        ),
        (
            "benchy-one-user.md",
            "source,phase,sequence_length,cached_tokens,kernels",
            [
                (5000, "llama-benchy", "prefill", 1000, None, None),
                (40, "llama-benchy", "decode", 1000, None, None),
                (4000, "llama-benchy", "prefill", 8000, None, None),
                (36, "llama-benchy", "decode", 8000, None, None),
            ],
        ),
        (
            "sglang-set-rate.jsonl",
            "model,latency_s,kernels",
            [
                (256, "example/tern-8b", 2, "tag=plain"),
                (256, "example/tern-8b", 0.876, "tag=draft"),
            ],
        ),
        ("sglang-default-rate.jsonl", "batch_size,request_rate,latency_s", [(256, 8, None, 2)]),
    ],
)
def test_each_row_is_a_case_of_its_own(ridgeline, names, columns, expected):
    assert bring(ridgeline, *names.split()) == [len(expected), 0, 0]
    assert bring(ridgeline, *names.split()) == [0, 0, len(expected)]
    rows = ridgeline.rows(
        "query", "--latest", "--sort", "result_id", "--columns", f"tokens_per_sec,{columns}"
    )
    assert [tuple(row.values()) for row in rows] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("benchy.json", {(5000, 1000, 1, None, None), (40, 1000, 1, 50, None)}),
        ("benchy-several-users.md", {(4800, 1000, 4, None, None), (120, 1000, 4, 50, None)}),
        ("sweep-bench.jsonl", {(400, 256, 1, None, 256), (25, 256, 1, 64, None)}),
        (
            "sweep-bench.md",
            {(400, 256, 1, None, 256), (25, 256, 1, 64, None)}
            | {(512, 256, 1, None, None), (32, 0, 1, 64, None)},
        ),
        ("ollama-verbose.txt", {(200, 40, 1, None, None), (20, 40, 1, 100, None)}),
        ("aiperf.csv", {(760, 400, None, 200, None)}),
    ],
)
def test_tools_for_servers_keep_their_own_figures(ridgeline, name, expected):
    bring(ridgeline, name, options=["--model", "m"])
    columns = "tokens_per_sec,sequence_length,batch_size,new_tokens,cached_tokens"
    rows = ridgeline.rows("query", "--columns", columns)
    assert {tuple(row.values()) for row in rows} == expected
    if name == "aiperf.csv":
        times = ridgeline.rows("query", "--columns", "latency_s,ttft_s,ttft_p99_s,tpot_s")
        assert list(times[0].values()) == [2.09, 0.1, 0.24, 0.01]
    for command in (["explain"], ["query", "--rank"], ["report", "--output", "report.html"]):
        ridgeline.run("coordinator", *command)


def test_a_model_has_one_name_on_any_system(ridgeline):
    bring(ridgeline, "windows-path.jsonl")
    assert [row["model"] for row in ridgeline.rows("query")] == ["otter-3b"] * 2


def test_optimum_benchmark_gives_gpus_memory_and_energy(ridgeline):
    bring(ridgeline, "optimum-two-gpus.json")
    (row,) = ridgeline.rows("query")
    assert (row["tokens_per_sec"], row["device_name"]) == (12.5, CARDS)
    assert "several-gpus" in row["flags"]
    assert (row["peak_memory_bytes"], row["joules_per_token"]) == (2e9, pytest.approx(3.6))
    refused = ridgeline.run("coordinator", "import", FILES / "optimum-energy-only.json", status=2)
    assert "measured no latency" in refused.stderr


def test_what_the_first_release_misread_is_corrected_in_place(ridgeline):
    contents = partial(contents_of, ridgeline)

    def places():
        return ridgeline.rows(
            "query", "--sort", "result_id", "--columns", "result_id,sweep_id,tokens_per_sec"
        )

    assert bring(ridgeline, "first-release.export") == [20, 0, 0]
    before, sweeps = places(), len(ridgeline.rows("status"))
    added, replaced, known = bring(ridgeline, *FIRST)
    assert (added, replaced + known) == (1, 20)
    assert places()[:20] == before
    assert len(ridgeline.rows("status")) == sweeps

    bring(ridgeline, *FIRST, options=["--db", "fresh.db"])
    assert contents() == contents("--db", "fresh.db")
    assert bring(ridgeline, *FIRST, "first-release.export") == [0, 0, 41]
    assert contents() == contents("--db", "fresh.db")


def test_what_the_second_release_misread_is_corrected_and_stays_so(ridgeline):
    model = ["--model", "example/tern-8b"]
    assert bring(ridgeline, "second-release.export") == [31, 0, 0]
    assert bring(ridgeline, *SECOND, options=model) == [0, 18, 13]
    assert len(ridgeline.rows("status")) == len(SECOND)
    assert bring(ridgeline, *SECOND, "second-release.export", options=model) == [0, 0, 62]
    bring(ridgeline, *SECOND, options=[*model, "--db", "fresh.db"])
    assert contents_of(ridgeline) == contents_of(ridgeline, "--db", "fresh.db")


def test_a_comparison_with_a_mean_shows_the_times_that_it_divides(ridgeline):
    (own,) = ridgeline.submit(models="distilgpt2", weights="random", batch_sizes=1)
    (ridgeline.folder / "old.csv").write_text("sequence_length,batch_size,latency_s\n16,1,0.25\n")
    ridgeline.rows("import", "old.csv", "--model", "distilgpt2")
    sides = ("compare", "source=ridgeline", "source=study-csv")
    (pair,) = ridgeline.rows(*sides)
    assert (pair["a_latency_s"], pair["b_latency_s"]) == (own["latency_mean_s"], 0.25)
    assert pair["ratio"] == pytest.approx(0.25 / own["latency_mean_s"])
    assert "→ unknown" not in ridgeline.run("coordinator", *sides).stdout


def test_questions_that_imported_rows_cannot_answer_say_so(ridgeline):
    bring(ridgeline, "windows-path.jsonl")
    predict = ("coordinator", "predict", "--sequence-length", 8, "--model")
    assert "layers and widths" in ridgeline.run(*predict, "otter-3b", status=2).stderr
    nan = ridgeline.run(*predict, "gpt2", "--gflops", "nan", "--bandwidth", 1, status=2)
    assert "nan is not a number" in nan.stderr
    ranking = ridgeline.run("coordinator", "query", "--rank", "--sort", "joules_per_token")
    assert "no row has joules_per_token" in ranking.stdout + ranking.stderr


def test_a_huge_name_is_shortened_in_tables_alone(ridgeline):
    name = "x" * 100_000
    (ridgeline.folder / "old.csv").write_text("sequence_length,batch_size,latency_s\n16,1,0.25\n")
    ridgeline.rows("import", "old.csv", "--model", "gpt2", "--device-name", name)
    assert ridgeline.rows("query")[0]["device_name"] == name
    for command in ["query", "query --rank", "query --pivot", "explain", "compare 1 1"]:
        text = ridgeline.run("coordinator", *command.split()).stdout
        assert max(map(len, text.splitlines())) < 1000, command


def test_tables_of_several_kinds_become_a_sweep_each(ridgeline):
    file = DATA / "imports/other-table-after.md"
    assert "give one with --model" in ridgeline.run("coordinator", "import", file).stderr
    ridgeline.run("coordinator", "import", file, "--model", "otter 3B")
    rows = ridgeline.rows("query")
    assert [(row["sweep_name"], row["phase"], row["batch_size"]) for row in rows] == [
        ("other-table-after", "prefill", 1),
        ("other-table-after-llama-batched-bench", "decode", 2),
        ("other-table-after-llama-batched-bench", "prefill", 2),
    ]


def test_the_csv_of_a_query_comes_back_with_its_figures(ridgeline):
    own = ridgeline.submit(phases=["decode", "forward"], new_tokens=2)
    file = ridgeline.folder / "rows.csv"
    file.write_text(ridgeline.run("coordinator", "query", "--format", "csv").stdout)
    ridgeline.run("coordinator", "import", file)
    columns = ["engine", "device_name", "phase", "latency_s", "latency_low_s", "tokens_per_sec"]
    back = ridgeline.rows("query", "--source", "table", "--columns", ",".join(columns))
    assert back == [{column: row[column] for column in columns} for row in own]
    for command in (["explain"], ["compare", "1", "2"], ["report", "--output", "report.html"]):
        ridgeline.run("coordinator", *command)
