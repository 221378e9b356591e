// A series is one device with one engine, kind of kernels and thread count. It keeps its name,
// colour and marker in every chart, whatever the filters.

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#222222", "#b0609a", "#b8860b",
                 "#3aa0d8", "#7f3c8d", "#6b8e23", "#a52a2a", "#708090", "#008b8b"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "x", "triangle-down", "star",
                 "circle-open", "square-open", "diamond-open", "triangle-up-open", "cross", "hourglass"];
const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];

// Symbol and dash tell series apart in grey too.
function styleOf(index, colours = COLOURS, symbols = SYMBOLS) {
  const color = colours[index % colours.length];
  return {
    marker: { color, symbol: symbols[index % symbols.length], size: 8 },
    line: { color, dash: DASHES[index % DASHES.length], width: 1.6 },
  };
}

// For a line that is no series, such as a precision in an experiment, and must not look like one.
const otherStyleOf = (index) => styleOf(index, ["#1f2f5c", "#e7298a", "#8c6d31", "#66a61e", "#999999"],
                                        ["hexagon", "pentagon-open", "bowtie", "triangle-left", "hexagram-open", "triangle-right", "diamond-tall"]);

// Each device's own name, and as much more as tells it from those of the same name.
function deviceNames(devices) {
  const names = new Map(devices.map((one) => [one.device, (one.device_name ?? "Unnamed device") + (one.device_kind === "software" ? " (software)" : "")]));
  for (const detail of [(one) => one.agent ?? (one.device_name ? "imported" : one.sweep_name), (one) => one.backend, (one) => one.device]) {
    for (const alike of groupBy(devices, (one) => names.get(one.device)).values()) {
      if (distinct(alike.map(detail)).length > 1) alike.forEach((one) => names.set(one.device, [names.get(one.device), detail(one)].filter(Boolean).join(", ")));
    }
  }
  return names;
}

// What is ranked against others. Its kernels and threads are for the experiments to compare.
const contenderOf = (row) => JSON.stringify([row.device, row.engine]);

class Series {
  constructor({ devices, cases }) {
    this.devices = deviceNames(devices);
    this.places = new Map(devices.map((one) => [one.device, one]));
    this.named = new Set(devices.filter((one) => one.device_name).map((one) => one.device));
    const varies = (rows, column) => distinct(rows.map((row) => row[column] ?? null)).length > 1;
    const enginesVary = varies(cases.filter((row) => row.engine), "engine");
    const names = new Map();
    for (const own of groupBy(cases, (row) => row.device).values()) {
      const [kernelsVary, threadsVary] = [varies(own, "kernels"), varies(own, "threads")];
      for (const row of own) {
        names.set(Series.keyOf(row), [this.deviceName(row), enginesVary && row.engine, kernelsVary && row.kernels,
                                      threadsVary && row.threads && `${row.threads} thread${row.threads > 1 ? "s" : ""}`,
                                      row.settings?.replaceAll('":', "=").replace(/[{}"]/g, "")].filter(Boolean).join(", "));
      }
    }
    this.known = new Map([...names].sort(([, a], [, b]) => ascending(a, b)).map(([key, name], index) => [key, { name, index, style: styleOf(index) }]));
  }

  static keyOf(row) { return JSON.stringify([row.device, row.engine, row.kernels, row.threads, row.settings]); }

  deviceName(row) { return this.devices.get(row.device) ?? row.device; }
  isNamed(row) { return this.named.has(row.device); }
  of(row) { return this.known.get(Series.keyOf(row)); }

  // Gives [name, rows, viaOf] for each piece of hardware and engine, whichever back ends and drivers ran it. `viaOf` tells a row's, if they differ.
  byCard(rows) {
    const placeOf = (row) => this.places.get(row.device);
    return [...groupBy(rows, (row) => JSON.stringify([placeOf(row).card, row.engine, ...(row.engine ? [row.kernels, row.threads, row.settings] : [])])).values()].map((own) => {
      const names = distinct(own.map((row) => this.of(row).name));
      if (names.length === 1) return [names[0], own, () => null];
      const [shortest] = own.map((row) => placeOf(row).device_name ?? this.deviceName(row)).sort((a, b) => a.length - b.length);
      return [[shortest, own[0].engine].filter(Boolean).join(", "), own, (row) => [placeOf(row).backend, placeOf(row).driver].filter(Boolean).join(" ")];
    });
  }

  // Gives [name, style, rows] for each series among the rows.
  split(rows) {
    return [...groupBy(rows, (row) => this.of(row))].sort(([a], [b]) => a.index - b.index).map(([{ name, style }, own]) => [name, structuredClone(style), own]);
  }
}
