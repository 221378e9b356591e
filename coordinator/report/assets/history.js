// The chart of each series' speed over its sweeps.

const occasionOf = (point) => JSON.stringify([Series.keyOf(point), point.sweep_id, point.day, point.driver, point.engine_version]);

// A row for each sweep of each series, in time order. Rows of one `course` are linked by shared cases.
function occasions(view) {
  const sum = (points, column) => points.reduce((total, point) => total + point[column], 0);
  const lasting = groupBy(view.changes, occasionOf);
  const courseOfPoint = new Map();
  const rows = [...groupBy(view.history.toSorted((a, b) => a.id - b.id), occasionOf)].map(([occasion, points], index) => {
    const { device, engine, kernels, threads, sweep_id, sweep_name, measured_at, driver, engine_version } = points[0];
    const course = courseOfPoint.get(Math.max(...points.map((point) => point.follows))) ?? index;
    for (const point of points) courseOfPoint.set(point.id, course);
    return { device, engine, kernels, threads, sweep_id, sweep_name, measured_at, driver, engine_version, course, cases: sum(points, "cases"),
             relative_speed: Math.exp(sum(points, "log_sum") / sum(points, "cases")), lasting_changes: (lasting.get(occasion) ?? []).length, occasion };
  }).sort((a, b) => ascending(a.measured_at, b.measured_at));
  const courses = [...groupBy(rows, (row) => row.course).values()].filter((own) => own.length > 1);
  for (const own of courses) {
    own.forEach((row, i) => {
      row.changed = ["driver", "engine_version"].filter((column) => i > 0 && row[column] !== own[i - 1][column])
        .map((column) => `${own[i - 1][column] ?? "none"} → ${row[column] ?? "none"}`).join("; ") || null;
    });
  }
  return { rows: courses.flat(), changesAt: (row) => lasting.get(row.occasion) ?? [] };
}

const HISTORY = {
  id: "history", title: "History",
  draw(view) {
    const { rows, changesAt } = occasions(view);
    if (!rows.length) return null;
    const nameOf = (row) => view.series.of(row).name;
    const placed = (own) => ({ x: own.map((row) => row.measured_at), y: own.map((row) => 100 * row.relative_speed), hoverinfo: "text" });
    const traces = view.series.split(rows).flatMap(([name, style, all]) => [...groupBy(all, (row) => row.course).values()].map((own, index) => ({
      ...style, ...placed(own), name: legendName(name), legendgroup: name, showlegend: index === 0, mode: "lines+markers",
      hovertext: own.map((row) => hover(name, `sweep ${row.sweep_id} (${row.sweep_name}), ${row.cases} cases: ${percent(row.relative_speed)}`, row.driver)),
    })));
    const upgrades = rows.filter((row) => row.changed);
    if (upgrades.length) {
      traces.push({ ...placed(upgrades), name: "driver or engine changed", mode: "markers", hovertext: upgrades.map((row) => hover(nameOf(row), row.changed)),
                    marker: { symbol: "circle-open", size: 18, color: "black", line: { width: 1.5 } } });
    }
    for (const [name, symbol, color, passes] of [["became slower", "arrow-down", "#b2182b", (change) => change.ratio > 1], ["became faster", "arrow-up", "#1b7837", (change) => change.ratio < 1]]) {
      const marked = rows.filter((row) => changesAt(row).some(passes));
      const describe = (row) => {
        const own = changesAt(row).filter(passes);
        return hover(nameOf(row), ...own.slice(0, 4).map((change) => `${change.work}: ${change.ratio.toFixed(3)}× as long`), own.length > 4 && `and ${own.length - 4} more cases`, ...own[0].changed.slice(0, 4));
      };
      if (marked.length) traces.push({ ...placed(marked), name, mode: "markers", hovertext: marked.map(describe), marker: { symbol, color, size: 14 } });
    }
    return { traces, rows: rows.map(({ occasion, ...row }) => row), layout: { xaxis: axis("Measured (UTC)", { type: "date" }), yaxis: axis("Speed (% of the newest)") },
             caption: "Each sweep's geometric mean, with every case set against its own newest result. A line joins sweeps that share a case, and an arrowhead marks where one changed for good." };
  },
};
