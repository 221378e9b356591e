// What every chart shares. Names reach the page only as text nodes, or escaped for Plotly.

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#222222", "#b0609a", "#b8860b",
                 "#3aa0d8", "#7f3c8d", "#6b8e23", "#a52a2a", "#708090", "#008b8b"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star",
                 "circle-open", "square-open", "diamond-open", "triangle-up-open", "cross", "hourglass"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];

// Symbol and dash tell series apart in grey too.
function styleOf(index) {
  const color = COLOURS[index % COLOURS.length];
  return {
    marker: { color, symbol: SYMBOLS[index % SYMBOLS.length], size: 8 },
    line: { color, dash: DASHES[index % DASHES.length], width: 1.6 },
  };
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

const note = (text) => element("p", { className: "note" }, text);
const escaped = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const hover = (...lines) => lines.filter(Boolean).map(escaped).join("<br>");
const clipped = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
const digits = (value) => Number(value.toPrecision(3)).toLocaleString("en-US", { maximumFractionDigits: 12 });
const percent = (value) => Math.round(100 * value) + "%";
const distinct = (values) => [...new Set(values)];
const ascending = (a, b) => String(a).localeCompare(String(b), "en", { numeric: true });

function duration(seconds) {
  if (seconds >= 1) return digits(seconds) + " s";
  return seconds >= 1e-3 ? digits(seconds * 1e3) + " ms" : digits(seconds * 1e6) + " µs";
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function table(headings, rows) {
  const line = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const head = headings.length ? line("th", headings) : null;
  return element("div", { className: "scroll" }, element("table", {}, head, ...rows.map((cells) => line("td", cells))));
}

// `options` are [value, text] pairs.
function select(name, options, chosen, onChange) {
  const node = element("select", { name }, ...options.map(([value, text]) =>
    element("option", { selected: value === chosen }, clipped(text, 70))));
  node.onchange = () => onChange(options[node.selectedIndex][0]);
  return element("label", {}, name, node);
}

// A spreadsheet finds no formula in it.
function csvOf(rows) {
  const columns = distinct(rows.flatMap(Object.keys));
  const cell = (value) => typeof value !== "string" ? (value ?? "")
    : `"${value.replace(/^(?=\s*[=+\-@])/, "'").replace(/"/g, '""')}"`;
  return [columns, ...rows.map((row) => columns.map((column) => cell(row[column])))]
    .map((cells) => cells.join(",") + "\n").join("");
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

function axis(text, more = {}) {
  return {
    title: { text, standoff: 8 }, automargin: true, fixedrange: true, zeroline: false, showline: true,
    linecolor: "#444", gridcolor: "#e6e8eb", ticks: "outside", exponentformat: "SI", minexponent: 6,
    minorloglabels: "complete", ...more,
  };
}

// The plot's own area is `height` high, whatever its legend takes at this width.
function layoutOf({ traces, layout, height = 300 }, width) {
  const names = layout.showlegend === false ? [] : traces.filter((trace) => trace.showlegend !== false).map((trace) => trace.name);
  const entryWidth = 55 + 6.4 * Math.max(0, ...names.map((name) => name.length));
  const legend = 20 * Math.min(14, Math.ceil(names.length / Math.max(1, Math.floor((width - 10) / entryWidth))));
  return {
    width, height: height + legend + 78, showlegend: true, hovermode: "closest", dragmode: false,
    margin: { l: 10, r: 14, t: 14, b: legend + 64 }, paper_bgcolor: "white", plot_bgcolor: "white",
    font: { family: "Helvetica, Arial, sans-serif", size: 12, color: "#111" },
    legend: { orientation: "h", traceorder: "normal", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom", font: { size: 11 } },
    ...structuredClone(layout),
  };
}

// A chart with its own choices and downloads. `chart.draw(view, choose)` gives { traces, layout,
// rows, caption }, or the reason that there is nothing to draw. With an empty reason it is hidden.
class Figure {
  constructor(chart) {
    this.chart = chart;
    this.chosen = {};
    this.controls = element("div", { className: "controls" });
    this.plot = element("div", { className: "plot" });
    this.caption = note("");
    this.node = element("section", { id: chart.id }, element("h2", {}, chart.title), this.controls, this.plot, this.caption);
  }

  // Offers the distinct values of `keyOf`, and gives the items of the chosen one, at first the most.
  choose(name, items, keyOf) {
    const groups = groupBy(items, (item) => String(keyOf(item)));
    const keys = [...groups.keys()].sort(ascending);
    const most = keys.reduce((best, key) => (groups.get(key).length > groups.get(best).length ? key : best), keys[0]);
    const chosen = groups.has(this.chosen[name]) ? this.chosen[name] : most;
    if (keys.length > 1) {
      this.controls.append(select(name, keys.map((key) => [key, key]), chosen, (key) => {
        this.chosen[name] = key;
        this.show(this.view);
      }));
    }
    return groups.get(chosen) ?? [];
  }

  async svg() {
    const width = 720;
    const layout = layoutOf(this.drawn, width);
    const url = await Plotly.toImage({ data: this.drawn.traces, layout }, { format: "svg", width, height: layout.height });
    return decodeURIComponent(url.slice(url.indexOf(",") + 1));
  }

  async show(view) {
    this.view = view;
    this.controls.replaceChildren();
    const drawn = this.chart.draw(view, this.choose.bind(this));
    this.node.hidden = drawn === "";
    this.caption.textContent = drawn.caption ?? drawn;
    if (typeof drawn === "string") return Plotly.purge(this.plot);
    this.drawn = drawn;
    const name = "ridgeline-" + this.chart.id;
    this.controls.append(element("div", { className: "downloads" },
      element("button", { onclick: async () => download(name + ".svg", "image/svg+xml", await this.svg()) }, "SVG"),
      element("button", { onclick: () => download(name + ".csv", "text/csv", csvOf(drawn.rows)) }, "CSV")));
    await Plotly.react(this.plot, drawn.traces, layoutOf(drawn, this.plot.clientWidth), { displayModeBar: false });
  }
}
