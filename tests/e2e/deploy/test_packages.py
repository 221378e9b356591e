"""Each way of installing gives verdicts, where this checkout cannot be seen."""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from conftest import ROOT, TINY
from real_servers import Ollama
from seeded_gguf import contents_of, write_gguf
from tools import check_engine_ran, package, place_engine, run

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def home():
    """A folder that `nobody` owns."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 65534, 65534)
        yield Path(folder)


def hidden(home, *command):
    script = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$0" && shift && exec "$@"'
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    env |= {"HOME": str(home), "PATH": "/usr/local/bin:/usr/bin:/bin"}
    folders = [ROOT, (ROOT / ".env").resolve()]
    return run("unshare", "--mount", "sh", "-c", script, *folders, *command, env=env, cwd=home)


def as_nobody(home, *command):
    return hidden(home, *NOBODY, *command)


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


def check_bench(home, coordinator):
    """With a llama-server and an Ollama of the user's own."""
    llama = conda_install(home, "llama", "llama.cpp=9222=cpu*") / "bin"
    file = write_gguf(home / "tiny.gguf", *contents_of("llama"))
    (home / "ollama").mkdir(exist_ok=True)
    ollama = Ollama(home / "ollama")
    try:
        ollama.create("tiny", file)
        variables = ["env", f"PATH=/usr/bin:/bin:{llama}", f"OLLAMA_HOST={ollama.url}"]
        bench = [coordinator, "bench", file, "ollama:tiny", "-p", 64, "-n", 16, "--format", "json"]
        start = time.monotonic()
        # Only Ollama's own user sees that it is on this machine.
        rows = json.loads(hidden(home, *variables, *bench, "--db", home / "bench.db"))
    finally:
        ollama.stop()
    print(f"{coordinator} gave its verdicts in {time.monotonic() - start:.0f} s")
    assert (
        sorted(row["engine"] for row in rows if row["bound"]) == ["llama.cpp"] * 2 + ["ollama"] * 2
    )
    shutil.rmtree(home / ".cache")


def unpack(home, *names):
    for name in names:
        run("tar", "-C", home, "-xf", package("archive", name))
    return home / "ridgeline"


def test_archives(home):
    prefix = unpack(home, "ridgeline")
    assert not list(prefix.glob("lib/libtorch*"))
    check_bench(home, prefix / "bin/coordinator")
    check_whole(home, unpack(home, "ridgeline-torch"))
    sweep = {"models": [TINY], "sequence_lengths": 8, "batch_sizes": 1, "kernels": "plain"}
    (home / "plain.yaml").write_text(json.dumps(sweep))
    as_nobody(home, prefix / "bin/coordinator", "submit", "plain.yaml")  # It loads MKL's kernels.


def conda_install(home, folder, name, *channels):
    installer = shutil.which("micromamba") or ROOT / ".env/micromamba"
    flags = [f"--channel={channel}" for channel in (*channels, "conda-forge")]
    env = os.environ | {"CONDA_OVERRIDE_CUDA": "13.0"}
    run(
        installer,
        "create",
        "--yes",
        "--prefix",
        home / folder,
        "--override-channels",
        *flags,
        name,
        env=env,
    )
    return home / folder


def test_conda_packages(home):
    channel = package("conda").as_uri()
    check_bench(home, conda_install(home, "small", "ridgeline", channel) / "bin/coordinator")
    package("conda", "ridgeline-torch")
    prefix = conda_install(home, "whole", "ridgeline-torch", channel)
    check_whole(home, prefix)
    plot = [prefix / "bin/coordinator", "plot", "--roofline", "--output", "-"]
    assert "<svg" in as_nobody(home, "env", f"PATH={prefix}/bin", *plot)


def test_the_wheel(home):
    python = conda_install(home, "python", "python=3.10") / "bin/python"
    run(python, "-m", "venv", home / "venv")
    run(home / "venv/bin/pip", "install", f"{package('wheel')}[plot]")
    coordinator = home / "venv/bin/coordinator"
    check_bench(home, coordinator)
    plot = ["plot", "--roofline", "--output", "-", "--db", home / "bench.db"]
    assert "<svg" in hidden(home, coordinator, *plot)
    assert "vulkan: ggml" in as_nobody(home, home / "venv/bin/agent", "--version")


@pytest.mark.parametrize("form", ["archive", "conda"])
def test_the_cuda_runner_starts_and_says_what_it_finds(home, form):
    if form == "archive":
        prefix = unpack(home, "ridgeline", "ridgeline-cuda")
    else:
        package(form)
        prefix = conda_install(
            home, "cuda", "ridgeline-cuda", package(form, "ridgeline-cuda").as_uri()
        )
    assert "cuda: libtorch" in as_nobody(home, prefix / "bin/agent", "--version")
    devices = as_nobody(home, prefix / "bin/agent", "devices")
    assert ":cuda" in devices or "cuda finds no GPU: " in devices


def test_a_clone_in_a_path_with_a_space(home):
    run("git", "clone", "--bare", "--no-hardlinks", ROOT, home / "origin.git")
    run("chown", "-R", "65534", home / "origin.git")
    clone = home / "my projects/ridgeline"
    as_nobody(home, "git", "clone", (home / "origin.git").as_uri(), clone)
    file = write_gguf(home / "tiny.gguf", *contents_of("llama"))
    bench = [clone / "scripts/coordinator", "bench", file, "-p", 64, "--format", "json"]
    assert all(row["bound"] for row in json.loads(as_nobody(home, *bench)))
    assert not list(clone.glob(".env/build/lib/libtorch*"))
    check_quick_example(home, clone / "scripts/coordinator", clone / "examples")
    assert not (clone / ".env/tools").exists()
