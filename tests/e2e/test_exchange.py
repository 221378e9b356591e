"""Results out of one database and into another, and questions about them."""

import csv
import io
import re

import pytest

STUDY = "sequence_length,batch_size,latency_s,tokens_per_sec\n16,1,0.25,64\n16,2,0.3125,102.4\n"
DETAILS = ["samples", "conditions", "operators", "traces"]


def test_export_and_import_lose_nothing_and_mix_up_nothing(ridgeline):
    (ridgeline.folder / "study.csv").write_text(STUDY)
    ridgeline.submit(name="gone", batch_sizes=1, precisions="tf32", status=1)
    ridgeline.submit(name="nightly", profile=True, precisions=["fp32", "tf32"])
    ridgeline.run("coordinator", "delete", "gone", "--yes")
    ridgeline.rows("import", "study.csv", "--model", "gpt2")
    ridgeline.run("coordinator", "export", "--output", "all")

    def added(*arguments):
        return [(row["added"], row["known"]) for row in ridgeline.rows("import", *arguments)]

    assert added("all", "all", "--db", "copy.db") == [(6, 0), (0, 6)]
    assert added("all") == [(0, 6)], "its own results"
    for table in ["results", *DETAILS]:
        select = (
            f"SELECT * FROM {table} ORDER BY 1, 2, 3"
            if table != "traces"
            else "SELECT * FROM traces"
        )
        assert ridgeline.sql(select, ridgeline.folder / "copy.db") == ridgeline.sql(select) != []
    assert ridgeline.rows("explain", "--db", "copy.db") == ridgeline.rows("explain")

    theirs = ridgeline.rows("query", "--columns", "sweep_name,batch_size,status,latency_s")
    ridgeline.rows("submit", ridgeline.sweep(name="nightly", batch_sizes=5), "--db", "used.db")
    server = ridgeline.serve("127.0.0.1:0", "--db", "used.db")
    assert added("all", "study.csv", "--model", "gpt2") == [(6, 0), (0, 2)]
    assert [
        (row["sweep_name"], row["state"], row["total"]) for row in ridgeline.rows("status")
    ] == [("nightly", "finished", 1), ("nightly", "imported", 4), ("study", "imported", 2)]
    assert [row["batch_size"] for row in ridgeline.rows("query", "--sweep", "nightly")] == [5]
    assert ridgeline.rows("query", "--sweep", "2,3", "--columns", ",".join(theirs[0])) == theirs
    assert "was imported" in ridgeline.run("coordinator", "resume", 2, status=1).stderr
    server.kill()

    whole = (ridgeline.folder / "all").read_bytes()
    for broken in (
        whole[:-20],
        whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:],
        whole[: len(whole) // 2],
    ):
        (ridgeline.folder / "broken").write_bytes(broken)
        assert (
            "Nothing of it was stored"
            in ridgeline.run("coordinator", "import", "broken", "--db", "new.db", status=2).stderr
        )
    assert ridgeline.rows("status", "--db", "new.db") == []


def test_a_resumed_case_replaces_its_imported_row(ridgeline):
    ridgeline.rows("submit", ridgeline.sweep(), "--deadline", "1ms", status=1)
    ridgeline.run("coordinator", "backup", "earlier.db")
    for outcome in [(2, 0), (0, 2)]:
        ridgeline.run("coordinator", "export", "--output", "all")
        (row,) = ridgeline.rows("import", "all", "--db", "copy.db")
        assert (row["added"], row["replaced"]) == outcome
        ridgeline.rows("resume", 1)
    assert [row["status"] for row in ridgeline.rows("query", "--db", "copy.db")] == ["ok", "ok"]
    assert (
        "lacks"
        in ridgeline.run("coordinator", "import", "all", "--db", "earlier.db", status=1).stderr
    )


def test_questions_take_one_command_each(ridgeline):
    ridgeline.submit(batch_sizes=[1, 2, 4])
    rows = ridgeline.submit(batch_sizes=[1, 4])
    latest = ridgeline.rows("query", "--latest", "--sort", "batch_size:desc", "--limit", 2)
    assert [(row["sweep_id"], row["batch_size"]) for row in latest] == [(2, 4), (1, 2)]
    first = min(row["measured_at"] for row in rows)
    assert ridgeline.rows("query", "--since", first) == rows
    assert len(ridgeline.rows("query", "--until", first)) == 3
    assert [row["shared_cases"] for row in ridgeline.rows("query", "--group-by", "sweep_id")] == [
        2,
        2,
    ]
    assert [(row["rank"], row["shared_cases"]) for row in ridgeline.rows("query", "--rank")] == [
        (1, 3)
    ]
    assert ridgeline.rows("query", "--pivot")[0][rows[0]["device_id"]] == rows[0]["tokens_per_sec"]
    assert ridgeline.rows("query", "--budget", "10s")[0]["batch_size"] == 4
    assert ridgeline.rows("query", "--budget", "p99=10s")[0]["within_budget"] == "unknown"
    assert (
        "cannot go with"
        in ridgeline.run("coordinator", "query", "--rank", "--pivot", status=2).stderr
    )

    case = ("predict", "--model", "gpt2-xl", "--sequence-length", 1024)
    (row,) = ridgeline.rows(*case, "--batch-size", 100_000, "--from-model", "tiny")
    assert (row["basis"], row["evidence_cases"], row["fits_in_memory"]) == ("measured", 3, "no")
    assert row["latency_low_s"] < row["latency_s"] < row["latency_high_s"]
    assert "bf16" in ridgeline.rows(*case, "--precision", "bf16", status=1)[0]["note"]
    described = ("--gflops", 1000, "--bandwidth", 1e6, "--launch-us", 0.001, "--memory-gb", 8)
    (row,) = ridgeline.rows(
        "predict", "--model", "gpt2", "--sequence-length", 256, "--batch-size", 8, *described
    )
    assert (row["basis"], row["fits_in_memory"]) == ("estimate", "yes")
    assert row["floor_s"] == pytest.approx(0.5157, rel=1e-3)
    assert len(ridgeline.rows("query")) == 5


