"""Drives Ridgeline's executables."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build" / "bin"

Row = dict[str, Any]

# The study's grid.
LENGTHS = [16, 32, 64, 128, 256]
BATCHES = [1, 2, 4, 8]

# A model of about 2,300 weights.
SPECK = {"name": "speck", "layers": 2, "width": 8, "heads": 1, "vocab": 32, "context": 32}

# Idle threads spin for a while, and would take cores from whoever runs next.
SPIN_SECONDS = 0.25


def this_cpu() -> Row:
    """The CPU's row of `agent devices`."""
    rows = json.loads(subprocess.check_output([BIN / "agent", "devices", "--format", "json"]))
    return next(row for row in rows if row["device_kind"] == "cpu")


def describe(cpu: Row) -> str:
    return f"{cpu['device_name']}, {cpu['usable_cores']} threads, {cpu['engine_version']}"


def work(phase: str, length: int, batch: int, new_tokens: int = 0) -> Row:
    return {
        "phase": phase,
        "sequence_length": length,
        "batch_size": batch,
        "new_tokens": new_tokens,
    }


class Runner:
    """runner-torch with a checkpoint loaded, over the pipe protocol that agents use."""

    def __init__(
        self,
        folder: str,
        threads: int,
        kernels: str = "tuned",
        precision: str = "fp32",
        quality: bool = False,
    ) -> None:
        self.process = subprocess.Popen(
            [BIN / "runner-torch"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.setup = {
            "backend": "cpu",
            "precision": precision,
            "kernels": kernels,
            "threads": threads,
        }
        # The gate's reference is kept for as long as the file stays the same.
        model = {
            "folder": folder,
            "digest": f"{Path(folder).name}-{Path(folder).stat().st_mtime_ns}",
        }
        cache = str(ROOT / "build" / "reference-logits")
        events = self.ask(
            type="load",
            model=model,
            setup=self.setup,
            reference_cache=cache,
            narrates=True,
            quality=quality,
        )
        self.perplexity = events[-1]["perplexity"]

    def ask(self, **request: Any) -> list[Row]:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        events: list[Row] = []
        for line in self.process.stdout:
            event = json.loads(line)
            if event["type"] == "done":
                return events
            if event["type"] == "failed" or event.get("failure"):
                raise RuntimeError(f"the runner failed: {line}")
            events.append(event)
        raise RuntimeError("the runner died")

    def logits(self, case: Row, prompts: list[int]) -> bytes:
        """Raw fp32, as [batch, positions, vocab]."""
        with tempfile.NamedTemporaryFile() as file:
            self.ask(type="write_logits", work=case, prompts=prompts, path=file.name)
            return file.read()


class Database:
    """Embedded coordinator commands on one database."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "results.db"

    def command(self, name: str, *arguments: str) -> list[str]:
        return [str(BIN / "coordinator"), name, "--db", str(self.path), *arguments]

    @contextmanager
    def serve(self, *arguments: str) -> Iterator[tuple[subprocess.Popen[bytes], str]]:
        """Gives a coordinator and its address, and kills it afterwards."""
        log = self.folder / "serve.log"
        with log.open("w") as stderr:
            server = subprocess.Popen(
                self.command("serve", "--listen", "127.0.0.1:0", *arguments), stderr=stderr
            )
        try:
            while not (found := re.search(r"listening on (\S+)", log.read_text())):
                if server.poll() is not None:
                    raise RuntimeError(log.read_text())
                time.sleep(0.05)
            yield server, found[1]
        finally:
            server.kill()
            server.wait()

    def rows(self, name: str, *arguments: str) -> list[Row]:
        command = self.command(name, *arguments, "--format", "json")
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr}{done.stdout}")
        return list(json.loads(done.stdout))

    def submit(self, *flags: str, **sweep: Any) -> list[Row]:
        file = self.folder / "sweep.yaml"
        file.write_text(json.dumps(sweep))
        return self.rows("submit", os.fspath(file), *flags)


@contextmanager
def scratch_database() -> Iterator[Database]:
    with tempfile.TemporaryDirectory() as folder:
        yield Database(Path(folder))
