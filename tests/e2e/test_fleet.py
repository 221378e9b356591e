"""`coordinator serve` with agents of their own."""

import os
import shutil

from conftest import DATA, ENDLESS, TINY, wait_until


def test_two_agents_give_a_row_per_case_and_device(ridgeline):
    ridgeline.serve()
    ridgeline.agent("left", "--label", "rack=a")
    right = ridgeline.agent("right")
    rows = ridgeline.submit()
    assert [(row["agent"], row["batch_size"], row["status"]) for row in rows] == [
        ("left", 1, "ok"),
        ("left", 2, "ok"),
        ("right", 1, "ok"),
        ("right", 2, "ok"),
    ]
    assert ridgeline.rows("query") == ridgeline.rows("query", "--db", ridgeline.database) == rows
    assert ridgeline.rows("query", "--label", "rack=a") == rows[:2]

    # They share a machine, so one finished before the other began.
    samples = ridgeline.rows("query", "--raw-samples", "--columns", "agent")
    order = [sample["agent"] for sample in sorted(samples, key=lambda s: s["sampled_at"])]
    assert order in (sorted(order), sorted(order, reverse=True))

    right.terminate()
    assert right.wait(30) == 0
    assert {row["agent"]: row["state"] for row in ridgeline.rows("agents")} == {
        "left": "idle",
        "right": "offline",
    }
    assert {row["agent"] for row in ridgeline.submit()} == {"left"}


def test_detach_status_and_cancel(ridgeline):
    ridgeline.serve()
    sweep = ridgeline.sweep(name="night", models=[TINY | {"width": 512}], measure=ENDLESS)
    assert ridgeline.rows("submit", sweep, "--detach")[0]["state"] == "waiting"
    agent = ridgeline.agent("a", "--exit-when-idle", "--idle-seconds", 1)
    wait_until(lambda: ridgeline.rows("status", "night")[0]["running"])
    assert ridgeline.rows("agents")[0]["state"] == "busy"
    assert ridgeline.rows("cancel", "night")[0]["cancelled"] == 2
    assert agent.wait(30) == 0
    assert ridgeline.processes("runner-torch") == []


def test_refuses_a_second_agent_or_coordinator(ridgeline):
    ridgeline.serve()
    ridgeline.agent("a")
    for extra in ([], ["--state-dir", "elsewhere"]):
        assert (
            "another --name"
            in ridgeline.run("agent", "run", "--name", "a", *extra, status=1).stderr
        )
    same_port = ("serve", "--listen", ridgeline.env["RIDGELINE_SERVER"], "--db", "other.db")
    same_database = ridgeline.run("coordinator", "serve", "--listen", "127.0.0.1:0", status=1)
    assert "another coordinator" in same_database.stderr
    assert "cannot listen" in ridgeline.run("coordinator", *same_port, status=1).stderr


def test_folders_must_lie_under_the_model_dir(ridgeline):
    models = ridgeline.folder / "models"
    shutil.copytree(DATA / "tiny-gpt2", models / "inside")
    shutil.copytree(DATA / "tiny-gpt2", ridgeline.folder / "models-outside")
    (models / "link").symlink_to("../models-outside")
    shutil.copytree(
        ridgeline.folder / "models-outside", models / "linked-files", copy_function=os.symlink
    )
    ridgeline.serve()
    ridgeline.agent("a", "--model-dir", models)
    names = ["inside", "../models-outside", "./link", "linked-files", f"{models}-outside"]
    rows = ridgeline.submit(models=names, batch_sizes=1, status=1)
    assert [row["model"] for row in rows if row["status"] == "ok"] == ["inside"]
    assert sum("--model-dir" in (row["error"] or "") for row in rows) == 4
