"""The runner's end of the pipe protocol."""

import json
import os
import sys
import traceback
from array import array
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from ridgeline_runner.phases import Trial, Work
from ridgeline_runner.runner import Placement, Runner, Setup, Unsupported

VERSION = 1
Message = dict[str, Any]


class _Session:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.trial: Trial | None = None

    def answer(self, request: Message) -> list[Message]:
        match request["type"]:
            case "describe":
                return [{"type": "described", "version": VERSION, "backends": self._backends()}]
            case "load":
                named = {
                    key: request["setup"][key]
                    for key in ("backend", "device", "precision", "threads")
                }
                placement = self.runner.load(Setup(Path(request["model"]["folder"]), **named))
                return [{"type": "loaded"} | Placement(*placement)._asdict()]
            case "start":
                self.trial = self._trial(request)
                self.runner.release_memory()
                on_gpu = self.runner.take_peak_memory() is not None
                # The first run fills a GPU's allocator, and makes an optimizer's state.
                if on_gpu or self.trial.work.phase == "train":
                    self.trial.run()
                return []
            case "score":
                scores = self._trial(request).score()
                with open(request["path"], "wb") as file:
                    for logits in scores:
                        array("f", logits).tofile(file)
                return []
            case "run" if self.trial:
                return [self._run(self.trial)]
        raise Unsupported(f"this runner takes no {request['type']} request now")

    def _backends(self) -> list[Message]:
        devices = self.runner.devices()
        return [
            {
                "name": name,
                "engine_version": self.runner.version,
                "devices": [asdict(device) for device in devices if device.backend == name],
            }
            for name in dict.fromkeys(device.backend for device in devices)
        ]

    def _trial(self, request: Message) -> Trial:
        self.trial = None
        work = Work(**{field.name: request["work"][field.name] for field in fields(Work)})
        return Trial(self.runner, work, request["tokens"])

    def _run(self, trial: Trial) -> Message:
        work = trial.work
        return {
            "type": "ran",
            "seconds": trial.run(),
            "prompt_tokens": 0
            if work.phase == "decode"
            else work.batch_size * work.sequence_length,
            "new_tokens": work.batch_size * work.new_tokens,
            "peak_memory_bytes": self.runner.take_peak_memory(),
        }


def _failure(error: Exception) -> Message:
    if isinstance(error, Unsupported):
        return {"type": "failed", "fault": "unsupported", "message": str(error)}
    traceback.print_exception(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    name = type(error).__name__
    return {
        "type": "failed",
        "fault": "out_of_memory" if name.endswith("MemoryError") else "internal",
        "message": f"{name} at {Path(place.filename).name}:{place.lineno}: {error}",
    }


def serve(runner: Runner) -> None:
    """Answers an agent until stdin closes. From now on, what is printed goes to stderr."""
    if sys.stdin.isatty():
        sys.exit("An agent starts this program. Try `agent selftest --engines FILE --engine NAME`.")
    events = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    sys.stdout.flush()  # Whatever the imports printed is still in its buffer.
    session = _Session(runner)
    for line in sys.stdin.buffer:
        try:
            answers = [*session.answer(json.loads(line)), {"type": "done"}]
        except Exception as error:
            answers = [_failure(error)]
        print(*map(json.dumps, answers), sep="\n", file=events, flush=True)
