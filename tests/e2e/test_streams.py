"""Servers whose streams mislead. A first token takes 100 ms, and each further one 20 ms."""

import json

import pytest
from conftest import running_stand_in, stand_in

DELAYS = ("--first", 0.1, "--step", 0.02)
KEYS = {"new_tokens": 8, "batch_sizes": 1, "measure": {"warmup": 1, "runs": 5}}


def rows_of(ridgeline, faults, *flags, status=0, **keys):
    """By fault and phase."""
    declared = {f: running_stand_in(ridgeline, *DELAYS, "--fault", f, *flags) for f in faults}
    rows = ridgeline.submit_with(declared, status, models="their/model", **KEYS | keys)
    return {(row["engine"], row["phase"]): row for row in rows}


def test_blank_tokens_and_late_endings_change_no_figure(ridgeline):
    faults = ["empty-first", "blank-start", "blank-all", "late-usage", "late-close", "never-close"]
    faults.append("heartbeats")
    rows = rows_of(ridgeline, faults, phases=["serve", "decode"])
    for fault in faults:
        served = rows[fault, "serve"]
        assert served["ttft_s"] == pytest.approx(0.1, rel=0.15), fault
        assert served["tpot_s"] == pytest.approx(0.02, rel=0.1), fault
        assert rows[fault, "decode"]["latency_s"] == pytest.approx(0.02, rel=0.1), fault
    for fault in ("late-close", "never-close"):
        assert rows[fault, "serve"]["tokens_per_sec"] == pytest.approx(8 / 0.24, rel=0.15)


def test_a_stream_in_bursts_gives_no_time_of_a_token(ridgeline):
    faults = ["clumped", "joined", "joined-first", "buffered"]
    rows = rows_of(ridgeline, faults, phases=["serve", "decode"])
    for fault in faults:
        served = rows[fault, "serve"]
        assert [served[key] for key in ("status", "ttft_s", "tpot_s")] == ["ok", None, None]
        assert "buffered" in served["flags"] and served["latency_s"] == pytest.approx(0.24, rel=0.1)
        assert rows[fault, "decode"]["status"] == "skipped"
    kept = ridgeline.rows("query", "--phase", "serve", "--budget", "tpot=5ms")
    assert kept and "yes" not in {row["within_budget"] for row in kept}


def test_a_user_who_is_turned_away_is_counted_while_the_others_are_served(ridgeline):
    keys = {"phases": "serve", "batch_sizes": 3, "measure": {"runs": 24}}
    (row,) = rows_of(ridgeline, ["busy"], "--slots", 2, **keys).values()
    assert row["status"] == "ok" and 4 <= row["failed_requests"] <= 20
    assert row["tokens_per_sec"] == pytest.approx(2 * 8 / 0.24, rel=0.3)


def test_an_aborted_stream_is_no_success_whatever_its_usage_says(ridgeline):
    for row in rows_of(ridgeline, ["abort"], status=1, phases=["serve", "decode"]).values():
        assert row["status"] == "failed" and 'early, with "abort"' in row["error"]


def test_an_endless_stream_is_ended(ridgeline):
    rows = rows_of(ridgeline, ["endless"], status=1, phases=["serve", "decode"], timeout_seconds=20)
    for row in rows.values():
        assert row["status"] == "failed" and "far past the tokens" in row["error"]


def test_a_server_that_dies_under_load_has_no_figures(ridgeline):
    keys = {"phases": "serve", "new_tokens": 4, "batch_sizes": 4, "measure": {"runs": 40}}
    (row,) = ridgeline.submit_with({"a": stand_in("--fault", "die-later")}, status=1, **keys)
    assert (row["status"], row["tokens_per_sec"]) == ("failed", None)
    assert "status 3, after printing: RuntimeError: the kernel is on fire" in row["error"]
    (row,) = rows_of(ridgeline, ["die-later"], status=1, **keys).values()
    assert row["status"] == "failed" and "cannot be reached" in row["error"]


def test_a_queue_is_not_judged_as_a_batch(ridgeline):
    declared = {"narrow": stand_in("--slots", 1, "--step", 0.01), "wide": stand_in("--step", 0.01)}
    keys = KEYS | {"phases": ["generate", "serve"], "batch_sizes": 4}
    rows = {(r["engine"], r["phase"]): r for r in ridgeline.submit_with(declared, **keys)}
    assert "queued" in rows["narrow", "generate"]["flags"]
    assert rows["narrow", "generate"]["bound"] is None and rows["wide", "generate"]["bound"]
    assert rows["wide", "serve"]["flops"] == 4 * rows["narrow", "serve"]["flops"]
    assert {row["kv_type"] for row in rows.values()} == {None}


def test_no_two_requests_share_a_prompt(ridgeline):
    log = ridgeline.folder / "requests"
    rows_of(ridgeline, ["none"], "--requests", log, phases=["prefill", "decode", "serve"])
    bodies = [json.loads(json.loads(line)["body"] or "{}") for line in log.read_text().splitlines()]
    starts = [tuple(body["prompt"][:3]) for body in bodies if "max_tokens" in body]
    assert len(set(starts)) == len(starts) > 15


def test_a_local_servers_own_load_is_no_contention(ridgeline):
    (row,) = rows_of(ridgeline, ["spin"], phases="decode").values()
    ((other_load,),) = ridgeline.sql("SELECT value FROM conditions WHERE name = 'other_load_cores'")
    assert row["status"] == "ok" and other_load < 0.5
