"""Verdicts need the program `probe`, and no libtorch."""

import shutil
import subprocess

import pytest
import stand_in_gpu
from conftest import BIN, TINY
from test_engines import LLAMA, TOOLS

THROUGH_LLAMA = {"models": [TINY | {"width": 64}], "engines": "llama", "precisions": "q8_0"}
THROUGH_LLAMA |= {
    "phases": ["prefill", "decode"],
    "new_tokens": 4,
    "batch_sizes": 1,
    "energy": False,
}
# llama-server, with lavapipe passed off as a card that it reaches through CUDA.
AS_CUDA = f"""#!/bin/bash
[[ $1 != --list-devices ]] ||
  {{ echo "  CUDA0: GeForce RTX 3060 (8192 MiB, 8000 MiB free)"; exit; }}
exec {TOOLS}/bin/llama-server "${{@/#CUDA0/Vulkan0}}" \\
  2> >({shutil.which("sed")} -u s/Vulkan0/CUDA0/g >&2)
"""


def install_only(ridgeline, *programs):
    ridgeline.programs = ridgeline.folder / "bin"
    ridgeline.programs.mkdir()
    for program in ("coordinator", "agent", *programs):
        shutil.copy(BIN / program, ridgeline.programs)


@pytest.mark.parametrize("program", ["probe", "agent", "engine-host"])
def test_it_links_no_libtorch(program):
    libraries = subprocess.check_output(["ldd", BIN / program], text=True)
    assert "libstdc++" in libraries and "libtorch" not in libraries and "libc10" not in libraries


def test_llama_cpp_is_judged_on_the_cpu_with_no_runner(ridgeline):
    install_only(ridgeline, "engine-host", "probe")
    rows = ridgeline.submit_with({"llama": LLAMA}, **THROUGH_LLAMA)
    assert len(rows) == 2 and all(row["bound"] and row["roof_fraction"] > 0 for row in rows)


def test_an_nvidia_card_with_no_cuda_runner_is_probed_through_vulkan(ridgeline):
    install_only(ridgeline, "engine-host", "probe")
    card = {"kind": "discrete-gpu", "vendor": "nvidia", "uuid": stand_in_gpu.UUID}
    stand_in_gpu.install(ridgeline, BIN / "runner-ggml", "vulkan", card=card)
    (ridgeline.folder / "libnvidia-ml.so.1").symlink_to(BIN.parent / "tests/libstand_in_nvml.so")
    ridgeline.env |= {"LD_LIBRARY_PATH": str(ridgeline.folder), "STAND_IN_NVML": "has 8 GB"}
    server = ridgeline.folder / "llama-server"
    server.write_text(AS_CUDA)
    server.chmod(0o755)
    (driver,) = (TOOLS / "share/vulkan/icd.d").glob("lvp_*")
    variables = {"GGML_VK_VISIBLE_DEVICES": "0", "VK_DRIVER_FILES": str(driver)}
    llama = LLAMA | {"path": str(server), "env": variables | {"GGML_VK_DISABLE_COOPMAT": "1"}}
    devices = {"backend": "cuda", "name": "*3060"}
    rows = ridgeline.submit_with({"llama": llama}, **THROUGH_LLAMA, devices=devices)
    assert len(rows) == 2 and {row["backend"] for row in rows} == {"cuda"}
    assert all(row["bound"] and "vulkan-ceilings" in row["flags"] for row in rows)


def test_a_missing_probe_is_named(ridgeline):
    install_only(ridgeline, "runner-torch")
    (row,) = ridgeline.submit(status=1, batch_sizes=1)
    assert row["status"] == "failed" and "`probe` is missing" in row["error"]
