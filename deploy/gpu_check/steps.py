"""Runs commands within one allowance of time, and logs all that they print."""

import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

GRACE_SECONDS = 5  # Between an interrupt, after which a command keeps what it has, and a kill.

Command = Sequence[str | Path]


class Steps:
    def __init__(self, log: IO[str], seconds: float) -> None:
        self.log = log
        self.end = time.monotonic() + seconds
        self.outcomes: list[str] = []
        self.failed = False

    def seconds_left(self) -> float:
        return max(self.end - time.monotonic(), 0)

    def say(self, text: str) -> None:
        print(text, flush=True)
        print(text, file=self.log, flush=True)

    def run(self, name: str, command: Command, seconds: float) -> str | None:
        """Returns its standard output, or None if it failed or ran out of time."""
        self.say(f"\n== {name}, within {seconds:.0f} s: {shlex.join(map(str, command))[:300]}")
        start = time.monotonic()
        output: list[str] = []
        try:
            outcome = self._follow(command, seconds, output)
        except OSError as error:
            outcome = f"FAILED to start: {error}"
        self.outcomes.append(f"{name}: {outcome}, {time.monotonic() - start:.0f} s")
        self.say(f"== {self.outcomes[-1]}")
        self.failed |= outcome != "ok"
        return "".join(output) if outcome == "ok" else None

    def _follow(self, command: Command, seconds: float, output: list[str]) -> str:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        )
        copiers = [
            threading.Thread(target=self._copy, args=pair, daemon=True)
            for pair in [(child.stdout, output), (child.stderr, [])]
        ]
        for copier in copiers:
            copier.start()
        try:
            status = child.wait(seconds)
            return "ok" if status == 0 else f"FAILED with status {status}"
        except subprocess.TimeoutExpired:
            child.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                child.wait(GRACE_SECONDS)
            return "FAILED, out of time"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            for copier in copiers:
                copier.join(1)

    def _copy(self, stream: IO[str], kept: list[str]) -> None:
        for line in stream:
            kept.append(line)
            self.say(line.rstrip("\n"))
