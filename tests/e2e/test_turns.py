"""Set-ups that take turns, and the changes that `compare` and `history` then find."""

import json
import os
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import TINY, wait_until

DEEP = TINY | {"name": "deep", "layers": 24}


def stat_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def state_of(pid):
    return stat_of(pid)[0]


def started_at(pid):
    return int(stat_of(pid)[19])


def waits_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"^voluntary_ctxt_switches:\s*(\d+)", status, re.MULTILINE)[1])


def start_two_sides(ridgeline, runs):
    """Returns the command and both runners, once they take turns."""
    sweep = ridgeline.sweep(models=[DEEP, TINY], batch_sizes=1, threads=1, measure={"runs": runs})
    submit = ridgeline.start("coordinator", "submit", sweep, "--format", "json")

    def have_had_turns():
        with suppress(OSError):  # A prober comes and goes.
            found = sorted(ridgeline.processes("runner-torch"), key=started_at)[:2]
            if len(found) == 2 and all(waits_of(pid) > 60 for pid in found):
                return found if "T" in map(state_of, found) else None

    runners = wait_until(have_had_turns)
    return submit, runners


def test_set_ups_take_turns_and_pair_through_an_export(ridgeline):
    # On a busy machine, two threads wait for each other far longer than these models run.
    keys = {"models": [TINY, DEEP], "batch_sizes": 1, "threads": 1}
    for tag, paired in (("x", True), ("y", True), ("z", False)):
        sweep = ridgeline.sweep(**keys, measure={"runs": 150, "paired": paired})
        rows = ridgeline.rows("submit", sweep, "--tag", f"commit={tag}", "--tag", "it's=a,b")
        assert json.loads(rows[0]["tags"]) == {"commit": tag, "it's": "a,b"}
        assert rows[0]["turn_group"] == rows[1]["turn_group"]
        assert (rows[0]["turn_group"] is not None) == paired

    def compare(*flags):
        (pair,) = ridgeline.rows("compare", "model=tiny", "model=deep", *flags)
        return pair

    pair = compare("--tag", "commit=x")
    assert pair["paired"] is True and pair["verdict"] == "slower"
    assert compare("--tag", "commit=z")["paired"] is False
    assert compare("--columns", "a_results,b_model") == {"a_results": 3, "b_model": "deep"}
    speedup = f"{pair['ratio']:.3g}"[:3]
    assert speedup in ridgeline.run("coordinator", "explain", "--experiments", "--sweep", 1).stdout

    ridgeline.run("coordinator", "export", "--output", "all")
    ridgeline.rows("import", "all", "--db", "copy.db")
    assert compare("--tag", "commit=x", "--db", "copy.db") == pair

    pinned = ("compare", "tag=commit=x", "tag=commit=y", "--relative-to", "model=tiny")
    (pair,) = ridgeline.rows(*pinned)
    assert (pair["model"], pair["note"]) == ("deep", "relative to the pins")
    assert "tag commit: x → y" in ridgeline.run("coordinator", *pinned).stdout
    unpinned = ("compare", 1, 3, "--relative-to", "model=tiny", "--model", "deep")
    assert ridgeline.rows(*unpinned, "--fail-if-slower", 5, status=1)[0]["verdict"] == "missing"
    history = ridgeline.run("coordinator", "history", "--relative-to", "model=tiny")
    assert "too few of 1 case" in " ".join(history.stdout.split())
    assert "with a pin: 2 results" in history.stderr


def test_no_stopped_runner_outlives_its_agent(ridgeline):
    submit, runners = start_two_sides(ridgeline, 100_000)
    wait_until(lambda: sorted(state_of(runner) == "T" for runner in runners) == [False, True])
    os.kill(ridgeline.processes("agent")[0], signal.SIGKILL)
    wait_until(lambda: not ridgeline.processes("runner-torch"))
    assert submit.wait(30) == 1


def test_a_crash_costs_only_its_own_side(ridgeline):
    submit, runners = start_two_sides(ridgeline, 3000)
    os.kill(runners[1], signal.SIGKILL)
    assert [row["status"] for row in json.loads(submit.communicate(timeout=120)[0])] == ["ok", "ok"]
    states = ridgeline.sql("SELECT state FROM attempts ORDER BY job_id, state")
    assert states == [("finished",), ("crashed",), ("finished",)]


def import_nights(ridgeline, slowness):
    """One llama-bench test a night, from another build on the night that it first slows down."""
    tests = []
    for night, factor in enumerate(slowness):
        samples = [round(1e9 * factor * (1 + 0.003 * ((night + i) % 5))) for i in range(5)]
        tests.append(
            {"build_commit": "old" if set(slowness[: night + 1]) == {1} else "new"}
            | {"cpu_info": "Example CPU", "backends": "CPU", "model_type": "otter 1B Q4_0"}
            | {"n_threads": 4, "n_prompt": 512, "n_gen": 0, "samples_ns": samples}
            | {"test_time": f"2026-03-{night + 1:02}T02:00:00Z", "avg_ns": sum(samples) // 5}
            | {"avg_ts": 512e9 * 5 / sum(samples)}
        )
    (ridgeline.folder / "nights.jsonl").write_text("\n".join(map(json.dumps, tests)))
    ridgeline.rows("import", "nights.jsonl")


def test_history_names_the_night_and_fails_until_it_is_mended(ridgeline):
    slowness = [1] * 6 + [1.1] * 4
    import_nights(ridgeline, slowness)
    row = ridgeline.rows("query")[0]
    assert row["latency_low_s"] < row["latency_s"] < row["latency_high_s"]

    (change,) = ridgeline.rows("history", "--fail-if-slower", 5, status=1)
    assert change["measured_at"].startswith("2026-03-07")
    assert change["ratio"] == pytest.approx(1.1, abs=0.002)
    assert "engine_version" in change["changed"] and "new" in change["changed"]
    assert "2026-03-07" in ridgeline.run("coordinator", "history").stdout
    assert ridgeline.rows("history", "--margin", 15, "--fail-if-slower", 5, status=1) == []

    import_nights(ridgeline, slowness + [1] * 3)
    changes = ridgeline.rows("history", "--fail-if-slower", 5, "--columns", "verdict")
    assert changes == [{"verdict": "slower"}, {"verdict": "faster"}]


def test_the_history_chart_marks_a_lasting_change(ridgeline, browser):
    import_nights(ridgeline, [1] * 6 + [1.1] * 4)
    ridgeline.run("coordinator", "report", "--output", "report.html")
    browser.open((ridgeline.folder / "report.html").as_uri(), 1280)
    assert "became slower" in browser.text("#history") and browser.errors() == []
