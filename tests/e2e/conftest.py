"""Runs the real executables, with every folder that they write to inside the test's own."""

import json
import os
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("RIDGELINE_BIN", ROOT / "build" / "bin"))
DATA = ROOT / "tests" / "data"
TINY = {"name": "tiny", "layers": 2, "width": 32, "heads": 2, "vocab": 128, "context": 512}
# So many runs that a case goes on until something stops it.
ENDLESS = {"warmup": 100_000, "runs": 100_000}


def stand_in(*arguments, **keys):
    """Declares the stand-in server."""
    script = [sys.executable, str(ROOT / "tests/e2e/stand_in_server.py")]
    command = [*script, "--model", "{model}", "--port", "{port}", *map(str, arguments)]
    return {"kind": "openai", "command": command, "devices": ["cpu"], "precision": "fp32"} | keys


def running_stand_in(ridgeline, *arguments, **keys):
    """Starts the stand-in server, and declares it by its URL."""
    script = [sys.executable, ROOT / "tests/e2e/stand_in_server.py", "--port", "0"]
    server = subprocess.Popen([*script, *map(str, arguments)], stdout=subprocess.PIPE)
    ridgeline.children.append(server)
    url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
    usual = {"kind": "openai", "url": url, "device_name": "Far", "model": "their/model"}
    return usual | {"max_requests": 8} | keys


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


class Ridgeline:
    def __init__(self, folder):
        self.folder = folder
        self.database = folder / "data" / "ridgeline" / "results.db"
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("RIDGELINE_", "HF_"))}
        self.env |= {
            "XDG_DATA_HOME": str(folder / "data"),
            "XDG_STATE_HOME": str(folder / "state"),
            "XDG_CACHE_HOME": str(folder / "cache"),
            "HF_HUB_OFFLINE": "1",
            "RIDGELINE_PYTHON": sys.executable,
            "RIDGELINE_PROBE_PASSES": "1",  # Every test has a new database, and so calibrates.
            "RIDGELINE_HOST_LOCK": str(folder / "host.lock"),
        }
        # On a machine with GPUs, the tests still count on the CPU alone.
        self.env |= {"CUDA_VISIBLE_DEVICES": "", "ROCR_VISIBLE_DEVICES": ""}
        self.children = []
        self.programs = BIN
        self.prefixes = {}  # By program: a command to run it under.

    def start(self, program, *arguments):
        """The child's stderr goes to the file `child.log`."""
        log = self.folder / f"{len(self.children)}.log"
        with log.open("w") as stderr:
            child = subprocess.Popen(
                [*self.prefixes.get(program, []), self.programs / program, *map(str, arguments)],
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        child.log = log
        self.children.append(child)
        return child

    def run(self, program, *arguments, status=0, stdin=""):
        child = self.start(program, *arguments)
        stdout, _ = child.communicate(stdin, timeout=900)
        done = subprocess.CompletedProcess(
            arguments, child.returncode, stdout, child.log.read_text()
        )
        assert done.returncode == status, done.stderr + stdout
        return done

    def rows(self, *arguments, status=0, program="coordinator"):
        return json.loads(self.run(program, *arguments, "--format", "json", status=status).stdout)

    def sweep(self, **keys):
        file = self.folder / "sweep.yaml"
        defaults = {"models": [TINY], "sequence_lengths": 16, "batch_sizes": [1, 2]}
        file.write_text(json.dumps(defaults | {"measure": {"warmup": 1, "runs": 6}} | keys))
        return file

    def submit(self, status=0, **keys):
        return self.rows("submit", self.sweep(**keys), status=status)

    def declare(self, **engines):
        """Gives the flags that name a new engines file."""
        file = self.folder / "engines.yaml"
        file.write_text(json.dumps(engines))
        return "--engines", file

    def submit_with(self, declared, status=0, **keys):
        """Runs the tiny checkpoint through each declared engine."""
        keys = {"models": [str(DATA / "tiny-gpt2")], "engines": list(declared)} | keys
        return self.rows("submit", self.sweep(**keys), *self.declare(**declared), status=status)

    def serve(self, listen="127.0.0.1:0", *arguments):
        """Starts a coordinator that later commands use."""
        server = self.start("coordinator", "serve", "--listen", listen, *arguments)
        found = wait_until(lambda: re.search(r"listening on (\S+)", server.log.read_text()))
        self.env["RIDGELINE_SERVER"] = found[1]
        return server

    def token(self, role, *arguments):
        """Returns the file that holds a new token."""
        file = self.folder / f"{len(self.children)}.token"
        file.write_text(
            self.run("coordinator", "token", "create", "--role", role, *arguments).stdout
        )
        return file

    def sql(self, statement, database=None):
        with closing(sqlite3.connect(database or self.database)) as connection, connection:
            return connection.execute(statement).fetchall()

    def agent(self, name, *arguments):
        agent = self.start("agent", "run", "--name", name, *arguments)
        wait_until(lambda: "registered" in agent.log.read_text())
        return agent

    def processes(self, name=None):
        """The live processes that this test started, however indirectly."""
        marker = f"RIDGELINE_HOST_LOCK={self.env['RIDGELINE_HOST_LOCK']}".encode()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                ours = marker in (process / "environ").read_bytes()
                if ours and name in (None, (process / "comm").read_text().strip()):
                    found.append(int(process.name))
            except OSError:
                continue
        return found

    def ask_runner(self, *requests, runner="runner-torch"):
        stdin = "".join(json.dumps(request) + "\n" for request in requests)
        events = list(map(json.loads, self.run(runner, stdin=stdin).stdout.splitlines()))
        assert [event for event in events if event["type"] == "failed"] == []
        return events


@pytest.fixture
def ridgeline(tmp_path):
    ridgeline = Ridgeline(tmp_path)
    yield ridgeline
    for child in ridgeline.children:
        child.kill()
        child.wait()
    wait_until(lambda: not ridgeline.processes())


@pytest.fixture
def browser(tmp_path):
    from browser import PROGRAM, Browser  # It imports this file.

    if not PROGRAM and not os.environ.get("CI"):
        pytest.skip("this needs Chromium")
    browser = Browser(tmp_path / "browser")
    yield browser
    browser.close()
