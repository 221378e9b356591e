"""`health`, with real agents."""

import re
import subprocess
import urllib.request

from conftest import wait_until
from real_servers import TOOLS
from test_engines import LLAMA
from test_task_pages import commands_of, printed


def states(rows, agent=None):
    return {row["check"]: row["state"] for row in rows if agent in (None, row["agent"])}


def test_other_load_is_named_and_mentioned_beside_results(ridgeline):
    ridgeline.submit(batch_sizes=1)
    with subprocess.Popen(["sha256sum", "/dev/zero"]) as load:
        try:
            rows = ridgeline.rows(
                "health", "--fail", "--engines", ridgeline.declare(l=LLAMA)[1], status=1
            )
        finally:
            load.kill()
    by_check = {row["check"]: row for row in rows}
    assert by_check["compute"]["state"] == by_check["bandwidth"]["state"] == "warn"
    # Another test's load may be the larger.
    assert re.search(
        r"other load of .* cores, most of it from .+ \(pid \d+\)", by_check["compute"]["basis"]
    )
    assert by_check["engine-build"]["measured"].startswith(
        "l lacks AVX2"
    )  # conda-forge's has none.
    assert by_check["sustained"]["state"] == by_check["versions"]["state"] == "unknown"

    explained = printed(ridgeline.run("coordinator", "explain"))
    assert "`health` warned of" in explained and "lacks AVX2" not in explained
    ridgeline.run("coordinator", "report", "--output", "report.html")
    assert "`health` warned of" in (ridgeline.folder / "report.html").read_text()
    assert len(ridgeline.rows("query")) == 1
    ridgeline.run("coordinator", "delete", "health", "--yes")
    assert "warned" not in printed(ridgeline.run("coordinator", "explain"))


def test_a_fleet_shows_it_everywhere_and_an_absent_agent_is_unknown(ridgeline, browser):
    server = ridgeline.serve("127.0.0.1:0", "--http", "127.0.0.1:0")
    url = re.search(r"http://\S+", server.log.read_text())[0].rstrip("/")
    ridgeline.agent("slow", *ridgeline.declare(**{"llama": LLAMA}))
    gone = ridgeline.agent("gone")
    gone.terminate()
    gone.wait()
    rows = ridgeline.rows("health", "--soak", "--soak-seconds", 1)
    assert set(states(rows, "gone").values()) == {"unknown"}
    assert (
        states(rows, "slow")["engine-build"] == "warn"
        and states(rows, "slow")["sustained"] != "unknown"
    )
    assert {
        row["agent"] for row in ridgeline.rows("health", "--agent", "g*", "--fail", status=3)
    } == {"gone"}

    listed = {
        row["agent"]: row["health"]
        for row in ridgeline.rows(
            "agents",
        )
        if row["device_kind"] == "cpu"
    }
    assert listed == {"slow": "warn", "gone": "unknown"}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert (
        'ridgeline_device_health{state="warn"} 1\n' in opener.open(url + "/metrics").read().decode()
    )
    browser.open(url)
    wait_until(lambda: "llama lacks AVX2" in browser.text("#fleet"))
    assert browser.count("#fleet .warn") == 1 and browser.errors() == []


def test_the_commands_of_its_page(ridgeline):
    ridgeline.env["PATH"] += f":{TOOLS / 'bin'}"
    commands = commands_of(
        ridgeline, "health.md", {"--soak": "--soak --soak-seconds 1", "rack-a-*": "*"}
    )
    runs = [ridgeline.run(*command, status=int("--fail" in command)) for command in commands]
    assert "Remedy: build it on this machine" in printed(*runs)
