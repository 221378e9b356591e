"""Sets `tune` beside a full grid and beside llama-optimus, and has llama-bench time its gain."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from harness.llama import gguf_of, native_environment
from harness.programs import Database, Row, describe, scratch_database, this_cpu
from harness.turns import median_ratio, take_turns

LENGTH, LONG_PROMPT, NEW_TOKENS = 128, 512, 16
UBATCHES = [64, 128, 256, 512, 1024, 2048, 4096]


def rate_of(file: Path, phase: str, flags: list[str], length: int = LENGTH) -> float:
    work = (
        ["-p", 0, "-n", NEW_TOKENS, "-d", length] if phase == "decode" else ["-p", length, "-n", 0]
    )
    command = ["llama-bench", "-m", file, "-o", "json", "-r", 2, *work, *flags]
    (test,) = json.loads(
        subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)
    )
    return float(median(test["samples_ts"]))


def flags_of(row: Row) -> list[str]:
    settings = {"flash_attn": "on", "ubatch": 512} | json.loads(row["settings"])
    flash = str(int(settings["flash_attn"] == "on"))
    return ["-t", str(row["threads"]), "-fa", flash, "-ub", str(settings["ubatch"]), "-b", "4096"]


def full_grid(database: Database, file: Path, phase: str) -> Row:
    """Its fastest row."""
    engines = database.folder / "engines.yaml"
    engines.write_text("llama: {kind: llama.cpp}")
    work = {"sequence_lengths": LENGTH, "batch_sizes": 1} | (
        {"new_tokens": NEW_TOKENS} if phase == "decode" else {}
    )
    rows = database.submit(
        "--engines",
        str(engines),
        models=str(file),
        engines="llama",
        phases=phase,
        settings={"flash_attn": ["on", "off"], "ubatch": UBATCHES},
        threads=[1, 2],
        **work,
    )
    return max(rows, key=lambda row: row["tokens_per_sec"])


def llama_optimus(file: Path, phase: str, trials: int) -> list[str]:
    """Its choice, as llama-bench's flags. What it runs after choosing is not waited for."""
    tools = Path(shutil.which("llama-bench") or "").parent
    command = [Path(sys.prefix) / "bin/llama-optimus", "--model", file, "--llama-bin", tools]
    options = ["--metric", "tg" if phase == "decode" else "pp", "--trials", trials, "--repeat", 2]
    options += ["--n-tokens", NEW_TOKENS if phase == "decode" else LENGTH // 2, "--no-warmup"]
    options += ["--ngl-max", 0, "--override-mode", "none"]
    with subprocess.Popen(
        [*map(str, command), *map(str, options)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        start_new_session=True,
    ) as tuner:
        for line in tuner.stdout or []:
            if found := re.search(r" (-t \d+ --batch-size .* --flash-attn \d) -n 128", line):
                os.killpg(tuner.pid, 9)
                return found[1].split()
    sys.exit("llama-optimus chose nothing")


def check_gain(file: Path, rounds: int) -> None:
    """llama.cpp's own defaults may leave nothing to gain, so this engine's owner chose badly."""
    engine = {"kind": "llama.cpp", "args": ["--flash-attn", "{attention}"]}
    with scratch_database() as database:
        engines = database.folder / "engines.yaml"
        engines.write_text(
            json.dumps({"slow": engine | {"settings": {"attention": ["off", "on"]}}})
        )
        work = ("--phase", "prefill", "--sequence-length", str(LONG_PROMPT))
        (tuned,) = database.rows("tune", str(file), "--engines", str(engines), *work)
    chosen = json.loads(tuned["settings"])
    sides = {
        "tuned": tuned | {"settings": json.dumps(chosen | {"flash_attn": chosen["attention"]})},
        "usual": {"settings": '{"flash_attn": "off"}', "threads": this_cpu()["usable_cores"]},
    }
    rates = take_turns(
        {
            name: partial(rate_of, file, "prefill", flags_of(row), LONG_PROMPT)
            for name, row in sides.items()
        },
        rounds,
    )
    gain, low, high = (tuned[f"speedup{end}"] for end in ("", "_low", "_high"))
    print(f"from a slow default, {chosen} gains {gain:.3f}× ({low:.3f} to {high:.3f})", end="; ")
    ratios = [ours / usual for ours, usual in zip(*rates.values(), strict=True)]
    first, middle, third = quantiles(ratios)
    print(f"by llama-bench {middle:.3f}×, with quartiles of {first:.3f} and {third:.3f}")


def race_peers(file: Path, phase: str, rounds: int) -> None:
    with scratch_database() as database:
        start = time.monotonic()
        (tuned,) = database.rows(
            "tune", str(file), "--phase", phase, "--sequence-length", str(LENGTH)
        )
        seconds = time.monotonic() - start
        print(f"tune, in {seconds:.0f} s: {flags_of(tuned)}. {tuned['findings']}", flush=True)
        start = time.monotonic()
        best = flags_of(full_grid(database, file, phase))
        print(f"the grid, in {time.monotonic() - start:.0f} s: {best}", flush=True)

    start = time.monotonic()
    llama_optimus(file, phase, trials=2)
    trials = round(seconds / (time.monotonic() - start) * 3)  # It has 2 + 2 × trials.
    start = time.monotonic()
    theirs = llama_optimus(file, phase, trials)
    print(f"llama-optimus, in {time.monotonic() - start:.0f} s: {theirs}", flush=True)

    usual = flags_of({"settings": "{}", "threads": this_cpu()["usable_cores"]})
    choices = {
        "tune": flags_of(tuned),
        "the default": usual,
        "the grid": best,
        "llama-optimus": theirs,
    }
    rates = take_turns(
        {name: partial(rate_of, file, phase, flags) for name, flags in choices.items()},
        rounds,
    )
    for name in list(choices)[1:]:
        ratio = median_ratio(rates["tune"], rates[name])
        print(f"by llama-bench, tune's choice is {ratio:.3f}× {name}'s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phase", choices=["decode", "prefill"], default="decode")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--part", choices=["peers", "gain"])
    options = parser.parse_args()
    os.environ.update(native_environment())
    file = gguf_of("HuggingFaceTB/SmolLM2-135M-Instruct", "q8_0")
    print(describe(this_cpu()))
    if options.part != "gain":
        race_peers(file, options.phase, options.rounds)
    if options.part != "peers":
        check_gain(file, options.rounds)


if __name__ == "__main__":
    main()
