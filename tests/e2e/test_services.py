"""What the programs tell systemd, an administrator and a shell."""

import os
import re
import socket
import subprocess

import pytest
from conftest import BIN, ENDLESS, ROOT, wait_until


class Manager:
    """A real notify socket, which the programs that start next will use."""

    def __init__(self, ridgeline, address):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(address.replace("@", "\0"))
        self.socket.settimeout(60)
        ridgeline.env |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "60000000"}

    def until(self, wanted):
        """Returns the messages that came before."""
        return list(iter(lambda: self.socket.recv(4096).decode(), wanted))


@pytest.fixture(params=["path", "abstract"])
def address(request, tmp_path_factory):
    if request.param == "abstract":
        return f"@ridgeline-test-{os.getpid()}"
    return str(tmp_path_factory.mktemp("n") / "socket")


def test_the_coordinator_is_ready_once_it_listens(ridgeline, address):
    manager = Manager(ridgeline, address)
    server = ridgeline.start("coordinator", "serve", "--listen", "127.0.0.1:0")
    listening = re.search(r"STATUS=listening on (\S+)", " ".join(manager.until("READY=1")))
    assert ridgeline.rows("status", "--server", listening[1]) == []
    manager.until("WATCHDOG=1")
    manager.until("WATCHDOG=1")
    server.terminate()
    manager.until("STOPPING=1")
    assert server.wait(30) == 0
    manager.socket.close()


def test_a_coordinator_that_cannot_start_is_never_ready(ridgeline):
    ridgeline.serve()
    manager = Manager(ridgeline, f"@ridgeline-refused-{os.getpid()}")
    ridgeline.run("coordinator", "serve", "--listen", "127.0.0.1:0", status=1)
    manager.socket.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.socket.recv(4096)


def test_the_agent_feeds_the_watchdog_while_it_waits_and_while_it_works(ridgeline):
    server = ridgeline.serve()
    listen = ridgeline.env["RIDGELINE_SERVER"]
    server.terminate()
    server.wait()
    manager = Manager(ridgeline, f"@ridgeline-agent-{os.getpid()}")
    agent = ridgeline.start("agent", "run", "--name", "a")
    del ridgeline.env["NOTIFY_SOCKET"]
    assert "READY=1" in manager.until(f"STATUS=waiting for the coordinator at {listen}")
    manager.until("WATCHDOG=1")

    ridgeline.serve(listen)
    manager.until(f"STATUS=registered with {listen}")
    ridgeline.rows("submit", ridgeline.sweep(measure=ENDLESS), "--detach")
    wait_until(lambda: "2 cases of tiny" in agent.log.read_text())
    for _ in range(3):  # One may be from before the lease.
        manager.until("WATCHDOG=1")
    agent.terminate()
    manager.until("STOPPING=1")
    assert agent.wait(30) == 0


@pytest.mark.parametrize("program", ["coordinator", "agent"])
def test_the_version_has_the_commit_and_the_engines(ridgeline, program):
    first, *rest = ridgeline.run(program, "--version").stdout.splitlines()
    assert re.fullmatch(
        rf"{program} \d+\.\d+\.\d+ \(commit ([0-9a-f]{{12,}}(-dirty)?|unknown)\)", first
    )
    engines = dict(line.split(": ", 1) for line in rest if ": " in line)
    (cpu,) = (row for row in ridgeline.rows("devices", program="agent") if row["backend"] == "cpu")
    assert engines["cpu"] == cpu["engine_version"]
    assert engines["vulkan"].startswith("ggml ")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("coordinator su", ["submit"]),
        ("coordinator token ", ["create", "list", "revoke"]),
        ("coordinator token create --r", ["--role"]),
        ("coordinator submit query --dr", ["--dry-run"]),
        ("coordinator submit ", []),  # So the shell offers files.
        ("coordinator query --format j", ["json"]),
        ("agent run --ex", ["--exit-when-idle"]),
    ],
)
def test_bash_completes(typed, offered):
    script = """source <("$0" completion bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        "_ridgeline_$1"; echo "${COMPREPLY[@]}" """
    words = typed.split(" ")
    output = subprocess.check_output(["bash", "-c", script, BIN / words[0], *words], text=True)
    assert output.split() == offered


def test_the_agents_unit_makes_every_nvidia_node(tmp_path):
    unit = (ROOT / "deploy" / "systemd" / "ridgeline-agent.service").read_text()
    script = re.search(r"^ExecStartPre=.*? -c '(.*modprobe.*)'$", unit, re.MULTILINE)[1]
    for minor in (0, 3):
        (tmp_path / "gpus" / str(minor)).mkdir(parents=True)
        (tmp_path / "gpus" / str(minor) / "information").write_text(f"Device Minor: \t {minor}\n")
    (tmp_path / "nvidia-modprobe").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "nvidia-modprobe").chmod(0o755)
    calls = subprocess.check_output(
        ["sh", "-c", script.replace("/proc/driver/nvidia", str(tmp_path))],
        env={"PATH": f"{tmp_path}:/usr/bin:/bin"},
        text=True,
    )
    assert calls.splitlines()[1:] == ["-c 255", "-c 0", "-c 3", "-u -c 0"]
