"""Each way of installing runs the quick example, where this checkout cannot be seen."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from conftest import ROOT, TINY
from tools import check_engine_ran, package, place_engine, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def home():
    """A folder that `nobody` owns."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        yield Path(folder)


def as_nobody(home, *command):
    hidden = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$0" && shift && exec "$@"'
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    folders = [ROOT, (ROOT / ".env").resolve()]
    return run(
        "unshare", "--mount", "sh", "-c", hidden, *folders, *NOBODY, *command, env=env, cwd=home
    )


def check_quick_example(home, coordinator, examples):
    start = time.monotonic()
    output = as_nobody(home, coordinator, "submit", examples / "quick.yaml", "--format", "json")
    print(f"{coordinator} ran the quick example in {time.monotonic() - start:.0f} s")
    assert [row["status"] for row in json.loads(output)] == ["ok"] * 8
    engine = place_engine(home / "engine")
    submit = [coordinator, "submit", engine / "sweep.yaml", "--engines", engine / "engines.yaml"]
    check_engine_ran(json.loads(as_nobody(home, *submit, "--format", "json")))


def check_whole(home, prefix):
    check_quick_example(home, prefix / "bin/coordinator", prefix / "share/ridgeline/examples")
    version = as_nobody(home, prefix / "bin/coordinator", "--version")
    assert "libtorch" in version and "ggml" in version and "unknown" not in version
    assert (prefix / "share/ridgeline/python/ridgeline_runner/transformers.py").exists()


def check_light(home, prefix, program):
    assert not list(prefix.glob("lib/libtorch*"))
    expected = {"agent": "vulkan: ggml", "coordinator": "no agent is installed"}
    assert expected[program] in as_nobody(home, prefix / "bin" / program, "--version")


def unpack(home, name):
    folder = home / f"{name} unpacked"
    folder.mkdir()
    run("tar", "-C", folder, "-xf", package("archive", name))
    return folder / "ridgeline"


def test_archives(home):
    prefix = unpack(home, "ridgeline")
    check_whole(home, prefix)
    sweep = {"models": [TINY], "sequence_lengths": 8, "batch_sizes": 1, "kernels": "plain"}
    (home / "plain.yaml").write_text(json.dumps(sweep))
    as_nobody(home, prefix / "bin/coordinator", "submit", "plain.yaml")  # It loads MKL's kernels.
    check_light(home, unpack(home, "ridgeline-coordinator"), "coordinator")
    check_light(home, unpack(home, "ridgeline-agent-vulkan"), "agent")


def conda_install(home, channel, name):
    installer = shutil.which("micromamba") or ROOT / ".env/micromamba"
    channels = ["--override-channels", "-c", channel.as_uri(), "-c", "conda-forge"]
    env = os.environ | {"CONDA_OVERRIDE_CUDA": "13.0"}
    run(installer, "create", "--yes", "--prefix", home / name, *channels, name, env=env)
    return home / name


def test_conda_packages(home):
    channel = package("conda")
    prefix = conda_install(home, channel, "ridgeline")
    check_whole(home, prefix)
    plot = [prefix / "bin/coordinator", "plot", "--roofline", "--output", "-"]
    assert "<svg" in as_nobody(home, "env", f"PATH={prefix}/bin", *plot)
    check_light(home, conda_install(home, channel, "ridgeline-coordinator"), "coordinator")
    check_light(home, conda_install(home, channel, "ridgeline-agent-vulkan"), "agent")


@pytest.mark.parametrize("form", ["archive", "conda"])
def test_the_cuda_agent_starts_and_says_what_it_finds(home, form):
    name = "ridgeline-agent-cuda"
    prefix = (
        unpack(home, name) if form == "archive" else conda_install(home, package(form, name), name)
    )
    assert "cuda: libtorch" in as_nobody(home, prefix / "bin/agent", "--version")
    devices = as_nobody(home, prefix / "bin/agent", "devices")
    assert ":cuda" in devices or "cuda finds no GPU: " in devices


def test_a_clone_in_a_path_with_a_space(home):
    run("git", "clone", "--bare", "--no-hardlinks", ROOT, home / "origin.git")
    run("chown", "-R", "65534", home / "origin.git")
    clone = home / "my projects/ridgeline"
    as_nobody(home, "git", "clone", (home / "origin.git").as_uri(), clone)
    check_quick_example(home, clone / "scripts/coordinator", clone / "examples")
    assert not (clone / ".env/tools").exists()
