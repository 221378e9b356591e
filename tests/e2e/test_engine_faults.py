"""Engines that misbehave, and sweeps that try to reach past their names."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from conftest import DATA, ENDLESS, ROOT, TINY, stand_in, wait_until

GENERATE = {"phases": "generate", "new_tokens": 4, "batch_sizes": 1}


def runner(fault):
    script = str(ROOT / "tests/e2e/stand_in_runner.py")
    return {"kind": "runner", "command": [sys.executable, script, fault]}


def assert_outcomes(ridgeline, rows, expected):
    assert {row["engine"]: row["status"] for row in rows} == {k: v[0] for k, v in expected.items()}
    for row in rows:
        assert expected[row["engine"]][1] in (row["error"] or row["flags"]), row
    wait_until(lambda: not ridgeline.processes())
    assert not list((ridgeline.folder / "cache/ridgeline/scratch").iterdir())


def test_each_fault_of_a_server_costs_only_its_own_row(ridgeline):
    expected = {
        "sound": ("ok", "unchecked"),
        "hang": ("timeout", "timeout_seconds"),
        "die": ("failed", "exited with status 3, after printing: "),
        "wrong": ("failed", "the correctness gate failed"),
        "short": ("failed", "reports 2 new tokens where the case has 4"),
        "cached": ("failed", "reports 8 cached prompt tokens"),
        "refuse": ("failed", "exited with status 1, after printing: no such flag"),
        "never-ready": ("failed", "not ready within start_seconds"),
    }
    declared = {fault: stand_in("--fault", fault) for fault in expected}
    declared["never-ready"]["start_seconds"] = 1
    declared["die"]["env"] = {"PASSWORD": "hunter22"}
    rows = ridgeline.submit_with(declared, status=1, timeout_seconds=3, **GENERATE)
    assert_outcomes(ridgeline, rows, expected)
    assert "the kernel is on fire, says [hidden]" in str(rows)
    assert b"hunter22" not in b"".join(f.read_bytes() for f in ridgeline.database.parent.iterdir())


def test_each_fault_of_a_runner_costs_only_its_own_row(ridgeline):
    expected = {
        "sound": ("ok", "unchecked"),
        "hang": ("timeout", "timeout_seconds"),
        "die": ("failed", "the kernel is on fire"),
        "wrong": ("failed", "the correctness gate failed"),
        "short": ("failed", "reports 1 prompt tokens where the case has 16"),
        "narrow": ("failed", "on 'cpu' in 'fp16', and the case is for cpu in fp32"),
    }
    declared = {fault: runner(fault) for fault in expected}
    rows = ridgeline.submit_with(declared, status=1, timeout_seconds=3, batch_sizes=1)
    assert_outcomes(ridgeline, rows, expected)
    assert [row["latency_s"] for row in rows if row["engine"] == "sound"] == [0.25]

    flags = ridgeline.declare(**declared, newer=runner("newer"))
    test = ("agent", "selftest", *flags, "--model", DATA / "tiny-gpt2", "--engine")
    assert "version 2" in " ".join(ridgeline.run(*test, "newer", status=1).stdout.split())
    assert "FAILED fp32, tuned, forward" in ridgeline.run(*test, "wrong", status=1).stdout


@pytest.mark.parametrize("victim", ["agent", "engine-host"])
def test_no_process_outlives_a_kill(ridgeline, victim):
    sweep = ridgeline.sweep(
        models=[str(DATA / "tiny-gpt2")], engines=["a", "b"], measure=ENDLESS, **GENERATE
    )
    submit = ridgeline.start(
        "coordinator", "submit", sweep, *ridgeline.declare(a=stand_in(), b=stand_in())
    )
    wait_until(lambda: len(ridgeline.processes("sleep")) == 2)
    workers = set(ridgeline.processes("sleep"))
    leaders = [
        pid
        for pid in ridgeline.processes(victim)
        if victim == "agent" or pid in map(os.getpgid, workers)
    ]
    for pid in leaders:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: workers.isdisjoint(ridgeline.processes()))
    submit.kill()


def test_a_server_that_falls_to_the_cpu_is_not_stored_as_a_gpus(ridgeline):
    software = {"kind": "software"}
    (row,) = ridgeline.submit_with({"a": stand_in(devices=["xpu"])}, status=1, **GENERATE)
    assert (row["backend"], row["status"]) == ("xpu", "failed")
    assert "has no GPU open" in row["error"]
    sweep = ridgeline.sweep(engines="a", devices=software)
    refused = ridgeline.run(
        "coordinator", "submit", sweep, *ridgeline.declare(a=stand_in()), status=1
    )
    assert "its `devices` leave out vulkan" in refused.stderr


def test_a_running_server_is_a_device_of_its_own(ridgeline):
    script = [sys.executable, ROOT / "tests/e2e/stand_in_server.py", "--port", "0"]
    server = subprocess.Popen([*script, "--first", "0.1", "--step", "0.02"], stdout=subprocess.PIPE)
    ridgeline.children.append(server)
    url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
    far = {
        "kind": "openai",
        "url": url,
        "device_name": "Arc",
        "model": "their/model",
        "max_requests": 2,
    }
    keys = {"phases": ["decode", "generate"], "new_tokens": 8, "batch_sizes": [1, 3]}
    rows = ridgeline.submit_with(
        {"far": far}, models=["their/model", TINY], engines=["far", "ridgeline"], status=1, **keys
    )
    remote = [row for row in rows if row["engine"] == "far"]
    assert len(remote) == 8 and {row["device_name"] for row in remote} == {"Arc"}
    decode, generate = (row for row in remote if row["status"] == "ok")
    assert decode["latency_s"] == pytest.approx(0.02, rel=0.25) and generate["latency_s"] > 0.24
    assert [decode[key] for key in ("model", "precision", "bound", "engine_version")] == [
        "their/model",
        None,
        None,
        "9.9",
    ]
    assert {"precision-unknown", "unchecked"} <= set(decode["flags"].split(","))
    assert "max_requests (2)" in str(remote)
    assert {row["backend"] for row in ridgeline.submit_with({"far": far}, engines="ridgeline")} == {
        "cpu"
    }


def test_a_sweep_chooses_no_command_variable_or_address(ridgeline):
    record = ridgeline.folder / "record.json"
    numbers = ("--threads", "{threads}", "--context", "{context}", "--slots", "{slots}")
    engine = stand_in("--record", record, *numbers)
    script = " ".join(engine["command"])
    flags = ridgeline.declare(a=engine, shell=engine | {"command": ["sh", "-c", script]})
    models = ridgeline.folder / "models"
    odd = "--port=1 {port} $(touch owned); `touch owned`"
    shutil.copytree(DATA / "tiny-gpt2", models / odd)
    ridgeline.serve()
    ridgeline.env["HF_TOKEN"] = "secret"
    ridgeline.agent("lab", *flags, "--model-dir", models)

    for keys in (
        {"engines": "a; touch owned"},
        {"engines": "../a"},
        {"engines": [{"kind": "runner", "command": ["touch", "owned"]}]},
        {"engines": "a", "env": {"LD_PRELOAD": "x"}},
        {"engines": "a", "url": "http://127.0.0.1:1"},
        {"engines": "a", "threads": "1 --evil"},
        {"engines": "a", "batch_sizes": -1},
    ):
        ridgeline.run("coordinator", "submit", ridgeline.sweep(**keys), status=2)
    unknown = ridgeline.run("coordinator", "submit", ridgeline.sweep(engines="b"), status=2)
    assert "'b' is unknown, and those on offer are a, ridgeline, shell" in unknown.stderr
    assert (
        "agent run"
        in ridgeline.run("coordinator", "submit", ridgeline.sweep(), *flags, status=2).stderr
    )

    outside = [str(DATA / "tiny-gpt2"), "../../etc", "--help", "http://127.0.0.1:1/m"]
    rows = ridgeline.submit(status=1, models=outside, engines="a", **GENERATE)
    assert {row["status"] for row in rows} == {"failed"} and not record.exists()

    plain, shell = ridgeline.submit(
        status=1,
        name="$(touch owned)",
        models=[f"./{odd}"],
        engines=["a", "shell"],
        threads=1,
        **GENERATE,
    )
    assert plain["status"] == "ok" and "a shell would act on" in shell["error"]
    seen = json.loads(record.read_text())
    port = seen["arguments"][3]
    assert int(port) > 1023
    assert seen["arguments"] == [
        *("--model", str((models / odd).resolve()), "--port", port, "--record", str(record)),
        *("--threads", "1", "--context", "22", "--slots", "1"),
    ]
    changed = {
        name for name, value in seen["variables"].items() if ridgeline.env.get(name) != value
    }
    assert changed - {"LC_CTYPE"} <= {
        *("HF_HUB_OFFLINE", "HF_TOKEN_PATH", "LLAMA_OFFLINE", "TRANSFORMERS_OFFLINE"),
        *("LLAMA_API_KEY", "VLLM_API_KEY", "OMP_NUM_THREADS"),
    }
    assert "HF_TOKEN" not in seen["variables"] and not list(ridgeline.folder.rglob("owned"))
    assert "has the engines ridgeline,a,shell" in ridgeline.run("coordinator", "agents").stdout
