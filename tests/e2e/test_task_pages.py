"""Every command on the manual's task pages, with the files that they show, made tiny."""

import re
import shlex

from conftest import DATA, ROOT
from test_engines import LLAMA, PYTHON

QUICK = "\nmeasure: {warmup: 1, runs: 8}\n"
SMALLER = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": str(DATA / "tiny-gpt2"),
    "gpt2-small": str(DATA / "tiny-gpt2"),
    "gpt2-medium": "{name: other, layers: 3, width: 32, heads: 2, vocab: 128}",
    "layers: 4, width: 768, heads: 12": "layers: 1, width: 32, heads: 2, vocab: 128",
    "128]": "8]",
    "q4_0": "fp16",
    "/opt/llama.cpp/build/bin": LLAMA["path"],
    "/opt/venv/bin/python": PYTHON,
    "--fail-if-slower 10": "--fail-if-slower 100000",  # Noise must not fail a test.
    "$(git rev-parse --short HEAD)": "1a2b",
}


def follow(ridgeline, name):
    """Returns what the page's commands print, with single spaces."""
    page = (ROOT / "docs" / name).read_text()
    for old, new in SMALLER.items():
        page = page.replace(old, new)
    for file, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        (ridgeline.folder / file).write_text(text + QUICK * ("batch_sizes" in text))
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    runs = [ridgeline.run(*shlex.split(line, comments=True)) for line in lines]
    return " ".join("".join(run.stdout + run.stderr for run in runs).split())


def test_comparing_machines(ridgeline):
    output = follow(ridgeline, "comparing.md")
    assert "Experiment: precision" in output and "would take up to about" in output
    assert "<svg" in (ridgeline.folder / "throughput.svg").read_text()


def test_catching_a_regression(ridgeline):
    output = follow(ridgeline, "regressions.md")
    assert "relative to the pins" in output and "No lasting change" in output


def test_bringing_an_engine(ridgeline):
    assert "paired" in follow(ridgeline, "own-engine.md")
    engines = {row["engine"] for row in ridgeline.rows("query", "--status", "ok")}
    assert engines == {"ridgeline", "llama", "torch", "mine"}


def test_making_figures(ridgeline):
    assert r"\bottomrule" in follow(ridgeline, "figures.md")
    assert (ridgeline.folder / "roofline.pdf").stat().st_size > 1000
