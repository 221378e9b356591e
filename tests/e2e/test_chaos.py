"""A sweep under random kills, freezes and cut links. RIDGELINE_FAULTS sets how many signals."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import TINY, wait_until

FAULTS = int(os.environ.get("RIDGELINE_FAULTS", "12"))
ADDRESS = "10.74.11.1:7411"


class Link:
    """Two network namespaces of the test's own, joined by one cable."""

    def __init__(self):
        self.holders = []
        self.near = self.hold(["unshare", "--user", "--map-root-user", "--net"])
        self.far = self.hold([*self.near, "unshare", "--net"])
        self.ip(self.near, f"link add near type veth peer name far netns {self.holders[1].pid}")
        for side, name, host in [(self.near, "near", 1), (self.far, "far", 2)]:
            self.ip(side, f"address add 10.74.11.{host}/24 dev {name}")
            self.ip(side, f"link set {name} up")
            self.ip(side, "link set lo up")

    def hold(self, command):
        holder = subprocess.Popen([*command, "cat"], stdin=subprocess.PIPE)
        self.holders.append(holder)
        wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "cat\n")
        return ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]

    def ip(self, side, command):
        subprocess.run([*side, "ip", *command.split()], check=True)

    def cut(self):
        """Answers vanish and no error comes back, as when a switch fails."""
        self.ip(self.near, "route replace blackhole 10.74.11.2/32")

    def mend(self):
        self.ip(self.near, "route flush 10.74.11.2/32")


@pytest.fixture
def link(ridgeline):
    probe = ["unshare", "--user", "--map-root-user", "--net", "ip", "link", "add", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(probe, check=False).returncode != 0:
        pytest.skip("this needs `ip`, `unshare` and user namespaces")
    link = Link()
    ridgeline.prefixes = {"coordinator": link.near, "agent": link.far}
    ridgeline.env["RIDGELINE_TOKEN"] = ridgeline.token("submit").read_text()
    yield link
    for holder in link.holders:
        holder.communicate()


class Chaos:
    def __init__(self, ridgeline, link):
        self.ridgeline = ridgeline
        self.link = link
        self.random = random.Random(FAULTS)
        self.token = ridgeline.token("agent")
        self.children = {"coordinator": ridgeline.serve(ADDRESS)}
        self.children |= {name: ridgeline.agent(name, "--token-file", self.token) for name in "ab"}
        self.undoings = []
        self.counts = Counter()

    def restart(self, name):
        self.children[name].wait()
        serve = ("coordinator", "serve", "--listen", ADDRESS)
        run = ("agent", "run", "--name", name, "--token-file", self.token)
        self.children[name] = self.ridgeline.start(*(serve if name == "coordinator" else run))

    def later(self, undo):
        # Now and then for longer than a lease lasts.
        seconds = 35 if FAULTS > 50 and self.random.random() < 0.04 else self.random.uniform(0, 3)
        self.undoings.append((time.monotonic() + seconds, undo))

    def undo(self, until):
        for entry in [entry for entry in self.undoings if entry[0] <= until]:
            self.undoings.remove(entry)
            with suppress(ProcessLookupError):
                entry[1]()

    def strike(self):
        """Returns whether its victim was there."""
        victim = self.random.choice(["coordinator", "a", "b", "runner", "runner"])
        pids = (
            self.ridgeline.processes("runner-torch")
            if victim == "runner"
            else [self.children[victim].pid]
        )
        kind = self.random.choice([signal.SIGKILL, signal.SIGSTOP])
        try:
            pid = self.random.choice(pids)
            os.kill(pid, kind)
        except (IndexError, ProcessLookupError):
            return False
        if kind == signal.SIGSTOP:
            self.later(lambda: os.kill(pid, signal.SIGCONT))
        elif victim != "runner":
            self.restart(victim)
        self.counts[f"{kind.name} {victim}"] += 1
        return True

    def run(self):
        struck = 0
        while struck < FAULTS:
            time.sleep(self.random.uniform(0.3, 2))
            self.undo(time.monotonic())
            struck += self.strike()
            if self.random.random() < 0.12:
                self.link.cut()
                self.later(self.link.mend)
                self.counts["cut"] += 1
        self.undo(float("inf"))


def test_a_sweep_ends_with_exactly_its_rows(ridgeline, link):
    chaos = Chaos(ridgeline, link)
    ridgeline.submit()  # Measures the ceilings, which takes longer than the calm between faults.
    models = [TINY | {"name": f"m{i}"} for i in range(max(12, FAULTS // 3))]
    sweep = ridgeline.sweep(
        name="chaos", models=models, measure={"runs": 2, "warmup": 1, "cooldown_seconds": 0.05}
    )
    submit = ridgeline.start("coordinator", "submit", sweep, "--format", "json")
    wait_until(lambda: len(ridgeline.rows("status")) == 2)
    chaos.run()
    assert submit.poll() is None, "the sweep must outlast the faults"

    rows = json.loads(submit.communicate(timeout=900)[0])
    wanted = [
        (agent, model["name"], batch) for agent in "ab" for model in models for batch in (1, 2)
    ]
    assert sorted((row["agent"], row["model"], row["batch_size"]) for row in rows) == sorted(wanted)
    assert all(row["latency_s"] or row["error"] for row in rows)
    outcomes = Counter(row["status"] for row in rows)
    print(
        dict(chaos.counts),
        dict(outcomes),
        ridgeline.sql("SELECT state, count(*) FROM attempts GROUP BY 1"),
    )
    assert outcomes["ok"] > len(rows) / 2
    assert ridgeline.sql("PRAGMA integrity_check") == [("ok",)]
    assert ridgeline.sql("PRAGMA foreign_key_check") == []
    wait_until(lambda: ridgeline.sql("SELECT 1 FROM leases WHERE live") == [])
    assert list(ridgeline.folder.glob("state/**/spool/*")) == []
    for child in chaos.children.values():
        child.terminate()
        assert child.wait(30) == 0
    assert ridgeline.processes() == []


def test_an_agent_works_through_a_cut_and_returns_after_it(ridgeline, link):
    assert "needs a token" in ridgeline.serve(ADDRESS).log.read_text()
    agent = ridgeline.agent("a", "--token-file", ridgeline.token("agent"))
    ridgeline.rows(
        "submit", ridgeline.sweep(measure={"runs": 6, "cooldown_seconds": 0.25}), "--detach"
    )
    wait_until(lambda: "2 cases of tiny" in agent.log.read_text())
    link.cut()
    wait_until(lambda: "keeps trying" in agent.log.read_text())
    link.mend()
    mended = time.monotonic()
    wait_until(lambda: ridgeline.sql("SELECT status FROM results") == [("ok",), ("ok",)])
    print(f"back after {time.monotonic() - mended:.1f} s")
