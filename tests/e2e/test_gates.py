"""`--fail-if-slower` exits with 0 only if nothing passes its limit, and otherwise with 1 or 3."""

import csv
import json
import random
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import BIN, DATA, ROOT, TINY, stand_in

CASE = {"model": "m", "device_name": "box", "phase": "forward"}
CASE |= {"sequence_length": 16, "batch_size": 1}
PINNED = ("--relative-to", "model=./pin")


class Nights:
    """Sweeps of `./model` and `./pin`, through an engine that is as slow as it is told to be."""

    def __init__(self, ridgeline):
        self.ridgeline = ridgeline
        self.paces = ridgeline.folder / "paces.json"
        for name in ("model", "pin"):
            shutil.copytree(DATA / "tiny-gpt2", ridgeline.folder / name)
        command = [sys.executable, str(ROOT / "tests/e2e/paced_runner.py"), str(self.paces)]
        self.engines = ridgeline.declare(paced={"kind": "runner", "command": command})

    def pace(self, **slowness):
        self.paces.write_text(json.dumps({name: 0.004 * x for name, x in slowness.items()}))

    def run(self, status=0, models=("./model", "./pin"), **slowness):
        self.pace(**slowness)
        keys = {"name": "nightly", "engines": ["paced"], "models": models, "batch_sizes": 1}
        sweep = self.ridgeline.sweep(**keys, measure={"warmup": 1, "runs": 80})
        self.ridgeline.rows("submit", sweep, *self.engines, status=status)


def add(ridgeline, name, rows):
    with (ridgeline.folder / f"{name}.csv").open("w") as file:
        writer = csv.DictWriter(file, list(CASE | rows[0]))
        writer.writeheader()
        writer.writerows(CASE | row for row in rows)
    ridgeline.rows("import", f"{name}.csv")


def timed(latency, error=0.01, **cells):
    ends = {"latency_low_s": latency * (1 - error), "latency_high_s": latency * (1 + error)}
    return {"latency_s": latency} | ends | cells


def gate(ridgeline, status, *arguments, limit=10):
    done = ridgeline.run("coordinator", *arguments, "--fail-if-slower", limit, status=status)
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.parametrize(
    ("after", "status", "words"),
    [
        (timed(1.09, 0.3), 0, "1 unclear"),
        (timed(1.2), 1, "1.200× as long"),
        (timed(1.2, 0.15), 3, "To decide, repeat both sides"),
        (timed(3.95, 0.1, flags="contended"), 3, "B was contended. To decide, measure it again"),
        (timed(3.95, 0.1, flags="throttled"), 3, "B was throttled"),
        ({"tokens_per_sec": 8}, 1, "2.000× as long"),
    ],
)
def test_compare_passes_no_ratio_that_is_over_the_limit(ridgeline, after, status, words):
    add(ridgeline, "before", [timed(1, latency_mean_s=1)])
    add(ridgeline, "after", [after])
    for shown in ((), ("--margin", 500), ("--group-by", "model", "--format", "csv")):
        output = gate(ridgeline, status, "compare", "before", "after", *shown)
        assert words in output or (status == 0 and shown)


def test_a_sure_failure_outweighs_an_open_one_and_a_limit_is_a_number(ridgeline):
    add(ridgeline, "before", [timed(1, batch_size=1), timed(1, batch_size=2)])
    add(ridgeline, "after", [timed(1.2, 0.2, batch_size=1), timed(2, batch_size=2)])
    output = gate(ridgeline, 1, "compare", "before", "after")
    assert "over 10% slower: 1 case forward 16×2" in output and "undecided" in output
    for limit in ("nan", "inf", "-5", ""):
        gate(ridgeline, 2, "compare", "before", "after", limit=limit)
    gate(ridgeline, 1, "compare", "before", "after", "--batch-size", 7)
    gate(ridgeline, 1, "history", "--batch-size", 7)


def add_nights(ridgeline, slowness, noise=0.003, flagged_from=99):
    generator = random.Random(1)
    rows = [
        {"latency_s": 0.1 * factor * generator.gauss(1, noise)}
        | {"measured_at": f"2026-03-{night + 1:02}T01:00:00Z"}
        | {"flags": "contended" * (night >= flagged_from)}
        for night, factor in enumerate(slowness)
    ]
    add(ridgeline, "nights", rows)


