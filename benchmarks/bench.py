"""Sets the time and the rates of `coordinator bench` beside llama-bench's."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from harness.llama import gguf_of, native_environment
from harness.programs import Database, Row, describe, scratch_database, this_cpu
from harness.turns import median_ratio, take_turns

LLAMA = ("--engine", "llama.cpp")


def seeded_llama() -> Path:
    """llama-3.2-1b's shape, as Ridgeline writes it for llama.cpp."""
    file = Path(sys.prefix) / "converted" / "llama-3.2-1b.q4_k_m.gguf"
    if not file.exists():
        with scratch_database() as database:
            os.environ["XDG_CACHE_HOME"] = str(database.folder)
            model = ("llama-3.2-1b", "--weights", "random", "--precision", "q4_k_m")
            database.rows("bench", *model, *LLAMA, "-p", "1", "-n", "0", "-r", "1")
            shutil.move(next(database.folder.rglob("*.gguf")), file)
    return file


def timed(rates: Callable[[], list[float]]) -> Row:
    start = time.monotonic()
    prefill, decode = rates()
    return {"seconds": time.monotonic() - start, "prefill": prefill, "decode": decode}


def with_ridgeline(database: Database, file: Path, *flags: str) -> Row:
    def rates() -> list[float]:
        rows = sorted(
            database.rows("bench", str(file), *flags), key=lambda row: row["phase"], reverse=True
        )
        return [row["tokens_per_sec"] for row in rows]

    return timed(rates)


def with_llama_bench(file: Path, *flags: str) -> Row:
    def rates() -> list[float]:
        command = ["llama-bench", "-m", str(file), "-o", "json", *flags]
        tests = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
        return [median(test["samples_ts"]) for test in tests]

    return timed(rates)


def measure(file: Path, rounds: int, short_rounds: int) -> None:
    with scratch_database() as database:
        os.environ["XDG_CACHE_HOME"] = str(database.folder)
        first = with_ridgeline(database, file, *LLAMA)["seconds"]
        tools = {
            "ours": lambda: with_ridgeline(database, file, *LLAMA),
            "theirs": lambda: with_llama_bench(file),
        }
        ours, theirs = (
            [run["seconds"] for run in runs] for runs in take_turns(tools, rounds).values()
        )
        print(f"{file.name}: {median(ours):.1f} s, and {first:.1f} s at first", end="; ")
        print(f"llama-bench {median(theirs):.1f} s; {median_ratio(ours, theirs):.2f}×", flush=True)

        # Short runs, so that both tools meet the machine at one speed.
        same = ("-p", "128", "-n", "32", "-r", "3")
        tools = {
            "ours": lambda: with_ridgeline(database, file, *LLAMA, *same),
            "theirs": lambda: with_llama_bench(file, *same, "-fa", "1"),
        }
        runs = take_turns(tools, short_rounds)
        for phase in ("prefill", "decode"):
            ours, theirs = ([run[phase] for run in runs[tool]] for tool in tools)
            print(
                f"  {phase}: {median(ours):.1f} tokens/s, {median_ratio(ours, theirs):.3f} of its",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--short-rounds", type=int, default=15)
    parser.add_argument("--model", choices=["smollm2", "llama"])
    options = parser.parse_args()
    os.environ.update(native_environment())
    print(describe(this_cpu()))
    if options.model != "llama":
        measure(
            gguf_of("HuggingFaceTB/SmolLM2-135M-Instruct", "q4_k_m"),
            options.rounds,
            options.short_rounds,
        )
    if options.model != "smollm2":
        measure(seeded_llama(), options.rounds, options.short_rounds)


if __name__ == "__main__":
    main()
