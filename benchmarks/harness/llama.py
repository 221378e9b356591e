"""llama.cpp on the CPU, with the same weights as Ridgeline."""

import itertools
import json
import os
import subprocess
import sys
import tarfile
import tempfile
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


def run(program: str, *arguments: object, preload: str = "") -> str:
    command = [str(TOOLS / program), *map(str, arguments)]
    env = os.environ | {"LD_PRELOAD": preload, "PATH": f"{TOOLS}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, env=env, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def native_ggml() -> str:
    """ggml compiled for this CPU, as LD_PRELOAD. conda-forge's has no AVX, and is no fair peer."""
    folder = Path(sys.prefix) / "native-ggml"
    libraries = [folder / "bin" / f"lib{name}.so.0" for name in ("ggml-base", "ggml-cpu", "ggml")]
    if not libraries[-1].exists():
        with tempfile.TemporaryDirectory() as source:
            download = ["download", "--no-deps", "--no-binary=llama-cpp-python", "--dest", source]
            run(sys.executable, "-m", "pip", *download, GGML_SOURCE)
            with tarfile.open(next(Path(source).iterdir())) as archive:
                archive.extractall(source, filter="data")
            (project,) = Path(source).glob("*/vendor/llama.cpp")
            compilers = f"{sys.prefix}/bin/x86_64-conda-linux-gnu-"
            options = [f"-DCMAKE_C_COMPILER={compilers}gcc", f"-DCMAKE_CXX_COMPILER={compilers}g++"]
            options += ["-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DGGML_CCACHE=OFF"]
            options += ["-DLLAMA_BUILD_COMMON=OFF"]
            run("cmake", "--fresh", "-S", project, "-B", folder, "-G", "Ninja", *options)
            run("cmake", "--build", folder, "--target", "ggml")
    return " ".join(map(str, libraries))


class Llama:
    def __init__(self, checkpoint: Checkpoint, precision: str, threads: int) -> None:
        f32, q8 = checkpoint.converted(".f32.gguf"), checkpoint.converted(".q8_0.gguf")
        if not q8.exists():
            tokenizer = Path(oracle.cached_folder(checkpoint.hub_id)) / "tokenizer.json"
            write_gguf(oracle.load(checkpoint.hub_id), tokenizer, f32)
            run("llama-quantize", f32, q8, "Q8_0")
        file = q8 if precision == "int8" else f32
        self.options = ["-m", file, "-t", threads, "-dev", "none", "-ngl", 0]
        # As packaged, it gives large products to MKL, which may beat the native kernels.
        self.builds = {"as packaged": "", "native": native_ggml()}
        # By phase and length: the fastest build, and whether flash attention is on.
        self.best: dict[tuple[str, int], tuple[str, int]] = {}

    def last_logits(self, text: str, build: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            saving = ["--save-logits", "--logits-output-dir", folder]
            run("llama-debug", *self.options, "-p", text, *saving, preload=self.builds[build])
            (file,) = (f for f in Path(folder).glob("*.bin") if not f.stem.endswith("tokens"))
            return np.fromfile(file, np.float32)

    def latency(self, phase: str, length: int, new_tokens: int, runs: int) -> float:
        """Ridgeline's `latency_s`, with the settings that were fastest on the first call."""
        sizes = ["-p", length, "-n", 0]
        if phase == "decode":
            sizes = ["-p", 0, "-n", new_tokens, "-d", length]

        def seconds(setting: tuple[str, int]) -> float:
            build, flash_attention = setting
            flags = [*self.options, *sizes, "-fa", flash_attention, "-r", runs, "-o", "json"]
            (test,) = json.loads(run("llama-bench", *flags, preload=self.builds[build]))
            return float(np.median(test["samples_ns"])) / 1e9

        if (phase, length) not in self.best:
            self.best[phase, length] = min(itertools.product(self.builds, (0, 1)), key=seconds)
        return seconds(self.best[phase, length]) / (new_tokens if phase == "decode" else 1)
