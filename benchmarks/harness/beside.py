"""Runs a sweep with the peers as engines, and prints each peer's time over Ridgeline's."""

import argparse
import json
import os
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import yaml

from harness.llama import TOOLS, compiled_ggml
from harness.programs import ROOT, Row, describe, scratch_database, this_cpu

CASE = ("model", "precision", "phase", "sequence_length", "batch_size")


def declare_peers(folder: Path, sweep: str, avx2_only: bool = False) -> Path:
    """Those that the sweep's text names. What follows a dot in a name is a setting of one peer."""

    def runner(name: str, module: str = "peer_runners") -> Row:
        command = [sys.executable, "-m", f"harness.{module}", name]
        variables = {"PYTHONPATH": str(ROOT / "benchmarks"), "CI": "true"}  # So no telemetry.
        return {"kind": "runner", "command": command, "env": variables}

    packaged = {"kind": "llama.cpp", "path": str(TOOLS)}
    compiled = packaged | {"env": {"LD_PRELOAD": compiled_ggml(avx2_only)}}
    (driver,) = (TOOLS.parent / "share/vulkan/icd.d").glob("lvp_*")
    # Lavapipe's matrix cores give wrong products.
    software = {"GGML_VK_DISABLE_COOPMAT": "1", "GGML_VK_DISABLE_COOPMAT2": "1"}
    software |= {"VK_DRIVER_FILES": str(driver), "GGML_VK_VISIBLE_DEVICES": "0"}
    lavapipe = packaged | {"env": software}
    eager = {"kind": "transformers", "python": sys.executable}
    compiler = {
        "CXX": f"{sys.prefix}/bin/x86_64-conda-linux-gnu-g++",
        "TORCHINDUCTOR_FREEZING": "1",
    }
    engines = {
        "llama.plain": compiled | {"args": ["--flash-attn", "off"]},
        "llama.flash": compiled | {"args": ["--flash-attn", "on"]},
        "llama.packaged": packaged,  # It gives large products to MKL.
        "llama.lavapipe-plain": lavapipe | {"args": ["--flash-attn", "off"]},
        "llama.lavapipe-flash": lavapipe | {"args": ["--flash-attn", "on"]},
        "onnx.plain": runner("onnx"),
        "onnx.fused": runner("onnx-fused"),
        "openvino": runner("openvino"),
        "transformers": eager,
        "llama-bench": runner("llama-bench", "plain_timers"),
        "loop": runner("loop", "plain_timers"),
        "compiled": eager | {"compile": True, "env": compiler},
    }
    file = folder / "engines.yaml"
    file.write_text(json.dumps({name: engines[name] for name in engines if name in sweep}))
    return file


def print_ratios(rows: list[Row]) -> None:
    cases: dict[tuple[object, ...], list[Row]] = defaultdict(list)
    for row in rows:
        cases[tuple(row[column] for column in CASE)].append(row)
    ratios: dict[str, list[float]] = defaultdict(list)
    for case, sides in cases.items():
        (ours,) = (side for side in sides if side["engine"] == "ridgeline")
        print(
            *case,
            f"{1000 * ours['latency_s']:.1f} ms, {ours['roof_fraction']:.2f} of the roof",
            end="",
        )
        best: dict[str, float] = {}
        for side in sorted(sides, key=lambda side: side["latency_s"]):
            if side is not ours:
                best.setdefault(side["engine"].partition(".")[0], side["latency_s"])
        for peer, seconds in sorted(best.items()):
            ratios[peer].append(seconds / ours["latency_s"])
            print(f", {peer} {ratios[peer][-1]:.2f}×", end="")
        print(" (apart)" if any("apart" in (side["flags"] or "") for side in sides) else "")
    for peer, each in ratios.items():
        print(f"{peer}: {geometric_mean(each):.2f}× ({min(each):.2f} to {max(each):.2f})")


def print_steadiness(sweep: Row, count: int) -> None:
    """Of the built-in engine at the first batch size, with ceilings of each sweep's own."""
    shares: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for _ in range(count):
        with scratch_database() as database:
            own = {"engines": "ridgeline", "batch_sizes": sweep["batch_sizes"][0]}
            for row in database.submit(**sweep | own):
                share = f"{row['roof_fraction']:.2f} at {row['gbytes_per_sec']:.0f} GB/s"
                shares[tuple(row[column] for column in CASE)].append(share)
    for case, each in shares.items():
        print(*case, ", ".join(each))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep")
    parser.add_argument("--avx2", action="store_true", help="hold Ridgeline and llama.cpp to AVX2")
    parser.add_argument("--model", help="in place of the sweep's")
    parser.add_argument("--sweeps", type=int, help="only repeat it alone, so many times")
    arguments = parser.parse_args()
    text = Path(arguments.sweep).read_text()
    sweep = yaml.safe_load(text) | ({"models": [arguments.model]} if arguments.model else {})
    if arguments.avx2:
        os.environ.update(
            ATEN_CPU_CAPABILITY="avx2", ONEDNN_MAX_CPU_ISA="AVX2", MKL_ENABLE_INSTRUCTIONS="AVX2"
        )
    print(describe(this_cpu()))
    if arguments.sweeps:
        return print_steadiness(sweep, arguments.sweeps)
    rows = []
    with scratch_database() as database:
        engines = declare_peers(database.folder, text, arguments.avx2)
        # All at once would be too many to take turns.
        for model, precision in product(sweep["models"], sweep.get("precisions", ["fp32"])):
            part = sweep | {"models": [model], "precisions": [precision]}
            rows += database.submit("--engines", str(engines), **part)
    for row in rows:
        if row["status"] != "ok":
            sys.exit(f"{row['engine']}: {row['error']}")
    print_ratios(rows)


if __name__ == "__main__":
    main()
