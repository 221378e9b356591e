"""Sets the serve phase beside GuideLLM on one llama-server, and holds 1,000 streams."""

import argparse
import json
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from harness.llama import TOOLS, compiled_ggml, gguf_of
from harness.programs import ROOT, Database, Row, describe, scratch_database, this_cpu
from harness.turns import median_ratio, take_turns

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
USERS, PROMPT, NEW_TOKENS, SECONDS, TURNS = 4, 32, 48, 25, 5
SYNTHETIC = {"sequence_lengths": PROMPT, "new_tokens": NEW_TOKENS}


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
    database: Database, server: psutil.Process, url: str, load: Row, api: str = "completions"
) -> Row:
    engine = {"kind": "openai", "url": f"{url}/v1", "device_name": "CPU", "model": MODEL}
    sweep: Row = {"engines": "it", "models": MODEL, "phases": "serve"}
    sweep |= {"measure": {"max_seconds": SECONDS, "percentile": 50}} | load
    engines, file = database.folder / "engines.yaml", database.folder / "sweep.yaml"
    engines.write_text(json.dumps({"it": engine | {"max_requests": 1000, "api": api}}))
    file.write_text(json.dumps(sweep))
    cores = cores_used(database.command("submit", str(file), "--engines", str(engines)), server)
    return database.rows("query")[-1] | {"cores": cores}


def with_guidellm(database: Database, server: psutil.Process, url: str, load: Row) -> Row:
    file = database.folder / "benchmarks.json"
    options = {
        "backend": f"kind=openai_http,target={url},request_format=/v1/completions",
        "profile": f"kind=concurrent,streams={USERS},warmup=4,cooldown=3",
        "constraint": f"kind=max_duration,seconds={SECONDS + 7}",
        "tokenizer": f"kind=hf_auto,model={MODEL}",
        "data": f"kind=synthetic_text,prompt_tokens={PROMPT},output_tokens={NEW_TOKENS}",
        "output": f"kind=json,path={file}",
    } | load
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    cores = cores_used(
        [sys.executable, "-m", "guidellm", "run", *flags, "--disable-console"], server
    )
    database.rows("import", str(file), "--model", MODEL)
    return database.rows("query")[-1] | {"cores": cores}


def compare(tools: dict[str, Callable[[], Row]], rounds: int) -> None:
    rows = take_turns(tools, rounds)
    for column in ("tokens_per_sec", "ttft_s", "tpot_s", "cores"):
        ours, theirs = ([row[column] for row in rows[tool]] for tool in tools)
        ratio = median_ratio(ours, theirs)
        print(f"{column}: {median(ours):.3g}, GuideLLM {median(theirs):.3g}, {ratio:.3f}×")


def llama_server(*flags: object) -> AbstractContextManager[tuple[psutil.Process, str]]:
    # One thread leaves the generator a core. One forced token keeps every answer valid text.
    command: list[object] = [TOOLS / "llama-server", "-m", gguf_of(MODEL, "q8_0"), "-t", 1, *flags]
    return running(
        [*command, "-cram", 0, "-l", "260+1000"], LD_PRELOAD=compiled_ggml(avx2_only=False)
    )


def single_requests(database: Database, rounds: int) -> None:
    with llama_server("-np", USERS, "-c", 256 * USERS, "--no-cache-prompt") as (server, url):
        load = SYNTHETIC | {"batch_sizes": USERS}
        ours = partial(with_ridgeline, database, server, url, load)
        compare({"ours": ours, "theirs": partial(with_guidellm, database, server, url, {})}, rounds)


def write_conversations(ours: Path, theirs: Path, new_tokens: int) -> None:
    """The same ones in each tool's form."""
    words = [
        word for word in (ROOT / "model/text/quality.txt").read_text().split() if word.isalpha()
    ]
    choose = random.Random(0).choices
    talks = [[" ".join(choose(words, k=100)) for _ in range(TURNS)] for _ in range(50)]
    with ours.open("w") as own, theirs.open("w") as other:
        for talk in talks:
            messages = [
                {"role": role, "content": text} for text in talk for role in ("user", "assistant")
            ]
            print(json.dumps({"messages": messages}), file=own)
            entry: Row = {f"prompt_{turn}": text for turn, text in enumerate(talk)}
            entry |= {f"output_tokens_count_{turn}": new_tokens for turn in range(TURNS)}
            print(json.dumps(entry), file=other)


def conversations(database: Database, rounds: int) -> None:
    files = database.folder / "ours.jsonl", database.folder / "theirs.jsonl"
    write_conversations(*files, new_tokens=16)
    with llama_server("-np", 1, "-c", 1024) as (server, url):
        ours = {"prompts": str(files[0]), "turns": TURNS, "new_tokens": 16, "batch_sizes": 1}
        theirs = {
            "backend": f"kind=openai_http,target={url},request_format=/v1/chat/completions",
            "profile": "kind=concurrent,streams=1",
            "data": f"kind=json_file,path={files[1]}",
        }
        tools: dict[str, Callable[[], Row]] = {
            "ours": partial(with_ridgeline, database, server, url, ours, "chat"),
            "theirs": partial(with_guidellm, database, server, url, theirs),
        }
        compare(tools, rounds)


def many_streams(database: Database, _: int) -> None:
    command: list[object] = [sys.executable, ROOT / "tests/e2e/stand_in_server.py"]
    load = SYNTHETIC | {"batch_sizes": 1000, "measure": {"max_seconds": 10, "percentile": 50}}
    for api in ("completions", "chat"):
        with running([*command, "--first", 2, "--step", 0.1]) as (server, url):
            row = with_ridgeline(database, server, url, load, api)
        columns = ("cores", "ttft_s", "tpot_s", "tokens_per_sec", "failed_requests", "flags")
        print(f"{api}, with known delays of 2 s and 0.1 s:", {name: row[name] for name in columns})


PARTS = {part.__name__: part for part in (many_streams, single_requests, conversations)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--part", choices=PARTS)
    options = parser.parse_args()
    print(describe(this_cpu()))
    with scratch_database() as database:
        for name in [options.part] if options.part else PARTS:
            print(name.replace("_", " "))
            PARTS[name](database, options.rounds)


if __name__ == "__main__":
    main()
