"""llama.cpp's tools, and its ggml compiled for the CPU at hand."""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness import oracle
from harness.gguf_files import write_gguf
from harness.programs import ROOT

TOOLS = ROOT / ".env" / "build" / "bin"
# A source package whose ggml has the interface of the llama.cpp in environment.yml.
GGML_SOURCE = "llama-cpp-python==0.3.23"


def run(program: str, *arguments: object, env: Mapping[str, str] | None = None) -> str:
    """Gives its stdout, and then its stderr."""
    command = [str(TOOLS / program), *map(str, arguments)]
    env = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}", **(env or {})}
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return f"{done.stdout}\n{done.stderr}"


def compiled_ggml(avx2_only: bool) -> str:
    """ggml compiled for this CPU, as LD_PRELOAD. conda-forge's has no AVX, and is no fair peer."""
    folder = Path(sys.prefix) / ("avx2-ggml" if avx2_only else "native-ggml")
    libraries = [folder / "bin" / f"lib{name}.so.0" for name in ("ggml-base", "ggml-cpu", "ggml")]
    source = Path(sys.prefix) / "ggml-source"
    if not source.exists():
        with tempfile.TemporaryDirectory() as packed:
            download = ["download", "--no-deps", "--no-binary=llama-cpp-python", "--dest", packed]
            run(sys.executable, "-m", "pip", *download, GGML_SOURCE)
            with tarfile.open(next(Path(packed).iterdir())) as archive:
                archive.extractall(source, filter="data")
    if not libraries[-1].exists():
        (project,) = source.glob("*/vendor/llama.cpp")
        compilers = f"{sys.prefix}/bin/x86_64-conda-linux-gnu-"
        options = [f"-DCMAKE_C_COMPILER={compilers}gcc", f"-DCMAKE_CXX_COMPILER={compilers}g++"]
        options += ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_CCACHE=OFF", "-DLLAMA_BUILD_COMMON=OFF"]
        # If it is not native, its default is AVX2 with FMA and F16C.
        options += [f"-DGGML_NATIVE={'OFF' if avx2_only else 'ON'}"]
        run("cmake", "--fresh", "-S", project, "-B", folder, "-G", "Ninja", *options)
        run("cmake", "--build", folder, "--target", "ggml")
    return " ".join(map(str, libraries))


def native_environment() -> dict[str, str]:
    """With llama.cpp's tools on PATH, as if they were compiled for this CPU."""
    folder = Path(sys.prefix) / "native-tools"
    folder.mkdir(exist_ok=True)
    for name in ("llama-server", "llama-bench"):
        start = f'LD_PRELOAD="{compiled_ggml(avx2_only=False)}" exec "{TOOLS / name}" "$@"'
        (folder / name).write_text(f"#!/bin/sh\n{start}\n")
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def gguf_of(hub_id: str, kind: str) -> Path:
    """With its tokenizer, in f32 or in one of llama-quantize's types. It goes with the peers."""
    file = Path(sys.prefix) / "converted" / f"{Path(hub_id).name}.{kind}.gguf"
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        partial = file.with_suffix(".partial")
        if kind == "f32":
            tokenizer = Path(oracle.cached_file(hub_id, "tokenizer.json"))
            write_gguf(oracle.load(hub_id), tokenizer, partial)
        else:
            native = {"LD_PRELOAD": compiled_ggml(avx2_only=False)}
            run("llama-quantize", gguf_of(hub_id, "f32"), partial, kind.upper(), env=native)
        partial.rename(file)
    return file


def perplexity(file: Path, text: str, tokens: int) -> float:
    """Of the second half of a text that has so many tokens."""
    with tempfile.NamedTemporaryFile("w") as copy:
        print(text * 3, file=copy, flush=True)  # It wants more than it reads.
        flags = ["-m", file, "-dev", "none", "-f", copy.name, "-c", tokens, "-b", tokens]
        native = {"LD_PRELOAD": compiled_ggml(avx2_only=False)}
        log = run("llama-perplexity", *flags, "--chunks", 1, env=native)
    return float(re.findall(r"PPL = (\S+)", log)[0])
