"""The GPU check's own logic. A whole run needs pip's PyTorch, which CI does not install."""

import io
import shutil
import subprocess
import sys

from conftest import ROOT

sys.path.insert(0, str(ROOT / "deploy"))
from gpu_check.pack import SOURCES
from gpu_check.steps import Steps


def test_goes_on_past_a_step_that_fails_hangs_or_is_missing():
    log = io.StringIO()
    steps = Steps(log, 600)
    assert steps.run("fails", ["sh", "-c", "echo why >&2; exit 3"], 60) is None
    assert steps.run("hangs", ["sleep", "600"], 0.1) is None
    assert steps.run("missing", ["/nonexistent"], 60) is None
    assert steps.run("works", ["sh", "-c", "echo data; echo noise >&2"], 60) == "data\n"
    assert steps.failed
    for words in ["why", "status 3", "hangs: FAILED, out of time", "FAILED to start", "works: ok"]:
        assert words in log.getvalue()


def test_names_the_bundle_that_it_lacks(tmp_path):
    run = [ROOT / "scripts" / "gpu-check", "run", "--bundle", "absent.tar.xz"]
    done = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "absent.tar.xz; make it with `scripts/gpu-check pack`" in done.stderr


def test_the_runner_builds_alone_from_the_sources_that_are_packed(tmp_path):
    for folder in (name for name in SOURCES if (ROOT / name).is_dir()):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    prefix, build = ROOT / ".env" / "build", tmp_path / "build"
    options = {
        "PREFIX_PATH": prefix,
        "CXX_COMPILER": prefix / "bin" / "x86_64-conda-linux-gnu-g++",
        "COMPILE_WARNING_AS_ERROR": "ON",
    }
    flags = [f"-DCMAKE_{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", tmp_path / "runner", "-B", build, "-GNinja", *flags], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "1"], check=True)
    assert (build / "bin" / "runner-torch").exists()
