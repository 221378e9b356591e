"""One fault at a time, with real processes."""

import json
import os
import resource
import signal

from conftest import ENDLESS, TINY, wait_until

# Each case lasts some seconds, mostly asleep.
SLOW = {"warmup": 1, "runs": 6, "cooldown_seconds": 0.25}


def spooled(ridgeline):
    return list(ridgeline.folder.glob("state/ridgeline/agents/a/spool/*.result"))


def attempts(ridgeline):
    return [state for (state,) in ridgeline.sql("SELECT state FROM attempts ORDER BY rowid")]


def test_results_outlast_both_the_coordinator_and_the_agent(ridgeline):
    server = ridgeline.serve()
    agent = ridgeline.agent("a")
    submit = ridgeline.start(
        "coordinator", "submit", ridgeline.sweep(measure=SLOW), "--format", "json"
    )
    wait_until(lambda: "2 cases of tiny" in agent.log.read_text())
    server.kill()
    wait_until(lambda: len(spooled(ridgeline)) == 2)
    agent.kill()
    assert "does not answer" in ridgeline.run("coordinator", "status", status=1).stderr

    ridgeline.serve(ridgeline.env["RIDGELINE_SERVER"])
    ridgeline.agent("a")
    assert [row["status"] for row in json.loads(submit.communicate(timeout=60)[0])] == ["ok", "ok"]
    assert attempts(ridgeline) == ["finished", "finished"], "nothing ran twice"
    wait_until(lambda: not spooled(ridgeline))


def test_a_full_disk_loses_no_result(ridgeline):
    ridgeline.prefixes["coordinator"] = ["env", "--ignore-signal=XFSZ"]
    server = ridgeline.serve()
    agent = ridgeline.agent("a")
    ridgeline.rows("submit", ridgeline.sweep(measure=SLOW), "--detach")
    wait_until(lambda: "2 cases of tiny" in agent.log.read_text())
    _, hard = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (8192, hard))
    wait_until(lambda: "free space" in agent.log.read_text() and len(spooled(ridgeline)) == 2)
    assert "free space" in ridgeline.run("coordinator", "cancel", 1, status=1).stderr
    assert ridgeline.rows("status")[0]["running"] == 2

    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (hard, hard))
    wait_until(lambda: ridgeline.rows("status")[0]["ok"] == 2)
    assert attempts(ridgeline) == ["finished", "finished"]
    assert ridgeline.sql("PRAGMA integrity_check") == [("ok",)]


def test_sigterm_hands_the_lease_back_and_sigkill_takes_the_runner(ridgeline):
    ridgeline.serve()
    ridgeline.rows(
        "submit", ridgeline.sweep(models=[TINY | {"width": 512}], measure=ENDLESS), "--detach"
    )
    for stop, states in [(signal.SIGTERM, ["released"]), (signal.SIGKILL, ["released", "running"])]:
        agent = ridgeline.agent("a")
        wait_until(lambda: ridgeline.processes("runner-torch"))
        agent.send_signal(stop)
        agent.wait(30)
        wait_until(lambda: not ridgeline.processes("runner-torch"))
        assert attempts(ridgeline) == states


def test_a_hung_runner_ends_as_timeout_and_resume_runs_it_again(ridgeline):
    submit = ridgeline.start("coordinator", "submit", ridgeline.sweep(timeout_seconds=5))
    wait_until(
        lambda: (
            ridgeline.database.exists() and any(row["running"] for row in ridgeline.rows("status"))
        )
    )
    os.kill(wait_until(lambda: ridgeline.processes("runner-torch"))[0], signal.SIGSTOP)
    assert submit.wait(60) == 1
    assert "timeout" in {row["status"] for row in ridgeline.rows("query")}
    assert [row["status"] for row in ridgeline.rows("resume", "sweep")] == ["ok", "ok"]


def test_cases_for_an_agent_that_is_gone_end_at_the_deadline_or_after_the_wait(ridgeline):
    ridgeline.serve("127.0.0.1:0", "--absent-wait", "3s")
    agent = ridgeline.agent("a")
    sweep = ridgeline.sweep(models=[TINY | {"width": 512}], measure=ENDLESS)
    rows = ridgeline.rows("submit", sweep, "--deadline", "1s", status=1)
    assert [(row["status"], "deadline" in row["error"]) for row in rows] == [
        ("cancelled", True)
    ] * 2
    agent.terminate()
    agent.wait(30)
    rows = ridgeline.rows("resume", 1, status=1)
    assert [(row["status"], "away for 3 s" in row["error"]) for row in rows] == [
        ("failed", True)
    ] * 2


def test_ctrl_c_keeps_the_shapes_that_a_paired_sweep_has_finished(ridgeline):
    keys = {"kernels": ["tuned", "plain"], "sequence_lengths": [8, 16, 24, 32], "threads": 1}
    sweep = ridgeline.sweep(measure={"max_seconds": 0.5, "target_error": "0.01%"}, **keys)
    submit = ridgeline.start("coordinator", "submit", sweep)
    wait_until(lambda: "%" in submit.log.read_text())
    wait_until(lambda: ridgeline.sql("SELECT count(*) >= 6 FROM results") == [(1,)])
    submit.send_signal(signal.SIGINT)
    assert submit.wait(30) == 130
    counts = dict(ridgeline.sql("SELECT status, count(*) FROM results GROUP BY 1"))
    assert counts["ok"] >= 6 and counts["cancelled"] >= 2


def test_a_runner_of_another_protocol_is_refused(ridgeline):
    folder = ridgeline.folder / "old"
    folder.mkdir()
    described = {"type": "described", "backends": [{"name": "cpu", "devices": [{}]}]}
    script = (
        f"#!/bin/sh\nread request; echo '{json.dumps(described)}'; echo '{{\"type\": \"done\"}}'"
    )
    (folder / "runner-torch").write_text(script)
    (folder / "runner-torch").chmod(0o755)
    flags = ridgeline.declare(old={"kind": "ridgeline", "path": str(folder)})
    cpu = ridgeline.rows("devices", *flags, program="agent")[0]
    assert "speaks protocol version 1" in cpu["unusable_engines"]
    assert "upgrade the runner" in cpu["unusable_engines"]
