"""Sets other engines' rows beside llama-bench of the same build, and beside a plain timing loop."""

import argparse
import json
import os
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import torch
from harness import oracle
from harness.beside import declare_peers
from harness.llama import compiled_ggml, run
from harness.programs import Database, describe, scratch_database, this_cpu
from harness.turns import median_ratio, seconds_of, take_turns

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH, STEPS, RUNS = 128, 16, 3
Times = dict[str, float]  # Seconds, by the phase.


def rows_of(database: Database, engine: str, precision: str) -> Times:
    keys = {"models": MODEL, "engines": engine, "precisions": precision, "batch_sizes": 1}
    sweep = keys | {
        "phases": ["prefill", "decode"],
        "sequence_lengths": LENGTH,
        "new_tokens": STEPS,
    }
    file = database.folder / "sweep.yaml"
    file.write_text(json.dumps(sweep | {"measure": {"warmup": 1, "runs": RUNS}}))
    rows = database.rows("submit", str(file), "--engines", str(database.folder / "engines.yaml"))
    return {row["phase"]: row["latency_s"] for row in rows}


def llama_bench(database: Database, threads: int) -> Times:
    (file,) = database.folder.glob("ridgeline/gguf/*.gguf")

    def seconds(*sizes: object) -> float:
        flags = ["-m", file, "-t", threads, "-dev", "none", "-ngl", 0, "-fa", 1, "-r", RUNS]
        log = run(
            "llama-bench", *flags, *sizes, "-o", "jsonl", env={"LD_PRELOAD": compiled_ggml(False)}
        )
        return float(median(json.loads(log.splitlines()[0])["samples_ns"])) / 1e9

    return {
        "prefill": seconds("-p", LENGTH, "-n", 0),
        "decode": seconds("-p", 0, "-n", STEPS, "-d", LENGTH) / STEPS,
    }


def plain_loop(model: Any) -> Times:
    prompt = torch.randint(1000, (1, LENGTH))

    def steps(output: Any) -> None:
        for _ in range(STEPS):
            output = model(output.logits.argmax(-1), past_key_values=output.past_key_values)

    prefill = partial(model, prompt, logits_to_keep=1)
    with torch.no_grad():
        prefills = [seconds_of(prefill) for _ in range(1 + RUNS)]
        decodes = [seconds_of(partial(steps, prefill())) for _ in range(1 + RUNS)]
    return {"prefill": median(prefills[1:]), "decode": median(decodes[1:]) / STEPS}


def compare(
    title: str, ours: Callable[[], Times], theirs: Callable[[], Times], rounds: int
) -> None:
    times = take_turns({"ours": ours, "theirs": theirs}, rounds)
    for phase in ("prefill", "decode"):
        rows, plain = ([each[phase] for each in times[side]] for side in ("ours", "theirs"))
        print(
            f"{phase}: {1000 * median(rows):.1f} ms, {median_ratio(rows, plain):.3f} of {title}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    cpu = this_cpu()
    print(describe(cpu))
    threads = cpu["usable_cores"]
    torch.set_num_threads(threads)
    model = oracle.load(MODEL)
    with scratch_database() as database:
        declare_peers(database.folder)
        # The GGUF file then lies there, and the checkpoint stays where it is.
        os.environ["HF_HUB_CACHE"] = oracle.cached_folder(MODEL).rsplit("/", 3)[0]
        os.environ["XDG_CACHE_HOME"] = str(database.folder)
        compare(
            "llama-bench",
            partial(rows_of, database, "llama.flash", "q8_0"),
            partial(llama_bench, database, threads),
            rounds,
        )
        compare(
            "a plain loop",
            partial(rows_of, database, "transformers", "fp32"),
            partial(plain_loop, model),
            rounds,
        )


if __name__ == "__main__":
    main()
