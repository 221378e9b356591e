"""Every command on the manual's task pages, with the files that they show, made tiny."""

import re
import shlex
import subprocess
import sys

from conftest import DATA, ROOT
from test_engines import LLAMA, PYTHON
from test_gates import Nights

QUICK = "\nmeasure: {warmup: 1, runs: 8}\n"
SMALLER = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": str(DATA / "tiny-gpt2"),
    "gpt2-small": str(DATA / "tiny-gpt2"),
    "gpt2-medium": "{name: other, layers: 3, width: 32, heads: 2, vocab: 128}",
    "128]": "8]",
    "q4_0": "fp16",
    "/opt/llama.cpp/build/bin": LLAMA["path"],
    "/opt/venv/bin/python": PYTHON,
    "$(git rev-parse --short HEAD)": "1a2b",
}


def commands_of(ridgeline, name, changes=None):
    """Saves the files that the page shows, and returns its commands."""
    page = (ROOT / "docs" / name).read_text()
    for old, new in [*(changes or {}).items(), *SMALLER.items()]:
        page = page.replace(old, new)
    for file, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        quick = "batch_sizes" in text and "measure" not in text
        (ridgeline.folder / file).write_text(text + QUICK * quick)
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).splitlines()
    return [shlex.split(line, comments=True) for line in lines]


def printed(*runs):
    """With single spaces."""
    return " ".join("".join(run.stdout + run.stderr for run in runs).split())


def follow(ridgeline, name):
    return printed(*(ridgeline.run(*command) for command in commands_of(ridgeline, name)))


def test_comparing_machines(ridgeline):
    output = follow(ridgeline, "comparing.md")
    assert "Experiment: precision" in output and "would take up to about" in output
    assert "<svg" in (ridgeline.folder / "throughput.svg").read_text()


def test_catching_a_regression(ridgeline):
    nights = Nights(ridgeline)
    paced = {
        "models:\n  - gpt2-small": "engines: [paced]\nmeasure: {runs: 64}\nmodels:\n  - ./model",
        "{name: pin, layers: 4, width: 768, heads: 12}": "./pin",
        "model=pin": "model=./pin",
        "[16, 128]": "[16]",
    }
    before, after, compare, history = commands_of(ridgeline, "regressions.md", paced)

    def night(submit, machine, code):
        nights.pace(model=machine * code, pin=machine)
        ridgeline.run(*submit, *nights.engines)

    night(before, machine=1, code=1)
    night(before, machine=1.4, code=1)
    assert "1 same" in printed(ridgeline.run(*compare))
    night(before, machine=1.3, code=1)
    night(after, machine=1, code=1.15)
    assert "1.150× as long" in printed(ridgeline.run(*compare, status=1))
    assert "too few" in printed(ridgeline.run(*history))

    night(after, machine=1.2, code=1.15)
    night(after, machine=0.9, code=1.15)
    found = printed(ridgeline.run(*history, status=1))
    assert "1 lasting change" in found and "tag commit: before → 1a2b" in found


def test_bringing_an_engine(ridgeline):
    assert "paired" in follow(ridgeline, "own-engine.md")
    engines = {row["engine"] for row in ridgeline.rows("query", "--status", "ok")}
    assert engines == {"ridgeline", "llama", "torch", "mine"}


def test_making_figures(ridgeline):
    assert r"\bottomrule" in follow(ridgeline, "figures.md")
    assert (ridgeline.folder / "roofline.pdf").stat().st_size > 1000


def test_reading_results_in_pandas(ridgeline):
    ridgeline.submit()
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.DOTALL)
    table = subprocess.check_output([sys.executable, "-c", code], env=ridgeline.env, text=True)
    assert "ridgeline" in table and "tiny" in table