def test_a_later_failure_does_not_hide_the_latest_good_result(ridgeline):
    ridgeline.submit()
    ridgeline.rows("submit", ridgeline.sweep(), "--deadline", "1ms", status=1)
    ridgeline.submit(batch_sizes=2)
    groups = ridgeline.rows("query", "--group-by", "sweep_id", "--latest")
    assert [(row["sweep_id"], row["results"]) for row in groups] == [(1, 1), (3, 1)]


def test_a_prediction_rests_on_one_release(ridgeline):
    ridgeline.submit(batch_sizes=[1, 2])
    case = ("predict", "--model", "tiny", "--sequence-length", 32)
    assert ridgeline.rows(*case)[0]["evidence_cases"] == 2
    for table in ["places", "result_rows"]:
        ridgeline.sql(f"UPDATE {table} SET ridgeline_version = '0.0.1'")
    ridgeline.submit(batch_sizes=8)
    assert ridgeline.rows(*case)[0]["evidence_cases"] == 1


def test_a_comparison_keeps_imported_devices_apart(ridgeline):
    for device, latency in [("old", 0.5), ("new", 2)]:
        for model, seconds in [("gpt2", 0.25), ("gpt2-medium", latency)]:
            table = f"{STUDY.splitlines()[0]}\n16,1,{seconds},{16 / seconds}\n"
            (ridgeline.folder / "study.csv").write_text(table)
            ridgeline.rows("import", "study.csv", "--model", model, "--device-name", device)
    text = ridgeline.run("coordinator", "compare", "model=gpt2", "model=gpt2-medium").stdout
    means = re.findall(r"(old|new)\b[^\n]*: B takes (\S+)×", text)
    assert sorted(means) == [("new", "8.00"), ("old", "2.00")], text


def test_sql_only_reads_results(ridgeline):
    (ridgeline.folder / "study.csv").write_text(STUDY)
    ridgeline.rows("import", "study.csv", "--model", "gpt2")
    ridgeline.token("read")
    fine = (
        "WITH b AS MATERIALIZED (SELECT value FROM results, json_each('[1]')) "
        "SELECT count(*) AS n FROM b; -- two"
    )
    assert ridgeline.rows("query", "--sql", fine) == [{"n": 2}]
    for sql in [
        "SELECT hash FROM tokens",
        "SELECT count(*) FROM main.TOKENS",
        "SELECT 1 FROM results WHERE (SELECT hash FROM tokens) > 'a'",
        "SELECT token FROM attempts",
        "SELECT count(*) FROM dbstat",
        "SELECT * FROM pragma_database_list",
        "DELETE FROM samples",
        "SELECT 1; DROP VIEW results",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "PRAGMA query_only=OFF",
        "SELECT load_extension('other')",
    ]:
        assert ridgeline.run("coordinator", "query", "--sql", sql, status=2).stdout == "", sql
    assert not (ridgeline.folder / "other.db").exists()
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    assert (
        "took over 50ms"
        in ridgeline.run(
            "coordinator", "query", "--sql", endless, "--timeout", "50ms", status=1
        ).stderr
    )
    assert (
        "database's file"
        in ridgeline.run("coordinator", "export", "--output", ridgeline.database, status=2).stderr
    )


def test_names_stay_text_in_tables_and_csv(ridgeline):
    for sweep, device in [("=1+1", "\x1b[2Jred"), ("\x1b]0;x\x07", "=1+1")]:
        (ridgeline.folder / f"{sweep}.csv").write_text(STUDY)
        assert (
            "\x1b"
            not in ridgeline.run(
                "coordinator", "import", f"{sweep}.csv", "--model", "gpt2", "--device-name", device
            ).stdout
        )
    queries = [
        [],
        ["--rank"],
        ["--pivot"],
        ["--budget", "1s"],
        ["--group-by", "sweep_name"],
        ["--sql", "SELECT * FROM results"],
    ]
    for command in [
        ["status"],
        ["explain"],
        ["compare", "1", "2", "--group-by", "device_name"],
        *(["query", *flags] for flags in queries),
    ]:
        shown = ridgeline.run("coordinator", *command)
        assert "\x1b" not in shown.stdout + shown.stderr
        text = ridgeline.run("coordinator", *command, "--format", "csv").stdout
        assert "\x1b" not in text
        assert not any(
            cell.startswith("=") for row in csv.reader(io.StringIO(text)) for cell in row
        )
