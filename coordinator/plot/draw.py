"""Draws the figure on stdin, which figure.cc describes, to stdout. Usage: draw.py svg|pdf"""

import json
import re
import statistics
import sys
import textwrap
from collections import defaultdict
from typing import Any

try:
    import matplotlib
    from matplotlib import ticker
    from matplotlib.figure import Figure
except ImportError as error:
    sys.exit(f"{sys.executable} cannot import Matplotlib: {error}")

COLUMN_INCHES = 3.4
# Markers and dashes tell series apart in grey. The three lengths share no factor.
COLOURS = ["#000000", "#d55e00", "#0072b2", "#009e73", "#b0609a", "#b8860b", "#56b4e9"]
MARKERS = "os^DvPX*<>h"
DASHES = ["-", "--", ":", "-."]
SETTINGS: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ridgeline",
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

Json = dict[str, Any]


def drawable(value: Any) -> Any:
    """In all text, a character that XML forbids becomes its escape, so unlike names stay unlike."""
    if isinstance(value, str):
        return NOT_IN_XML.sub(lambda found: f"\\u{ord(found[0]):04x}", value)
    if isinstance(value, list):
        return [drawable(item) for item in value]
    if isinstance(value, dict):
        return {key: drawable(item) for key, item in value.items()}
    return value


def draw_series(axes: Any, series: Json, index: int, joined: bool) -> Any:
    """Returns its entry in the legend. A line goes through the median of the points at each x."""
    colour, dashes = COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)]
    line = {"color": colour, "linestyle": dashes, "linewidth": 1}
    marks = {"marker": MARKERS[index % len(MARKERS)], "markersize": 3.5, "markeredgewidth": 0.8}
    marks["markerfacecolor"] = "white" if index % 2 else colour
    at: dict[Any, list[float]] = defaultdict(list)
    for x, y, _, _ in series["points"]:
        at[x].append(y)
    if joined:
        axes.plot(sorted(at), [statistics.median(at[x]) for x in sorted(at)], **line)
    if bounded := [point for point in series["points"] if point[2] is not None]:
        xs, _, lows, highs = zip(*bounded, strict=True)
        bars = [[0] * len(xs), [high - low for low, high in zip(lows, highs, strict=True)]]
        axes.errorbar(xs, lows, bars, fmt="none", color=colour, elinewidth=0.7, capsize=1.5)
    xs, ys, _, _ = zip(*series["points"], strict=True)
    axes.plot(xs, ys, color=colour, linestyle="none", zorder=3, **marks)
    shown = line if joined or series["roofs"] else line | {"linestyle": "none"}
    return axes.plot([], [], **shown, **marks)[0]


def draw_roofs(axes: Any, every: list[Json], entries: list[Any]) -> None:
    xs = [point[0] for series in every for point in series["points"]]
    xs += [flops / bandwidth for series in every for flops, bandwidth in series["roofs"]]
    left, right = min(xs) / 2, max(xs) * 2
    for series, entry in zip(every, entries, strict=True):
        line = {"color": entry.get_color(), "linestyle": entry.get_linestyle(), "linewidth": 0.8}
        for flops, bandwidth in series["roofs"]:
            axes.plot([left, flops / bandwidth, right], [left * bandwidth, flops, flops], **line)
    axes.set_xlim(left, right)


def upright_inches(values: list[Any]) -> float:
    """The height of the values' labels, if they are names that do not fit side by side."""
    lengths = [len(value) for value in set(values) if isinstance(value, str)]
    longest = max(lengths, default=0)
    return 0.06 * longest if longest * len(lengths) > 45 else 0


def label_axis(axis: Any, described: Json, values: list[Any]) -> None:
    axis.set_label_text(described["title"])
    if isinstance(values[0], str):
        axis.set_tick_params(labelrotation=90 if upright_inches(values) else 0, labelsize=7)
        return
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.12g}"))
    if not described["logarithmic"]:
        axis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        return
    low, high = axis.get_view_interval()
    if all(isinstance(value, int) and value.bit_count() == 1 for value in values):
        axis.set_major_locator(ticker.LogLocator(base=2, numticks=9))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
        axis.set_minor_formatter(ticker.NullFormatter())


def draw(described: Json) -> Figure:
    every = described["series"]
    names = [textwrap.fill(series["name"], 52) for series in every]
    has_roofs = any(series["roofs"] for series in every)
    names += ["Roof: measured bandwidth and FLOP/s"] * has_roofs
    columns = 2 if max(map(len, names)) <= 20 else 1
    lines = -(-sum(name.count("\n") + 1 for name in names if name) // columns)
    points = [point for series in every for point in series["points"]]
    height = 2.3 + 0.15 * lines + upright_inches([point[0] for point in points])
    figure = Figure((COLUMN_INCHES, height), layout="constrained")
    axes = figure.subplots()
    axes.grid(color="#dddddd", linewidth=0.5)
    if described["x"]["logarithmic"]:
        axes.set_xscale("log")
    if described["y"]["logarithmic"]:
        axes.set_yscale("log")
    entries = [draw_series(axes, one, i, described["joined"]) for i, one in enumerate(every)]
    if has_roofs:
        draw_roofs(axes, every, entries)
        entries += axes.plot([], [], color="#777777", linewidth=0.8)
    if not described["y"]["logarithmic"]:
        axes.set_ylim(0, 1.06 * max(point[3] or point[1] for point in points) or 1)
    label_axis(axes.xaxis, described["x"], [point[0] for point in points])
    label_axis(axes.yaxis, described["y"], [point[1] for point in points])
    if lines:
        look = {"frameon": False, "fontsize": 7, "handlelength": 3}
        legend = figure.legend(
            entries, ["x"] * len(names), loc="outside lower center", ncols=columns, **look
        )
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)  # Given as a label, a name that starts with "_" would be dropped.
    return figure


if __name__ == "__main__":
    matplotlib.rcdefaults()
    matplotlib.rcParams.update(SETTINGS)
    undated = {"CreationDate" if sys.argv[1] == "pdf" else "Date": None}
    draw(drawable(json.load(sys.stdin.buffer))).savefig(
        sys.stdout.buffer, format=sys.argv[1], metadata=undated
    )
