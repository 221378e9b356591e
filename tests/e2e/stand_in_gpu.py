"""Passes a runner on the CPU off as one for a GPU, and stands in for the vendors' profilers."""

import csv
import json
import os
import subprocess
import sys
from itertools import chain
from pathlib import Path

UUID = "GPU-3060aaaa-0000-1111-2222-333344445555"  # The stand-in NVML's GeForce.
PROBING = ("calibrate", "probe_turn")
RADEON = {"kind": "integrated-gpu", "vendor": "amd", "pci_address": "0000:f3:00.0"}
RADEON |= {"name": "AMD Radeon 780M Graphics (RADV PHOENIX)", "memory_bytes": 8 << 30}
OPERATORS = ["embed", "norm", "qkv", "attention", "mlp_up", "head", "argmax"]


def relay(program, change_setup, change_backend):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    first = sys.stdin.readline()
    if program.endswith("runner-torch") and json.loads(first)["type"] in PROBING:
        program = Path(program).with_name("probe")
    with subprocess.Popen([program], **pipes) as runner:
        for request in map(json.loads, chain([first], sys.stdin)):
            if "setup" in request:
                request["setup"] |= change_setup
            for level in request.get("levels", []):
                level["probe_bytes"] = 1 << 24
            print(json.dumps(request), file=runner.stdin, flush=True)
            for event in map(json.loads, runner.stdout):
                for found in event.get("backends", []):
                    change_backend(found)
                # A card is faster than this CPU's noisy best, which no case then passes.
                for sample in event["samples"] if event["type"] == "probed" else []:
                    sample["per_second"] *= 20 if "compute" in sample["ceiling"] else 4
                print(json.dumps(event), flush=True)
                if event["type"] in ("done", "failed"):
                    break


def run_as_gpu(program, backend):
    def change(found):
        found["name"] = backend
        found["devices"][0] |= {"kind": "discrete-gpu", "name": "Stand-in", "key": "0"}
        found["devices"][0] |= (
            {"vendor": "nvidia", "uuid": UUID}
            if backend == "cuda"
            else {"vendor": "amd", "pci_address": "0000:f3:00.0"}
        )

    relay(program, {"backend": "cpu", "device": "", "threads": 1}, change)


def run_on_vulkan(program, card):
    def change(found):
        found["devices"] = [one | card for one in found["devices"] if one["kind"] == "software"]

    relay(program, {}, change)


def run_command():
    """The last argument, which must answer both of its requests."""
    assert subprocess.check_output([sys.argv[-1]], text=True).count('"done"') == 2


def ncu():
    with open(Path(sys.argv[0]).parent / "starts", "a") as starts:
        print(file=starts)
    with open(sys.argv[sys.argv.index("--log-file") + 1], "w") as file:
        print("==PROF== Connected to process 1 (runner)", file=file)
        if os.environ.get("STAND_IN_DENIES"):
            print("==ERROR== ERR_NVGPUCTRPERM - no permission", file=file)
            sys.exit(1)
        assert "--clock-control=none" in sys.argv
        run_command()
        (metrics,) = (word[10:].split(",") for word in sys.argv if word.startswith("--metrics="))
        table = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        table.writerows([["ID", "Kernel Name", *metrics], ["", "", *("unit" for _ in metrics)]])
        for name in OPERATORS:
            for time, percent in ((1, 80), (3, 40)):
                values = {"dram": "1,500", "hit": 1, "miss": 3, "pct": percent, "duration": time}
                values |= {"long_scoreboard": 9, "drain": "n/a", "": 2}
                cells = [next(v for part, v in values.items() if part in m) for m in metrics]
                table.writerow([0, f"{name}/void kernel<4, float>(int, int)", *cells])


def rocprofv3():
    run_command()
    folder = Path(sys.argv[sys.argv.index("--output-directory") + 1]) / "host"
    folder.mkdir()
    values = {"FETCH_SIZE": 2, "WRITE_SIZE": 1, "L2CacheHit": 25, "OccupancyPercent": 50}
    values |= {"MemUnitStalled": 7, "WriteUnitStalled": 3, "ALUStalledByLDS": 0}
    if os.environ.get("STAND_IN_DENIES"):
        values["FETCH_SIZE"] = 0
    if os.environ.get("STAND_IN_HIDES_STALLS"):
        values |= {"MemUnitStalled": 0, "WriteUnitStalled": 0}
    with open(folder / "12_counter_collection.csv", "w") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(
            ["Kernel_Name", "Counter_Name", "Counter_Value", "Start_Timestamp", "End_Timestamp"]
        )
        for name in [*OPERATORS, "outside(float*, int)"]:
            for counter in sys.argv[sys.argv.index("--pmc") + 1 : -2]:
                table.writerow([name, counter, values[counter], 1000, 1500])


def install(ridgeline, runner, backend, profiler=None, card=RADEON):
    folder = ridgeline.folder / "stand-ins"
    folder.mkdir()
    calls = {"runner-gpu": f"run_as_gpu({str(runner)!r}, {backend!r})", profiler: f"{profiler}()"}
    if backend == "vulkan":
        calls["runner-gpu"] = f"run_on_vulkan({str(runner)!r}, {card!r})"
    elif backend is None:  # It stays what it is, with small probes.
        calls["runner-gpu"] = f"relay({str(runner)!r}, {{}}, len)"
    for name in filter(None, calls):
        lines = [
            f"#!{sys.executable} -B",
            f"import sys; sys.path += [{os.path.dirname(__file__)!r}]",
        ]
        (folder / name).write_text("\n".join([*lines, f"import {__name__} as s; s.{calls[name]}"]))
        (folder / name).chmod(0o755)
    ridgeline.env |= {"RIDGELINE_RUNNER_PATH": str(folder), "PATH": str(folder)}
    del ridgeline.env["CUDA_VISIBLE_DEVICES"], ridgeline.env["ROCR_VISIBLE_DEVICES"]
