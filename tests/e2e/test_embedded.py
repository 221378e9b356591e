"""`coordinator submit` and the commands that read, with no server."""

import csv
import io
import os
import shutil
import signal
import sqlite3
from contextlib import suppress
from statistics import median

import pytest
from conftest import DATA, ENDLESS, TINY, wait_until


def test_measures_every_phase_on_both_kernels(ridgeline):
    phases = ["forward", "prefill", "decode", "generate"]
    rows = ridgeline.submit(phases=phases, kernels=["tuned", "plain"], batch_sizes=3, new_tokens=4)
    assert len({(row["phase"], row["kernels"]) for row in rows}) == len(rows) == 8

    database = sqlite3.connect(ridgeline.database)
    tokens = {"forward": 48, "prefill": 48, "decode": 3, "generate": 12}
    for row in rows:
        assert (row["status"], row["error"], row["samples"]) == ("ok", None, 6)
        assert row["new_tokens"] == (4 if row["phase"] in ("decode", "generate") else None)
        assert row["tokens_per_sec"] == pytest.approx(tokens[row["phase"]] / row["latency_s"])
        assert row["latency_low_s"] <= row["latency_s"] <= row["latency_high_s"]
        assert row["latency_p99_s"] is None
        raw = database.execute(
            "SELECT latency_s FROM samples WHERE result_id = ?", [row["result_id"]]
        )
        assert median(latency for (latency,) in raw) == pytest.approx(row["latency_s"])

    database.row_factory = sqlite3.Row
    stored = [dict(row) for row in database.execute("SELECT * FROM results ORDER BY result_id")]
    assert stored == sorted(rows, key=lambda row: row["result_id"])
    assert ridgeline.processes() == []


def test_query_filters_and_formats(ridgeline):
    name = "=1+1 <b>\x1b[31m'; --"
    table = ridgeline.run("coordinator", "submit", ridgeline.sweep(name=name)).stdout
    assert "tokens/s" in table and "\x1b" not in table
    assert max(map(len, table.splitlines())) <= 100
    ridgeline.submit(name="second", batch_sizes=[2, 4])

    def batches(*filters):
        return [row["batch_size"] for row in ridgeline.rows("query", *filters)]

    assert batches() == [1, 2, 2, 4]
    assert batches("--batch-size", "1,4", "--precision", "Float32") == [1, 4]
    assert batches("--sweep", "second", "--model", "t*", "--since", "1h") == [2, 4]
    assert batches("--sweep-name", name) == [1, 2]
    assert batches("--until", "2020-01-01") == batches("--label", "rack=a") == []
    assert len(ridgeline.rows("query", "--raw-samples", "--sweep", 1)) == 12
    samples = ridgeline.rows("query", "--raw-samples", "--columns", "sample_latency_s,batch_size")
    assert list(samples[0]) == ["sample_latency_s", "batch_size"] and len(samples) == 24

    as_csv = ridgeline.run("coordinator", "query", "--format", "csv").stdout
    first = next(csv.DictReader(io.StringIO(as_csv)))
    assert list(first) == list(ridgeline.rows("query")[0])
    assert first["sweep_name"].startswith("'=1+1") and first["error"] == ""
    narrow = ("query", "--columns", "model,batch_size", "--format", "markdown")
    assert ridgeline.run("coordinator", *narrow).stdout.splitlines()[2] == "| tiny | 1 |"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["sumbit"], "did you mean 'submit'?"),
        (["submit", "nowhere.yaml"], "cannot read nowhere.yaml"),
        (["submit", "sweep.yaml", "--detach"], "needs a coordinator that keeps running"),
        (["query", "--batch-size", "four"], "'four' is not one"),
        (["query", "--since", "soon"], "is not a time"),
        (["query", "--columns", "latency"], "did you mean 'latency_s'?"),
        (["query", "--format", "xml"], "markdown"),
        (["status", "7"], "there is no sweep '7'"),
        (["serve", "--listen", "7411"], "is not an address"),
        (["submit", "sweep.yaml", "--deadline", "8"], "with its unit"),
        (["token", "create", "--role", "admin"], "the choices are"),
    ],
)
def test_bad_usage_exits_2_and_stores_nothing(ridgeline, arguments, words):
    ridgeline.sweep()
    assert words in ridgeline.run("coordinator", *arguments, status=2).stderr
    assert not ridgeline.database.exists()


def test_dry_run_lists_cases_and_runs_nothing(ridgeline):
    assert [c["batch_size"] for c in ridgeline.rows("submit", ridgeline.sweep(), "--dry-run")] == [
        1,
        2,
    ]
    assert not ridgeline.database.exists()


