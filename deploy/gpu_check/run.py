"""Builds runner/ against this Python's PyTorch, tests the GPU, and times it beside Transformers."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from gpu_check.steps import GRACE_SECONDS, Steps

ROOT = Path(__file__).resolve().parents[2]
FOLDER = "ridgeline-gpu-check"
BUNDLE = ROOT / "build" / "packages" / f"{FOLDER}.tar.xz"
CLOSING_SECONDS = 15  # For the export, and for the last step to stop.
CASE = ["model", "precision", "phase", "sequence_length", "batch_size"]

GPT2 = {"vocab": 50257, "context": 1024}
PUBLISHED = [
    GPT2 | {"name": "gpt2-small", "layers": 12, "width": 768, "heads": 12},
    GPT2 | {"name": "gpt2-medium", "layers": 24, "width": 1024, "heads": 16},
]
# On a CPU, the study's own models would take half an hour.
SMALL = [{"name": "small", "layers": 2, "width": 128, "heads": 2, "vocab": 1024, "context": 512}]
SWEEPS: dict[str, dict[str, Any]] = {
    "study": {
        "phases": ["forward"],
        "sequence_lengths": [16, 32, 64, 128, 256],
        "batch_sizes": [1, 2, 4, 8],
        "measure": {"warmup": 5, "runs": 20},
    },
    "decode": {
        "phases": ["decode"],
        "sequence_lengths": [128],
        "batch_sizes": [1, 8],
        "new_tokens": 32,
        "measure": {"warmup": 2, "runs": 10},
    },
}


class Check:
    def __init__(self, steps: Steps, tools: Path, work: Path, output: Path) -> None:
        self.steps, self.tools, self.work, self.output = steps, tools, work, output
        self.database = output / "results.db"

    def coordinator(self, *arguments: str | Path) -> list[str | Path]:
        return [self.tools / "bin" / "coordinator", *arguments, "--db", self.database]

    def build(self, torch: dict[str, str]) -> None:
        folder = self.work / "runner"
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_PREFIX_PATH": f"{torch['prefix']};{self.tools / 'sdk'}",
            "RIDGELINE_GPU": "OFF" if torch["backend"] == "cpu" else "ON",
        }
        # Without these, libtorch's package builds a program to ask the GPU, or needs one present.
        os.environ.setdefault("TORCH_CUDA_ARCH_LIST", torch["cuda_architecture"])
        os.environ.setdefault("PYTORCH_ROCM_ARCH", torch["rocm_architecture"])
        os.environ["RIDGELINE_RUNNER_PATH"] = str(folder / "bin")
        flags = [f"-D{name}={value}" for name, value in options.items()]
        configure: list[str | Path] = ["cmake", "-S", ROOT / "runner", "-B", folder, *flags]
        if self.steps.run("configure", configure, self.steps.seconds_left() / 4) is not None:
            cores = str(len(os.sched_getaffinity(0)))
            command: list[str | Path] = ["cmake", "--build", folder, "--parallel", cores]
            self.steps.run("build", command, self.steps.seconds_left() * 0.7)

    def measure(self, backend: str) -> None:
        agent = self.tools / "bin" / "agent"
        self.steps.run("devices", [agent, "devices"], self.steps.seconds_left() / 4)
        models = SMALL if backend == "cpu" else PUBLISHED
        shared = {
            "models": [model if backend == "cpu" else model["name"] for model in models],
            "weights": "random",
            "kernels": ["tuned", "plain"],
            "devices": {"backend": backend, "wait_seconds": 0},
            "energy": False,  # It takes seconds a case, and selftest reads it.
        }
        decode = {"precisions": ["fp32"] if backend == "cpu" else ["fp32", "fp16"]}
        sweeps = {"study": SWEEPS["study"], "decode": SWEEPS["decode"] | decode}
        commands: list[tuple[str, float, list[str | Path]]] = [
            ("selftest", 4, [agent, "selftest", "--device", backend])
        ]
        for (name, sweep), share in zip(sweeps.items(), [3.0, 2.0], strict=True):
            file = self.work / f"{name}.yaml"
            file.write_text(json.dumps(shared | sweep))
            commands.append((name, share, self.coordinator("submit", file)))
        plan = {"backend": backend, "models": models, "sweeps": list(sweeps.values())}
        peer = [sys.executable, "-B", "-m", "gpu_check.peer", "time", json.dumps(plan)]
        commands.append(("Transformers", 2, [*peer, self.work / "peer.jsonl"]))
        if backend != "cpu" and self.has_vulkan_gpu():
            commands.append(("selftest of Vulkan", 1, [agent, "selftest", "--device", "vulkan"]))
        # What a step leaves of its time goes to the later ones.
        for index, (name, share, command) in enumerate(commands):
            part = share / sum(later for _, later, _ in commands[index:])
            self.steps.run(name, command, self.steps.seconds_left() * part - GRACE_SECONDS)

    def has_vulkan_gpu(self) -> bool:
        command: list[str | Path] = [self.tools / "bin" / "agent", "devices", "--format", "json"]
        listing = self.steps.run("devices as JSON", command, self.steps.seconds_left() / 10)
        return any(
            row["backend"] == "vulkan" and row["device_kind"] != "software" and not row["unusable"]
            for row in json.loads(listing or "[]")
        )

    def compare(self) -> None:
        """Sets each result beside Transformers' median for the same case."""
        file = self.work / "peer.jsonl"
        peer = map(json.loads, file.read_text().splitlines() if file.exists() else [])
        theirs = {tuple(row[key] for key in CASE): row["latency_s"] for row in peer}
        columns = [*CASE, "kernels", "status", "latency_s", "bound", "roof_fraction"]
        query = self.coordinator("query", "--columns", ",".join(columns), "--format", "json")
        rows = json.loads(subprocess.run(query, capture_output=True, check=False).stdout or "[]")
        with (self.output / "comparison.csv").open("w", newline="") as out:
            table = csv.writer(out)
            table.writerow([*columns, "transformers_latency_s", "speed_up"])
            measured = {tuple(row[key] for key in CASE) for row in rows}
            alone = [dict(zip(CASE, case, strict=True)) for case in theirs if case not in measured]
            for row in rows + alone:
                other, own = theirs.get(tuple(row[key] for key in CASE)), row.get("latency_s")
                table.writerow([*map(row.get, columns), other, other and own and other / own])

    def close(self) -> None:
        export = self.coordinator("export", "--output", self.output / "results.export")
        self.steps.run("export", export, CLOSING_SECONDS / 3)
        self.steps.run("explain", self.coordinator("explain", "--full"), CLOSING_SECONDS / 3)
        self.compare()


