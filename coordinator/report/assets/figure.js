// What every chart shares. Names reach the page only as text nodes, or escaped for Plotly.

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

const note = (text) => element("p", { className: "note" }, text);
const escaped = (text) => String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const hover = (...lines) => lines.filter(Boolean).map(escaped).join("<br>");
const clipped = (text, length) => (text.length > length ? text.slice(0, length - 1) + "…" : text);
// Escaped, and broken at spaces into lines for a chart.
const wrapped = (text, length) => text.match(new RegExp(`\\S.{0,${length - 1}}(?=\\s|$)|\\S{${length}}`, "g"))?.map(escaped).join("<br>") ?? "";
const linesIn = (text) => text.split("<br>");
const legendName = (name) => wrapped(name, innerWidth < 600 ? 48 : 80);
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
    element("option", { selected: value === chosen }, text)));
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
  const entryWidth = 55 + 6.4 * Math.max(0, ...names.flatMap(linesIn).map((line) => line.length));
  const entryHeights = names.reduce((sum, name) => sum + 6 + 14 * linesIn(name).length, 0);
  const columns = Math.max(1, Math.floor((width - 10) / entryWidth));
  const legend = Math.min(800, 20 * Math.ceil(entryHeights / 20 / columns));
  return {
    width, height: height + legend + 78, showlegend: true, hovermode: "closest", dragmode: false,
    margin: { l: 10, r: 14, t: 14, b: legend + 64 }, paper_bgcolor: "white", plot_bgcolor: "white",
    font: { family: "Helvetica, Arial, sans-serif", size: 12, color: "#111" },
    legend: { orientation: "h", traceorder: "normal", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom", font: { size: 11 }, maxheight: 820 },
    ...structuredClone(layout),
  };
}

// A chart with its own choices and downloads. `chart.draw(view, choose)` gives its `caption`, its
// `rows`, and either `traces` and `layout` or a `node` of the page. If it gives null, it is hidden.
class Figure {
  constructor(chart) {
    this.chart = chart;
    this.chosen = {};
    this.controls = element("div", { className: "controls" });
    this.plot = element("div", { className: "plot" });
    this.caption = note("");
    this.other = element("div");
    this.node = element("section", { id: chart.id }, element("h2", {}, chart.title), this.controls, this.plot, this.other, this.caption);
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
        this.prepare(this.view).draw();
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

  // Whether each figure is hidden decides how wide the others are, so all prepare before any draws.
  prepare(view) {
    this.view = view;
    this.controls.replaceChildren();
    const drawn = this.drawn = this.chart.draw(view, this.choose.bind(this));
    this.node.hidden = !drawn;
    this.caption.textContent = drawn?.caption ?? "";
    this.other.replaceChildren(drawn?.node ?? "");
    const name = "ridgeline-" + this.chart.id;
    this.controls.append(element("div", { className: "downloads" },
      drawn?.traces && element("button", { onclick: async () => download(name + ".svg", "image/svg+xml", await this.svg()) }, "SVG"),
      drawn?.rows && element("button", { onclick: () => download(name + ".csv", "text/csv", csvOf(drawn.rows)) }, "CSV")));
    return this;
  }

  async draw() {
    if (!this.drawn?.traces) return Plotly.purge(this.plot);
    await Plotly.react(this.plot, this.drawn.traces, layoutOf(this.drawn, this.plot.clientWidth), { displayModeBar: false });
  }
}