def test_a_failed_case_never_ends_the_sweep(ridgeline):
    for name in ("whole", "cut"):
        shutil.copytree(DATA / "tiny-gpt2", ridgeline.folder / name)
    os.truncate(ridgeline.folder / "cut" / "model.safetensors", 100_000)
    models = ["gpt2-medium", "./cut", "./absent", "./whole"]
    rows = ridgeline.submit(models=models, sequence_lengths=[16, 200], batch_sizes=1, status=1)
    errors = {(row["model"], row["sequence_length"]): row["error"] for row in rows}
    assert "HF_HUB_OFFLINE" in errors["gpt2-medium", 16]
    assert "weights: random" in errors["gpt2-medium", 16]
    assert "is truncated" in errors["./cut", 16]
    assert "no folder ./absent" in errors["./absent", 16]
    assert "160-token context" in errors["./whole", 200]
    assert [(row["model"], row["status"]) for row in rows if row["latency_s"]] == [
        ("./whole", "ok")
    ]


def test_points_to_explain_only_if_something_was_measured(ridgeline):
    submit = ("coordinator", "submit")
    assert "explain" not in ridgeline.run(*submit, ridgeline.sweep(models="./no"), status=1).stderr
    assert "explain" in ridgeline.run(*submit, ridgeline.sweep()).stderr


def test_skips_what_the_device_cannot_do(ridgeline):
    rows = ridgeline.submit(precisions=["fp32", "tf32"], threads=[1, 4096], batch_sizes=1)
    outcomes = {(row["precision"], row["threads"]): row["status"] for row in rows}
    assert outcomes.pop(("fp32", 1)) == "ok"
    assert list(outcomes.values()) == ["skipped"] * 3
    assert ridgeline.submit(precisions="tf32", status=1)[0]["error"].count("tf32") == 1


def test_digest_tells_unlike_models_of_one_name_apart(ridgeline):
    digests = [
        ridgeline.submit(models=[TINY | {"layers": layers}], batch_sizes=1)[0]["model_digest"]
        for layers in (1, 2, 1)
    ]
    assert digests[0] == digests[2] != digests[1]


def test_times_out_one_case_and_runs_the_rest(ridgeline):
    heavy = TINY | {"width": 512, "layers": 12, "context": 8192}
    rows = ridgeline.submit(
        models=[heavy],
        sequence_lengths=[8192, 1],
        batch_sizes=1,
        measure={"warmup": 30, "runs": 1},
        timeout_seconds=4,
        status=1,
    )
    assert [(row["sequence_length"], row["status"]) for row in rows] == [
        (1, "ok"),
        (8192, "timeout"),
    ]


def start_endless_sweep(ridgeline):
    """Returns once a first case has ended and the runner is at work on the second."""
    models = ["./absent", TINY | {"width": 256}]
    sweep = ridgeline.sweep(models=models, sequence_lengths=512, batch_sizes=1, measure=ENDLESS)
    submit = ridgeline.start("coordinator", "submit", sweep, "--format", "json")
    wait_until(lambda: ridgeline.database.exists() and ridgeline.rows("query"))
    wait_until(lambda: ridgeline.processes("runner-torch"))
    return submit


def statuses(ridgeline):
    return [row["status"] for row in ridgeline.rows("query", "--sweep", 1)]


def test_ctrl_c_keeps_finished_cases_and_leaves_no_process(ridgeline):
    submit = start_endless_sweep(ridgeline)
    submit.send_signal(signal.SIGINT)
    assert submit.wait(30) == 130
    assert ridgeline.processes() == []
    assert statuses(ridgeline) == ["failed", "cancelled"]


def test_a_killed_submit_leaves_no_process_and_no_running_sweep(ridgeline):
    start_endless_sweep(ridgeline).kill()
    wait_until(lambda: not ridgeline.processes())
    ridgeline.submit()
    assert statuses(ridgeline) == ["failed", "cancelled"]


def test_another_command_can_cancel_but_not_schedule(ridgeline):
    submit = start_endless_sweep(ridgeline)
    second = ridgeline.run("coordinator", "submit", ridgeline.sweep(), status=1)
    assert "another coordinator" in second.stderr
    assert ridgeline.rows("cancel", 1)[0]["cancelled"] == 1
    assert submit.wait(30) == 1


def test_a_killed_agent_ends_in_a_row_that_says_so(ridgeline):
    submit = start_endless_sweep(ridgeline)
    os.kill(ridgeline.processes("agent")[0], signal.SIGKILL)
    assert submit.wait(30) == 1
    (row,) = ridgeline.rows("query", "--model", "tiny")
    assert row["status"] == "cancelled" and "was killed by SIGKILL" in row["error"]


def test_a_runner_that_keeps_dying_ends_in_a_row_that_says_so(ridgeline):
    submit = start_endless_sweep(ridgeline)

    def has_given_up():
        for runner in ridgeline.processes("runner-torch"):
            with suppress(ProcessLookupError):
                os.kill(runner, signal.SIGKILL)
        return submit.poll() is not None

    wait_until(has_given_up)
    assert submit.returncode == 1
    (row,) = ridgeline.rows("query", "--model", "tiny")
    assert row["status"] == "failed" and "was killed by SIGKILL" in row["error"]
