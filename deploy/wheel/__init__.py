"""Starts the programs that lie in this package."""

import os
import signal
import sys
from pathlib import Path


def _become(program: str) -> None:
    os.environ.setdefault("RIDGELINE_PYTHON", sys.executable)  # For `plot`.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python's own choice would be inherited.
        signal.signal(ignored, signal.SIG_DFL)
    path = Path(__file__).with_name("bin") / program
    os.execv(path, [str(path), *sys.argv[1:]])


def coordinator() -> None:
    _become("coordinator")


def agent() -> None:
    _become("agent")
