"""Engines that misbehave, and sweeps that try to reach past their names."""

import json
import os
import shutil
import signal
import sys

import pytest
from conftest import DATA, ENDLESS, ROOT, TINY, running_stand_in, stand_in, wait_until

GENERATE = {"phases": "generate", "new_tokens": 4, "batch_sizes": 1}


def runner(fault):
    script = str(ROOT / "tests/e2e/stand_in_runner.py")
    return {"kind": "runner", "command": [sys.executable, script, fault]}


def escaping():
    """A server in a process group of its own, which also starts a daemon."""
    engine = stand_in("--fault", "daemon")
    return engine | {"command": ["timeout", "600", *engine["command"]]}


def assert_outcomes(ridgeline, rows, expected):
    assert {row["engine"]: row["status"] for row in rows} == {k: v[0] for k, v in expected.items()}
    for row in rows:
        assert expected[row["engine"]][1] in (row["error"] or row["flags"]), row
    wait_until(lambda: not ridgeline.processes())
    assert not list((ridgeline.folder / "cache/ridgeline/scratch").iterdir())


def test_each_fault_of_a_server_costs_only_its_own_row(ridgeline):
    expected = {
        "sound": ("ok", "unchecked"),
        "hang": ("timeout", "timeout_seconds (3), after printing: "),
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
    assert "waiting for the other ranks" in str(rows)
    assert "the kernel is on fire, says [hidden]" in str(rows)
    assert b"hunter22" not in b"".join(f.read_bytes() for f in ridgeline.database.parent.iterdir())


def test_each_fault_of_a_runner_costs_only_its_own_row(ridgeline):
    expected = {
        "sound": ("ok", "unchecked"),
        "hang": ("timeout", "timeout_seconds (3), after printing: "),
        "die": ("failed", "the kernel is on fire"),
        "wrong": ("failed", "the correctness gate failed"),
        "short": ("failed", "reports 1 prompt tokens where the case has 16"),
        "narrow": ("failed", "on 'cpu' in 'fp16', and the case is for cpu in fp32"),
        "milliseconds": ("failed", "a time of 50 s, and by the agent's own clock"),
        "kiloseconds": ("failed", "a time of 5e-05 s, and by the agent's own clock"),
        "instant": ("failed", "a time of 1e-300 s, and by the agent's own clock"),
    }
    declared = {fault: runner(fault) for fault in expected}
    rows = ridgeline.submit_with(declared, status=1, timeout_seconds=3, batch_sizes=1)
    assert_outcomes(ridgeline, rows, expected)
    assert [row["latency_s"] for row in rows if row["engine"] == "sound"] == [0.05]
    assert "waiting for the other ranks" in str(rows)

    flags = ridgeline.declare(**declared, newer=runner("newer"))
    test = ("agent", "selftest", *flags, "--model", DATA / "tiny-gpt2", "--engine")
    assert "version 2" in " ".join(ridgeline.run(*test, "newer", status=1).stdout.split())
    assert "FAILED fp32, tuned, forward" in ridgeline.run(*test, "wrong", status=1).stdout


@pytest.mark.parametrize("victim", ["agent", "engine-host"])
def test_no_process_outlives_a_kill(ridgeline, victim):
    sweep = ridgeline.sweep(
        models=[str(DATA / "tiny-gpt2")], engines=["a", "b"], measure=ENDLESS, **GENERATE
    )
    flags = ridgeline.declare(a=stand_in(), b=escaping())
    submit = ridgeline.start("coordinator", "submit", sweep, *flags)
    wait_until(lambda: len(ridgeline.processes("sleep")) == 3)
    workers = set(ridgeline.processes("sleep"))
    leaders = ridgeline.processes(victim)
    guards = {pid for pid in leaders if victim != "agent" and os.getpgid(pid) != pid}
    for pid in set(leaders) - guards:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: workers.isdisjoint(ridgeline.processes()))
    submit.kill()


def test_a_server_that_leaves_its_group_is_counted_and_ended(ridgeline):
    rows = ridgeline.submit_with({"a": stand_in(), "b": escaping()}, **GENERATE)
    assert ridgeline.processes("sleep") == ridgeline.processes("timeout") == []
    assert rows[1]["peak_memory_bytes"] > 0.9 * rows[0]["peak_memory_bytes"] > 10e6


def test_what_a_chatty_engine_prints_is_not_kept(ridgeline):
    ridgeline.serve()
    flags = ridgeline.declare(a=stand_in("--fault", "chatty"), b=runner("chatty"))
    agent = ridgeline.agent("lab", *flags, "--model-dir", DATA)
    keys = {"phases": "prefill", "batch_sizes": 1, "engines": ["a", "b"]}
    assert [row["status"] for row in ridgeline.submit(models="./tiny-gpt2", **keys)] == ["ok", "ok"]
    assert "chatter" in agent.log.read_text()
    kept = [agent.log, *(ridgeline.folder / "cache").rglob("*")]
    assert sum(file.stat().st_size for file in kept) < 1e6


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
    far = running_stand_in(ridgeline, "--first", 0.1, "--step", 0.02, device_name="Arc")
    far["max_requests"] = 2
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
    listing = ridgeline.run("agent", "devices", *ridgeline.declare(far=far)).stdout
    assert "unusable" not in listing[listing.index("Arc (") :].split("\n\n")[0]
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
        *("--threads", "1", "--context", "28", "--slots", "1"),
    ]
    changed = {
        name for name, value in seen["variables"].items() if ridgeline.env.get(name) != value
    }
    silencing = {"DO_NOT_TRACK", "VLLM_NO_USAGE_STATS", "TRTLLM_NO_USAGE_STATS"}
    silencing |= {"HF_HUB_DISABLE_TELEMETRY", "OLLAMA_NO_CLOUD"}
    assert {seen["variables"][name] for name in silencing} == {"1"}
    assert changed - silencing - {"LC_CTYPE"} <= {
        *("HF_HUB_OFFLINE", "HF_TOKEN_PATH", "LLAMA_OFFLINE", "TRANSFORMERS_OFFLINE"),
        *("LLAMA_API_KEY", "VLLM_API_KEY", "OMP_NUM_THREADS", "RIDGELINE_SCRATCH"),
    }
    assert "HF_TOKEN" not in seen["variables"] and not list(ridgeline.folder.rglob("owned"))
    assert "has the engines ridgeline,a,shell" in ridgeline.run("coordinator", "agents").stdout