@pytest.mark.parametrize(
    ("slowness", "keys", "status", "words"),
    [
        ([1.04 ** (night // 5) for night in range(30)], {}, 1, "1.21"),
        ([1.005**night for night in range(30)], {}, 1, "as long"),
        ([1] * 20 + [1.5, 1.8, 1.6, 2], {}, 1, "as up to 2026-03-20"),
        ([1] * 6 + [1.15] * 6, {"noise": 0.1}, 3, "To decide, gather more results"),
        ([1] * 6 + [2] * 4, {"flagged_from": 6}, 3, "quiet machine"),
        ([1] * 10 + [1.04] * 10, {}, 0, "1 lasting change"),
        ([1] * 10 + [1.3] * 10 + [1] * 3, {}, 0, "2 lasting changes"),
        ([1, 1, 1, 2, 2], {}, 0, "too few of 1 case"),
        ([1, 1, 1, 1.3, 2, 4], {}, 3, "undecided"),
        ([1] * 20 + [2, 2], {}, 0, "over the limit, but there are too few such results"),
    ],
)
def test_history_judges_where_a_case_stands_now(ridgeline, slowness, keys, status, words):
    add_nights(ridgeline, slowness, **keys)
    assert words in gate(ridgeline, status, "history", limit=5)
    gate(ridgeline, status, "history", "--margin", 500, limit=5)


def test_failed_requests_break_a_case(ridgeline):
    keys = {"phases": "serve", "batch_sizes": 2, "new_tokens": 2, "measure": {"runs": 20}}
    ridgeline.submit_with({"box": stand_in()}, **keys)
    sweep = ridgeline.folder / "sweep.yaml"
    engines = ridgeline.declare(box=stand_in("--fault", "cut"))
    ridgeline.start("coordinator", "submit", sweep, *engines).wait(120)
    assert "broken, since B had" in gate(ridgeline, 1, "compare", 1, 2, limit=100_000)
    assert "broken, since its newest result had" in gate(ridgeline, 1, "history")
    assert "requests fail" in " ".join(ridgeline.run("coordinator", "explain").stdout.split())


def test_older_results_hide_neither_a_failure_nor_a_lost_pin(ridgeline):
    nights = Nights(ridgeline)
    nights.run(model=1, pin=1)
    nights.run(pin=1, status=1)
    assert "since B failed" in gate(ridgeline, 1, "compare", 1, "sweep_name=nightly")
    assert "since its newest result failed" in gate(ridgeline, 1, "history", *PINNED)
    explained = " ".join(ridgeline.run("coordinator", "explain", "--sweep", 2).stdout.split())
    assert re.search(r"of \./model.* failed: .*the kernel is on fire", explained)

    nights.run(model=3, models=["./model"])
    gate(ridgeline, 0, "history")
    assert "no turns with a pin" in gate(ridgeline, 3, "history", *PINNED)
    assert "no turns with a pin" in gate(ridgeline, 1, "compare", 1, 3, *PINNED)


def test_a_keys_off_value_selects_the_rows_without_it(ridgeline):
    off = {"sparsity": "", "draft": "", "draft_tokens": "", "cached_tokens": ""}
    off |= {"power_limit_w": "", "phase": "prefill"}
    on = [{"sparsity": "50%"}, {"draft": "d", "draft_tokens": 4}, {"cached_tokens": 8}]
    on += [{"power_limit_w": 90}]
    add(ridgeline, "rows", [timed(1) | off, *(timed(2) | off | keys for keys in on)])
    for keys, value in zip(on, ("none", "None", 0, "none"), strict=True):
        column, setting = next(iter(keys.items()))
        pairs = ridgeline.rows("compare", f"{column}={value}", f"{column}={setting}")
        assert [pair["ratio"] for pair in pairs if pair["ratio"]] == [pytest.approx(2)]
        flag = "--" + column.replace("_", "-")
        assert len(ridgeline.rows("query", flag, value)) == 4
        assert len(ridgeline.rows("query", flag, f"{value},{setting}")) == 5
    assert ridgeline.rows("query", "--model", "none") == []


def run_nightly_unit(ridgeline, **settings):
    """Runs the unit's commands as systemd would, and gives their statuses and output."""
    unit = (ROOT / "deploy/systemd/ridgeline-nightly.service").read_text().replace("\\\n", "")
    settings = dict(re.findall(r"^Environment=(\w+)=(.*)", unit, re.MULTILINE)) | settings
    for old, new in {
        "/opt/ridgeline/bin": str(BIN),
        "/etc/ridgeline": str(ridgeline.folder),
        "--token-file %d/token": "",
    }.items():
        unit = unit.replace(old, new)
    runs = []
    for line in re.findall(r"^ExecStart=(.*)", unit, re.MULTILINE):
        words = []
        for word in shlex.split(line):
            if whole := re.fullmatch(r"\$\{(\w+)\}", word):
                words.append(settings.get(whole[1], ""))
            elif split := re.fullmatch(r"\$(\w+)", word):
                words += settings.get(split[1], "").split()
            else:
                words.append(word.replace("$$", "$"))
        runs.append(subprocess.run(words, env=ridgeline.env, capture_output=True, text=True))
    return [run.returncode for run in runs], "".join(run.stdout + run.stderr for run in runs)


def test_the_shipped_nightly_check_divides_by_its_pin(ridgeline):
    sweep = (ROOT / "deploy/systemd/nightly.yaml").read_text()
    sweep = sweep.replace("gpt2-small", json.dumps(TINY)).replace("[16, 128]", "[16]")
    sweep = sweep.replace("width: 768, heads: 12", "width: 32, heads: 2, vocab: 128")
    (ridgeline.folder / "nightly.yaml").write_text(sweep + "threads: 1\nmeasure: {runs: 20}\n")
    statuses, output = run_nightly_unit(ridgeline)
    assert statuses == [0, 0, 0] and "too few of 4 cases" in " ".join(output.split())
    # How two real nights compare is up to the machine.
    assert run_nightly_unit(ridgeline)[1].count("relative to the pins") == 4
    _, output = run_nightly_unit(ridgeline, RIDGELINE_PIN="")
    assert "geometric mean of 8 cases" in " ".join(output.split())

    ridgeline.database.write_text("no database")
    assert 0 not in run_nightly_unit(ridgeline)[0]
