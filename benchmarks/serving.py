"""Sets the serve phase beside GuideLLM on one llama-server, and holds 1,000 streams."""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

import psutil
from harness.llama import TOOLS, compiled_ggml, gguf_of
from harness.programs import ROOT, Database, Row, describe, scratch_database, this_cpu
from harness.turns import median_ratio, take_turns

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
USERS, PROMPT, NEW_TOKENS, SECONDS = 4, 32, 48, 25


@contextmanager
def running(command: list[object], **variables: str) -> Iterator[tuple[psutil.Process, str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [*map(str, command), "--port", str(port)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(words, env=os.environ | variables, stdout=quiet, stderr=quiet) as server:
        try:
            time.sleep(3)
            yield psutil.Process(server.pid), f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def cores_used(command: list[str], server: psutil.Process) -> float:
    """By the command and its children, while the server is busy. Starting up does not count."""
    tool = psutil.Popen(command, stdout=subprocess.DEVNULL)
    used: dict[int, float] = {}
    seconds = busy = 0.0
    while tool.poll() is None:
        start, before, served = time.monotonic(), sum(used.values()), sum(server.cpu_times()[:2])
        time.sleep(0.5)
        try:
            used |= {one.pid: sum(one.cpu_times()[:2]) for one in [tool, *tool.children(True)]}
        except psutil.NoSuchProcess:
            continue
        if sum(server.cpu_times()[:2]) - served > 0.1:
            seconds += sum(used.values()) - before
            busy += time.monotonic() - start
    if tool.returncode != 0:
        sys.exit(f"{command[0]} failed")
    return seconds / busy


def with_ridgeline(
    database: Database, server: psutil.Process, url: str, users: int, seconds: int
) -> Row:
    engine = {"kind": "openai", "url": f"{url}/v1", "device_name": "CPU", "model": MODEL}
    sweep = {"engines": "it", "models": MODEL, "phases": "serve", "batch_sizes": users}
    sizes = {"sequence_lengths": PROMPT, "new_tokens": NEW_TOKENS}
    measure = {"measure": {"max_seconds": seconds, "percentile": 50}}
    engines, file = database.folder / "engines.yaml", database.folder / "sweep.yaml"
    engines.write_text(json.dumps({"it": engine | {"max_requests": users}}))
    file.write_text(json.dumps(sweep | sizes | measure))
    cores = cores_used(database.command("submit", str(file), "--engines", str(engines)), server)
    return database.rows("query")[-1] | {"cores": cores}


def with_guidellm(database: Database, server: psutil.Process, url: str) -> Row:
    file = database.folder / "benchmarks.json"
    options = {
        "backend": f"kind=openai_http,target={url},request_format=/v1/completions",
        "profile": f"kind=concurrent,streams={USERS},warmup=4,cooldown=3",
        "constraint": f"kind=max_duration,seconds={SECONDS + 7}",
        "tokenizer": f"kind=hf_auto,model={MODEL}",
        "data": f"kind=synthetic_text,prompt_tokens={PROMPT},output_tokens={NEW_TOKENS}",
        "output": f"kind=json,path={file}",
    }
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    cores = cores_used(
        [sys.executable, "-m", "guidellm", "run", *flags, "--disable-console"], server
    )
    database.rows("import", str(file), "--model", MODEL)
    return database.rows("query")[-1] | {"cores": cores}


def beside_guidellm(database: Database, rounds: int) -> None:
    command: list[object] = [TOOLS / "llama-server", "-m", gguf_of(MODEL, "q8_0"), "-np", USERS]
    # One thread leaves the generator a core. One forced token keeps every answer valid text.
    command += ["-t", 1, "-c", 256 * USERS, "--no-cache-prompt", "-cram", 0, "-l", "260+1000"]
    with running(command, LD_PRELOAD=compiled_ggml(avx2_only=False)) as (server, url):
        tools = {
            "ours": partial(with_ridgeline, database, server, url, USERS, SECONDS),
            "theirs": partial(with_guidellm, database, server, url),
        }
        rows = take_turns(tools, rounds)
    for column in ("tokens_per_sec", "ttft_s", "tpot_s", "cores"):
        ours, theirs = ([row[column] for row in rows[tool]] for tool in tools)
        ratio = median_ratio(ours, theirs)
        print(f"{column}: {median(ours):.3g}, GuideLLM {median(theirs):.3g}, {ratio:.3f}×")


def many_streams(database: Database) -> None:
    command: list[object] = [sys.executable, ROOT / "tests/e2e/stand_in_server.py"]
    with running([*command, "--first", 2, "--step", 0.1]) as (server, url):
        row = with_ridgeline(database, server, url, 1000, 10)
    print(f"1,000 streams with known delays of 2 s and 0.1 s, on {row['cores']:.2f} cores:")
    print(
        *(
            f"{column} {row[column]}"
            for column in ("ttft_s", "tpot_s", "tokens_per_sec", "failed_requests", "flags")
        ),
        sep=", ",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print(describe(this_cpu()))
    with scratch_database() as database:
        many_streams(database)
        beside_guidellm(database, rounds)


if __name__ == "__main__":
    main()