def find_tools(bundle: Path, work: Path) -> Path:
    """The unpacked bundle. In a checkout, the runner is still built from the checkout's sources."""
    if (ROOT / "sdk").is_dir():
        return ROOT
    if not bundle.is_file():
        raise SystemExit(
            f"error: there is no {bundle}; make it with `scripts/gpu-check pack` on a machine "
            "with a network, or name it with --bundle"
        )
    if subprocess.call(["tar", "--extract", "--file", bundle, "--directory", work]) != 0:
        raise SystemExit(f"error: cannot unpack {bundle}; copy it again")
    return work / FOLDER


def main() -> int:
    parser = argparse.ArgumentParser("scripts/gpu-check run", description=__doc__)
    parser.add_argument("--bundle", type=Path, default=BUNDLE, help="default: where pack put it")
    parser.add_argument("--output", type=Path, default="gpu-check", help="default: ./gpu-check")
    parser.add_argument("--seconds", type=int, default=480, help="for all of it; default: 480")
    parser.add_argument(
        "--backend",
        choices=["cuda", "rocm", "cpu"],
        help="default: the one that PyTorch was built for. cpu times a small model",
    )
    options = parser.parse_args()
    output = options.output.resolve()
    if (output / "results.db").exists():
        parser.error(f"{output} holds an earlier run; move it, or name another with --output")
    output.mkdir(parents=True, exist_ok=True)

    with (
        tempfile.TemporaryDirectory() as folder,
        (output / "gpu-check.log").open("w", encoding="utf-8") as log,
    ):
        steps, work = Steps(log, options.seconds - CLOSING_SECONDS), Path(folder)
        os.environ |= {"HF_HUB_OFFLINE": "1", "XDG_CACHE_HOME": folder, "XDG_STATE_HOME": folder}
        for variable in ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
            os.environ.setdefault(variable, "0")
        check = Check(steps, find_tools(options.bundle, work), work, output)
        describe = [sys.executable, "-B", "-m", "gpu_check.peer", "describe"]
        if facts := steps.run("PyTorch", describe, steps.seconds_left() / 4):
            torch = json.loads(facts)
            torch["backend"] = options.backend or torch["backend"]
            check.build(torch)
            check.measure(torch["backend"])
            check.close()
        else:
            steps.say("Name a Python that has PyTorch and Transformers in $PYTHON.")
        steps.say("\n".join(["\n== Summary", *steps.outcomes, f"The files are in {output}"]))
    return int(steps.failed)


if __name__ == "__main__":
    sys.exit(main())
