"""Odd files, copies and interruptions lose nothing, and leave nothing behind."""

import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, DATA, wait_until

SLOW = {"warmup": 1, "runs": 6, "cooldown_seconds": 0.25}


def import_study(ridgeline):
    (ridgeline.folder / "old.csv").write_text("sequence_length,batch_size,latency_s\n16,1,0.25\n")
    ridgeline.rows("import", "old.csv", "--model", "gpt2")


def fill_disk(process):
    _, hard = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (8192, hard))


def test_a_submit_never_takes_another_sweep_for_its_own(ridgeline):
    server = ridgeline.serve()
    ridgeline.run("coordinator", "backup", "older.db")
    first = ridgeline.start("coordinator", "submit", ridgeline.sweep(), "--format", "json")
    wait_until(lambda: ridgeline.rows("status"))
    first.send_signal(signal.SIGSTOP)
    server.kill()
    server.wait()
    ridgeline.serve(ridgeline.env["RIDGELINE_SERVER"], "--db", "older.db")
    ridgeline.agent("a")
    assert [row["sweep_id"] for row in ridgeline.submit(batch_sizes=7)] == [1]
    first.send_signal(signal.SIGCONT)
    assert first.communicate(timeout=60)[0] == ""
    assert first.returncode == 1 and "sweep 1 is gone" in first.log.read_text()


def test_an_embedded_submit_on_a_full_disk_keeps_its_results_for_resume(ridgeline):
    ridgeline.prefixes["coordinator"] = ["env", "--ignore-signal=XFSZ"]
    submit = ridgeline.start("coordinator", "submit", ridgeline.sweep(measure=SLOW))
    wait_until(
        lambda: ridgeline.database.exists() and any(r["running"] for r in ridgeline.rows("status"))
    )
    fill_disk(submit)
    (agent,) = ridgeline.processes("agent")
    arguments = Path(f"/proc/{agent}/cmdline").read_text().split("\0")
    state = Path(arguments[arguments.index("--state-dir") + 1])
    wait_until(lambda: len(list(state.glob("spool/*.result"))) == 2)
    submit.send_signal(signal.SIGINT)
    assert submit.wait(60) != 0
    said = " ".join(submit.log.read_text().split())
    assert "free space" in said and "2 results" in said and "coordinator resume" in said

    assert [row["status"] for row in ridgeline.rows("resume", 1)] == ["ok", "ok"]
    assert ridgeline.sql("SELECT state FROM attempts") == [("finished",)] * 2, "nothing ran twice"
    assert not state.exists()


def test_a_delete_that_fails_is_logged_as_failed(ridgeline):
    import_study(ridgeline)
    ridgeline.prefixes["coordinator"] = ["env", "--ignore-signal=XFSZ"]
    server = ridgeline.serve()
    fill_disk(server)
    ridgeline.run("coordinator", "delete", 1, "--yes", status=1)
    (line,) = (line for line in server.log.read_text().splitlines() if "was deleted" in line)
    assert "failed" in line
    assert len(ridgeline.rows("query")) == 1


def test_a_copy_of_a_live_agents_state_is_refused(ridgeline):
    ridgeline.serve()
    live = ridgeline.agent("a", "--state-dir", "original")
    shutil.copytree(ridgeline.folder / "original", ridgeline.folder / "copy")
    copy = ridgeline.run("agent", "run", "--name", "a", "--state-dir", "copy", status=1)
    assert "another --name" in copy.stderr
    assert len(ridgeline.submit()) == 2 and live.poll() is None


@pytest.mark.parametrize("left_by", ["a clean end", "a crash", "an earlier release"])
def test_a_database_on_a_read_only_file_system_can_be_read(ridgeline, left_by):
    if subprocess.call(["unshare", "--map-root-user", "--mount", "true"]) != 0:
        pytest.skip("this needs user namespaces")
    server = ridgeline.serve()
    import_study(ridgeline)
    server.send_signal(signal.SIGKILL if left_by == "a crash" else signal.SIGTERM)
    server.wait()
    del ridgeline.env["RIDGELINE_SERVER"]
    count = 1
    if left_by == "an earlier release":
        shutil.copy(DATA / "formats/7/results.db", ridgeline.database)
        ((count,),) = ridgeline.sql("SELECT count(*) FROM results")
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    ridgeline.prefixes["coordinator"] = [*unshare, ridgeline.database.parent]
    assert len(ridgeline.rows("query")) == count
    assert ridgeline.rows("query", "--sql", "SELECT count(*) AS n FROM results") == [{"n": count}]
    ridgeline.run("coordinator", "export", "--output", "all")
    ridgeline.run("coordinator", "backup", "copy.db")
    assert ridgeline.rows("import", "all", "--db", "copy.db")[0]["known"] == count
    ridgeline.run("coordinator", "delete", 1, "--yes", status=1)


def test_output_goes_through_links_and_devices(ridgeline):
    import_study(ridgeline)
    link = ridgeline.folder / "link"
    link.symlink_to("target.html")
    ridgeline.run("coordinator", "report", "--output", link)
    assert link.is_symlink() and "<html" in (ridgeline.folder / "target.html").read_text()
    assert "<html" in ridgeline.run("coordinator", "report", "--output", "/dev/stdout").stdout


def test_an_interrupted_export_leaves_no_file(ridgeline):
    server = ridgeline.serve()
    server.send_signal(signal.SIGSTOP)
    export = ridgeline.start("coordinator", "export", "--output", "all")
    wait_until(lambda: list(ridgeline.folder.glob("all*")))
    export.send_signal(signal.SIGINT)
    export.wait(30)
    assert list(ridgeline.folder.glob("all*")) == []


def test_a_sweep_ends_although_nobody_reads_its_output(ridgeline):
    pipeline = ['"$0" submit "$1" 2>&1 | head -1', BIN / "coordinator", ridgeline.sweep()]
    subprocess.run(["sh", "-c", *pipeline], env=ridgeline.env, check=True, capture_output=True)
    assert [(row["state"], row["ok"]) for row in ridgeline.rows("status")] == [("finished", 2)]


def test_a_token_is_not_made_for_a_database_that_the_server_lacks(ridgeline):
    ridgeline.serve("127.0.0.1:0", "--db", "served.db")
    refused = ridgeline.run("coordinator", "token", "create", "--role", "read", status=2)
    assert "beside the server's database" in refused.stderr
    assert not ridgeline.database.exists()
