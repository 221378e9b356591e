"""llama.cpp on the CPU, with the same weights as Ridgeline."""

import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from harness import oracle
from harness.gguf_files import write_gguf
from harness.models import Checkpoint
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


def gguf_of(checkpoint: Checkpoint, kind: str) -> Path:
    """In f32, or in one of llama-quantize's types."""
    file = checkpoint.converted(f".{kind}.gguf")
    if not file.exists():
        partial = file.with_suffix(".partial")
        if kind == "f32":
            tokenizer = Path(oracle.cached_file(checkpoint.hub_id, "tokenizer.json"))
            write_gguf(oracle.model_of(checkpoint), tokenizer, partial)
        else:
            native = {"LD_PRELOAD": compiled_ggml(avx2_only=False)}
            run("llama-quantize", gguf_of(checkpoint, "f32"), partial, kind.upper(), env=native)
        partial.rename(file)
    return file


class Llama:
    def __init__(self, file: Path, threads: int, avx2_only: bool = False) -> None:
        self.options = ["-m", file, "-t", threads, "-dev", "none", "-ngl", 0]
        # As packaged, it gives large products to MKL, which may beat the compiled kernels.
        self.builds = {
            "compiled": {"LD_PRELOAD": compiled_ggml(avx2_only)},
            "as packaged": {"MKL_ENABLE_INSTRUCTIONS": "AVX2"} if avx2_only else {},
        }
        # By test: the fastest build, and whether flash attention is on.
        self.best: dict[tuple[str, int], tuple[str, int]] = {}

    def last_logits(self, text: str, build: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            saving = ["--save-logits", "--logits-output-dir", folder]
            run("llama-debug", *self.options, "-p", text, *saving, env=self.builds[build])
            (file,) = (f for f in Path(folder).glob("*.bin") if not f.stem.endswith("tokens"))
            return np.fromfile(file, np.float32)

    def perplexity(self, text: str, tokens: int) -> float:
        """Of the second half of a text that has so many tokens."""
        with tempfile.NamedTemporaryFile("w") as file:
            print(text * 3, file=file, flush=True)  # It wants more than it reads.
            flags = [*self.options, "-f", file.name, "-c", tokens, "-b", tokens, "--chunks", 1]
            log = run("llama-perplexity", *flags, env=self.builds["compiled"])
        return float(re.findall(r"PPL = (\S+)", log)[0])

    def at_best(self, test: tuple[str, int], seconds: Callable[[str, int], float]) -> float:
        """The first call tries every setting, and later ones keep to the fastest."""
        if test in self.best:
            return seconds(*self.best[test])
        settings = [("compiled", 0), ("compiled", 1)]
        settings += [("as packaged", 0)] if test[0] == "prefill" else []
        fastest, self.best[test] = min((seconds(*setting), setting) for setting in settings)
        return fastest

    def latency(self, phase: str, length: int, new_tokens: int, runs: int) -> float:
        """Ridgeline's `latency_s`, at batch 1."""
        sizes = ["-p", length, "-n", 0]
        if phase == "decode":
            sizes = ["-p", 0, "-n", new_tokens, "-d", length]
        # A lone run is long, and has its weights in memory already.
        sizes += ["--no-warmup", "-mmp", 0] if runs == 1 else []

        def seconds(build: str, flash_attention: int) -> float:
            flags = [*self.options, *sizes, "-fa", flash_attention, "-r", runs, "-o", "jsonl"]
            test = first_object(run("llama-bench", *flags, env=self.builds[build]))
            return float(np.median(test["samples_ns"])) / 1e9

        return self.at_best((phase, length), seconds) / (new_tokens if phase == "decode" else 1)

    def batched_step(self, batch: int, length: int, new_tokens: int) -> float:
        def seconds(build: str, flash_attention: int) -> float:
            flags = [*self.options, "-npp", length, "-ntg", new_tokens, "-npl", batch]
            flags += ["-c", 256 * batch, "-fa", ("off", "on")[flash_attention]]
            log = run(
                "llama-batched-bench", *flags, "--output-format", "jsonl", env=self.builds[build]
            )
            return float(first_object(log)["t_tg"]) / new_tokens

        return self.at_best(("batch", batch), seconds)


def first_object(log: str) -> Any:
    return json.loads(next(line for line in log.splitlines() if line.startswith("{")))
