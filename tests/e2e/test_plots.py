"""Figures and tables for a paper."""

import csv
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import TINY

MARKUP = r"_a $\frac{1}{0$ <b>&#% [x]~^|`'" + '"'
THROUGHPUT = ("plot", "--x", "tokens", "--y", "tokens_per_sec")


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


@pytest.fixture
def measured(ridgeline):
    models = [TINY, TINY | {"name": MARKUP, "layers": 1}]
    ridgeline.submit(models=models, sequence_lengths=[8, 16], kernels=["plain", "tuned"])
    return lambda *arguments, status=0: ridgeline.run("coordinator", *arguments, status=status)


def test_a_figure_names_its_series_and_never_joins_unlike_cases(ridgeline, measured):
    done = measured(*THROUGHPUT, "--series", "model,device", "--log", "x", "--output", "-")
    assert "series of their own, by kernels" in done.stderr
    shown = " ".join(texts(done.stdout))
    assert shown.count(MARKUP) == shown.count("tuned") == 2 and "Tokens in a pass" in shown
    assert {"8", "16", "32"} <= set(texts(done.stdout)) and "LineCollection" in done.stdout

    assert "GFLOP/s" in texts(measured("plot", "--roofline", "--output", "-").stdout)
    measured("plot", "--x", "kernels", "--y", "latency_s", "--log", "y", "--output", "a.PDF")
    assert (ridgeline.folder / "a.PDF").read_bytes().startswith(b"%PDF")

    for arguments, words in [
        (("plot", "--x", "tokenz", "--y", "latency_s"), "did you mean 'tokens'"),
        (("plot", "--x", "tokens", "--y", "bound"), "holds text"),
        (("plot", "--x", "tokens"), "give both axes"),
    ]:
        assert words in measured(*arguments, "--output", "a.svg", status=2).stderr
    assert ".svg or .pdf" in measured(*THROUGHPUT, "--output", "a.png", status=2).stderr
    ridgeline.env["RIDGELINE_PYTHON"] = "false"
    assert "needs Matplotlib" in measured(*THROUGHPUT, "--output", "a.svg", status=1).stderr
    assert not list(ridgeline.folder.glob("a.svg*"))


def test_a_figure_is_xml_whatever_its_names_hold(ridgeline):
    names = ["a\ufffe", "a\uffff", "b\x01\x1b", "]]>&#0;\U0001fffe"]
    with (ridgeline.folder / "rows.csv").open("w") as file:
        header = ["model", "device_name", "phase", "sequence_length", "batch_size", "latency_s"]
        csv.writer(file).writerows([header, *([name, name, "forward", 8, 1, 1] for name in names)])
    ridgeline.rows("import", "rows.csv")
    for axes in (("--x", "model"), ("--x", "tokens", "--series", "device")):
        done = ridgeline.run("coordinator", "plot", *axes, "--y", "latency_s", "--output", "-")
        shown = " ".join(texts(done.stdout))
        assert r"a\ufffe" in shown and r"a\uffff" in shown


def test_the_main_columns_tell_the_rows_apart_and_latex_compiles(ridgeline, measured):
    def header(*arguments):
        return next(csv.reader(measured(*arguments, "--format", "csv").stdout.splitlines()))

    main = header("query", "--columns", "main,samples")
    assert len(main) < 16 < 60 < len(header("query"))
    assert {"model", "kernels", "tokens_per_sec", "bound"} < set(main) and main[-1] == "samples"
    assert "kernels" not in header("query", "--columns", "main", "--kernels", "tuned")
    compare = ("compare", "kernels=plain", "kernels=tuned")
    assert "ratio" in (main := header(*compare, "--columns", "main")) and len(main) < 16

    commands = [("query",), ("query", "--rank"), compare, ("query", "--model", "none")]
    tables = [measured(*command, "--format", "latex").stdout for command in commands]
    assert tables[0].count("\\\\\n") == 17 and tables[0].count("&") < 17 * 16
    if not shutil.which("pdflatex"):
        pytest.skip("the rest needs pdflatex")
    paper = r"\documentclass{article}\usepackage{booktabs}\begin{document}" + "\n"
    (ridgeline.folder / "paper.tex").write_text(paper + "\n".join(tables) + r"\end{document}")
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=ridgeline.folder, check=True)
