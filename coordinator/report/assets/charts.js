// The charts. A view holds the data that passes the filters, and each device's style and short name.

const workText = (row) => `${row.phase} ${row.sequence_length}×${row.batch_size}` + (row.new_tokens ? ` +${row.new_tokens}` : "")
  + (row.cached_tokens ? ` after ${row.cached_tokens}` : "");

const ownKvType = (precision) => ({fp32: "fp32", tf32: "fp32", int8: "fp32", bf16: "bf16"})[precision] ?? "fp16";

// What must be equal for two devices' cases of one size to be alike.
function workloadOf(view, row) {
  const digest = row.model_digest && view.ambiguous.has(row.model + row.weights) && row.model_digest.slice(0, 6);
  return [row.model, row.weights === "random" && "random weights", digest, row.phase, row.precision,
          // GGUF's blocks are the same however a device multiplies them.
          !row.quantization?.startsWith("blocks=") && row.quantization,
          row.kv_type && row.kv_type !== ownKvType(row.precision) && `${row.kv_type} KV`,
          row.new_tokens && `${row.new_tokens} new`, row.cached_tokens && `after ${row.cached_tokens}`,
          row.request_rate && `${row.request_rate} requests a second`].filter(Boolean).join(", ");
}

// Splits rows by device, and by engine, kernels and threads where those differ. Gives [name, style, rows].
function contenders(view, rows) {
  const kernelsVary = distinct(rows.map((row) => row.kernels)).length > 1;
  const byDevice = groupBy(rows, (row) => row.device);
  const threadsVary = new Set([...byDevice].filter(([, own]) => own.some((row) => row.threads !== own[0].threads)).map(([device]) => device));
  const nameOf = (row) => [view.short(row), row.engine !== "ridgeline" && row.engine, kernelsVary && row.kernels, threadsVary.has(row.device) && `${row.threads} threads`].filter(Boolean).join(", ");
  const groups = [...groupBy(rows, nameOf)].sort(([a], [b]) => ascending(a, b));
  return groups.map(([name, own], index) => [name, styleOf(groups.length > byDevice.size ? index : view.index(own[0])), own]);
}

function caseHover(row) {
  const interval = row.latency_low_s ? ` (${duration(row.latency_low_s)} to ${duration(row.latency_high_s)})` : "";
  return hover(clipped(row.device, 50), `${clipped(row.model, 30)}, ${row.precision ?? "unknown precision"}, ${workText(row)}`,
    row.latency_s && duration(row.latency_s) + interval, `${digits(row.tokens_per_sec)} tokens/s`,
    row.bound && `${row.bound}, ${percent(row.roof_fraction)} of the roof`, row.flags);
}

// A logarithmic axis, unless the values lie close together.
function valueAxis(text, values) {
  const sorted = values.filter((value) => value > 0).sort((a, b) => a - b);
  const decades = Math.log10(sorted.at(-1) / sorted[0]);
  return decades > 1.2 ? axis(text, { type: "log", dtick: decades > 3 ? 1 : "D2" }) : axis(text, { rangemode: "tozero" });
}

// `y` gives a row's value if its latency were `seconds`.
function curves(view, rows, { x, xTitle, y, yTitle, caption }) {
  const reach = (row, pick) => row.latency_low_s ? Math.abs(pick(y(row, row.latency_low_s), y(row, row.latency_high_s)) - y(row, row.latency_s)) : null;
  const traces = contenders(view, rows).map(([name, style, own]) => {
    own.sort((a, b) => a[x] - b[x]);
    return {
      ...style, name: escaped(name), mode: "lines+markers", hoverinfo: "text", hovertext: own.map(caseHover),
      x: own.map((row) => row[x]), y: own.map((row) => y(row, row.latency_s)),
      error_y: { array: own.map((row) => reach(row, Math.max)), arrayminus: own.map((row) => reach(row, Math.min)), thickness: 1, width: 3, color: style.line.color },
    };
  });
  const sizes = distinct(rows.map((row) => row[x]));
  const xaxis = axis(xTitle, { type: sizes.includes(0) ? "linear" : "log", ...(sizes.length <= 12 && { tickvals: sizes }) });
  return { traces, rows, layout: { xaxis, yaxis: valueAxis(yTitle, traces.flatMap((trace) => trace.y)) },
           caption: `${workloadOf(view, rows[0])}, ${caption}. Bars are 95% intervals.` };
}

// `textOf` and `hoverOf` give escaped text.
function labelledBars(rows, { value, title, textOf, hoverOf }) {
  const trace = {
    type: "bar", orientation: "h", width: 0.42, marker: { color: "#3b6ea5" }, x: rows.map(value), y: rows.map((_, index) => index),
    hoverinfo: "text", hovertext: rows.map(hoverOf),
  };
  // Above its bar, a name has the chart's whole width.
  const annotations = rows.map((row, index) => ({
    x: 0, y: index - 0.2, xanchor: "left", yanchor: "bottom", borderpad: 0, showarrow: false, text: textOf(row),
  }));
  const yaxis = { visible: false, fixedrange: true, range: [rows.length - 0.5, -0.75] };
  return { traces: [trace], rows, height: 36 * rows.length + 10, layout: { showlegend: false, annotations, xaxis: axis(title, { rangemode: "tozero" }), yaxis } };
}

function bars(view, rows, { value, title, label, caption }) {
  const names = new Map(contenders(view, rows).map(([name, , [row]]) => [row, name]));
  const textOf = (row) => `${escaped(names.get(row))}: <b>${escaped(label(row))}</b>`;
  return { ...labelledBars(rows, { value, title, textOf, hoverOf: (row) => hover(clipped(row.device, 50), label(row)) }), caption };
}

const leagueOf = (rows, choose) => choose("Devices with cases in common", rows, (row) => `League ${row.league}`);
const sharedCases = (row) => `Geometric mean over ${row.shared_cases} shared case${row.shared_cases === 1 ? "" : "s"}`;

const VERDICTS = [["compute", "C", "#08519c", "white"], ["mixed", "X", "#9e9ac8", "black"], ["memory", "M", "#fdc086", "black"],
                  ["overhead", "O", "#1b7837", "white"], ["software", "S", "#eeeeee", "black"]];

const CHARTS = [
  {
    id: "ranking", title: "Device ranking",
    draw(view, choose) {
      const rows = leagueOf(view.ranking, choose);
      if (!rows.length) return "No good result matches.";
      return bars(view, rows, {
        value: (row) => row.tokens_per_sec, title: "Tokens a second", caption: sharedCases(rows[0]) + ".",
        label: (row) => `${digits(row.tokens_per_sec)} (${percent(row.of_best)})`,
      });
    },
  },
  {
    id: "energy", title: "Energy",
    draw(view, choose) {
      const rows = leagueOf(view.ranking.filter((row) => row.joules_per_token), choose).sort((a, b) => a.joules_per_token - b.joules_per_token);
      if (!rows.length) return "None of these devices' power could be read.";
      return bars(view, rows, {
        value: (row) => row.joules_per_token, title: "Joules a token", label: (row) => `${digits(row.joules_per_token)}, ${row.power_scope}`,
        caption: sharedCases(rows[0]) + ", idle power included. Each figure covers only the part that it names.",
      });
    },
  },
  {
    id: "throughput", title: "Throughput against batch size",
    draw(view, choose) {
      const rows = choose("Sequence length", choose("Workload", view.cases, (row) => workloadOf(view, row)), (row) => row.sequence_length);
      if (!rows.length) return "No good result matches.";
      return curves(view, rows, {
        x: "batch_size", xTitle: "Batch size", yTitle: "Tokens a second", caption: `sequence length ${rows[0].sequence_length}`,
        // A request's interval says nothing of a server's throughput.
        y: (row, seconds) => row.tokens_per_sec * (seconds && row.phase !== "serve" ? row.latency_s / seconds : 1),
      });
    },
  },
  {
    id: "latency", title: "Latency against sequence length",
    draw(view, choose) {
      const timed = view.cases.filter((row) => row.latency_s);
      const rows = choose("Batch size", choose("Workload", timed, (row) => workloadOf(view, row)), (row) => row.batch_size);
      if (!rows.length) return "No result with a latency matches.";
      return curves(view, rows, {
        x: "sequence_length", xTitle: "Sequence length", yTitle: "Latency (ms)", caption: `batch size ${rows[0].batch_size}`,
        y: (_, seconds) => 1000 * seconds,
      });
    },
  },
  {
    id: "serving", title: "All users' throughput against each user's speed",
    draw(view, choose) {
      const requestsOf = (row) => `${workloadOf(view, { ...row, request_rate: null })}, ${row.sequence_length} in` + (row.request_rate ? `, at random on ${row.batch_size ?? "any"} slots` : "");
      const rows = choose("Requests", view.cases.filter((row) => row.tpot_s), requestsOf);
      if (!rows.length) return "No result of the serve phase matches.";
      const traces = contenders(view, rows).map(([name, style, own]) => {
        own.sort((a, b) => (a.request_rate ?? a.batch_size) - (b.request_rate ?? b.batch_size));
        return {
          ...style, name: escaped(name), mode: "lines+markers+text", textposition: "top right", cliponaxis: false, hoverinfo: "text",
          x: own.map((row) => 1 / row.tpot_s), y: own.map((row) => row.tokens_per_sec), text: own.map((row) => row.request_rate ?? row.batch_size),
          hovertext: own.map((row) => caseHover(row) + (row.ttft_s ? `<br>first token after ${duration(row.ttft_s)}` : "")),
        };
      });
      const layout = { xaxis: valueAxis("Each user's tokens a second", traces.flatMap((trace) => trace.x)),
                       yaxis: valueAxis("All users' tokens a second", traces.flatMap((trace) => trace.y)) };
      return { traces, rows, layout, caption: `${requestsOf(rows[0])}. Labels are ${rows[0].request_rate ? "requests a second" : "users"}; up and right is better.` };
    },
  },
  {
    id: "cost", title: "Cost",
    draw(view, choose) {
      const known = view.cases.filter((row) => row.cost_per_million_tokens != null || row.price_note);
      const rows = choose("Case", known.filter((row) => ["decode", "generate", "serve"].includes(row.phase)),
        (row) => `${workloadOf(view, row)}, ${row.sequence_length}×${row.batch_size}`);
      if (!rows.length) return "This needs `coordinator report --prices FILE`, and results that make tokens.";
      rows.sort((a, b) => (a.cost_per_million_tokens ?? Infinity) - (b.cost_per_million_tokens ?? Infinity));
      return bars(view, rows, {
        value: (row) => row.cost_per_million_tokens, title: "Cost of a million output tokens", label: (row) => row.price_note ?? digits(row.cost_per_million_tokens),
        caption: `${workloadOf(view, rows[0])}, ${rows[0].sequence_length}×${rows[0].batch_size}, at full use.`,
      });
    },
  },
  {
    id: "roofline", title: "Roofline",
    draw(view) {
      const rows = view.cases.filter((row) => row.intensity && row.gflops_per_sec);
      if (!rows.length) return "No result with modelled FLOPs and bytes matches.";
      const ridge = (row) => row.peak_gflops_per_sec / row.peak_gbytes_per_sec;
      const xs = rows.flatMap((row) => (row.peak_gflops_per_sec ? [row.intensity, ridge(row)] : [row.intensity]));
      const [left, right] = [Math.min(...xs) / 2, Math.max(...xs) * 2];
      // Each precision has its own roof, and gets its own style while those last.
      const withPrecision = (row) => `${view.short(row)}, ${row.precision}`;
      const apart = distinct(rows.map(withPrecision)).length <= COLOURS.length && rows.some((row) => row.precision !== rows[0].precision);
      const series = [...groupBy(rows, apart ? withPrecision : view.short)].sort(([a], [b]) => ascending(a, b));
      const traces = series.flatMap(([name, own], index) => {
        const { marker, line } = styleOf(apart ? index : view.index(own[0]));
        const judged = own.filter((row) => row.peak_gflops_per_sec);
        const roofs = [...groupBy(judged, (row) => [row.peak_gflops_per_sec, row.peak_gbytes_per_sec].join()).values()].map(([row]) => ({
          mode: "lines", line: { ...line, width: 1.2 }, legendgroup: name, showlegend: false, hoverinfo: "text",
          hovertext: hover(name, `${row.precision}: ${digits(row.peak_gflops_per_sec)} GFLOP/s, ${digits(row.peak_gbytes_per_sec)} GB/s`),
          x: [left, ridge(row), right], y: [left * row.peak_gbytes_per_sec, row.peak_gflops_per_sec, row.peak_gflops_per_sec],
        }));
        return [...roofs, {
          mode: "markers", marker: { ...marker, size: 7 }, name: escaped(name), legendgroup: name, hoverinfo: "text",
          hovertext: own.map(caseHover), x: own.map((row) => row.intensity), y: own.map((row) => row.gflops_per_sec),
        }];
      });
      const logarithmic = (text, values) => axis(text, { type: "log", dtick: Math.max(...values) > 300 * Math.min(...values) ? 1 : "D2" });
      return {
        traces, rows, height: 340, layout: { xaxis: logarithmic("FLOPs a byte", [left, right]), yaxis: logarithmic("GFLOP/s", traces.flatMap((trace) => trace.y)) },
        caption: "Points are cases. Lines are the measured ceilings that their verdicts used: bandwidth on the slope, FLOP/s on the flat.",
      };
    },
  },
  {
    id: "verdicts", title: "What limits each case",
    draw(view, choose) {
      const rows = choose("Workload", view.cases.filter((row) => row.bound), (row) => workloadOf(view, row));
      if (!rows.length) return "No result with measured ceilings matches.";
      const sizeOf = (row) => `${row.sequence_length}×${row.batch_size}`;
      const sizes = distinct(rows.map(sizeOf)).sort(ascending);
      const lines = contenders(view, rows);
      const grid = (show) => lines.map(([, , own]) => {
        const cells = groupBy(own, sizeOf);
        return sizes.map((size) => (cells.has(size) ? show(cells.get(size)[0]) : null));
      });
      const kind = (row) => Math.max(0, VERDICTS.findIndex(([bound]) => bound === row.bound));
      const map = {
        type: "heatmap", showscale: false, showlegend: false, xgap: 1, ygap: 1, zmin: -0.5, zmax: VERDICTS.length - 0.5, hoverinfo: "text", hoverongaps: false,
        colorscale: VERDICTS.flatMap(([, , colour], i) => [[i / VERDICTS.length, colour], [(i + 1) / VERDICTS.length, colour]]),
        z: grid(kind), hovertext: grid(caseHover), texttemplate: "%{text}", textfont: { size: 10 },
        text: grid((row) => VERDICTS[kind(row)][1]).map((line) => line.map((letter) => letter ?? "")),
      };
      const key = VERDICTS.map(([bound, letter, color]) => ({
        x: [null], y: [null], mode: "markers", name: `${letter} ${bound}`, marker: { color, symbol: "square", size: 12, line: { width: 0.5 } },
      }));
      const ticks = (texts) => ({ tickvals: texts.map((_, i) => i), ticktext: texts.map(escaped), showgrid: false, showline: false, ticks: "", tickfont: { size: 10 } });
      const names = lines.map(([name]) => (view.narrow && name.length > 18 ? "…" + name.slice(-17) : name));
      return {
        traces: [map, ...key], rows, height: 26 * lines.length + 40, caption: workloadOf(view, rows[0]) + ". Software means under half of the roof.",
        layout: { xaxis: axis("Sequence length × batch size", { ...ticks(sizes), tickangle: -90, range: [-0.5, sizes.length - 0.5] }),
                  yaxis: axis("", { ...ticks(names), range: [lines.length - 0.5, -0.5] }) },
      };
    },
  },
  {
    id: "operators", title: "Time per operator",
    draw(view, choose) {
      const rows = choose("Device", view.operators, view.short);
      if (!rows.length) return "No result has a profile; a sweep with `profile: true` makes them.";
      const runs = [...groupBy(rows, (row) => row.result_id).values()];
      const total = (run) => run.reduce((sum, row) => sum + row.seconds, 0);
      const placeOf = (row) => runs.findIndex((run) => run.includes(row));
      const traces = [...groupBy(rows, (row) => row.operator)].map(([operator, own], index) => ({
        type: "bar", orientation: "h", width: 0.45, name: escaped(operator), y: own.map(placeOf), x: own.map((row) => 100 * row.seconds / total(runs[placeOf(row)])),
        marker: { color: COLOURS[index % COLOURS.length], line: { color: "white", width: 1 }, pattern: { shape: ["", "/", ".", "\\", "x", "-", "+", "|"][index % 8], fillmode: "overlay", fgcolor: "white", size: 6, solidity: 0.25 } },
        hoverinfo: "text", hovertext: own.map((row) => hover(operator, duration(row.seconds), row.bound)),
      }));
      const annotations = runs.map((run, index) => ({
        x: 0, y: index - 0.22, xanchor: "left", yanchor: "bottom", borderpad: 0, showarrow: false, font: { size: 11 },
        text: escaped(clipped(`${run[0].work}, ${duration(total(run))}: ${run[0].setup}`, view.narrow ? 62 : 100)),
      }));
      return {
        traces, rows, height: 44 * runs.length + 10, caption: `${rows[0].device}. The smallest and largest case of each setup, from a run apart from the timed ones.`,
        layout: { barmode: "stack", annotations, xaxis: axis("Share of the run (%)", { range: [0, 100] }), yaxis: { visible: false, fixedrange: true, range: [runs.length - 0.5, -0.75] } },
      };
    },
  },
  {
    id: "history", title: "History",
    draw(view) {
      const sum = (points, column) => points.reduce((total, point) => total + point[column], 0);
      const occasionOf = (point) => JSON.stringify([point.device, point.sweep_id, point.day, point.driver, point.engine_version]);
      const lasting = groupBy(view.changes, occasionOf);
      const changesAt = new Map();
      const rows = [...groupBy(view.history, occasionOf)].map(([occasion, points]) => {
        const { device, sweep_id, sweep_name, measured_at, driver, engine_version } = points[0];
        const own = lasting.get(occasion) ?? [];
        const row = { device, sweep_id, sweep_name, measured_at, driver, engine_version, cases: sum(points, "cases"), relative_speed: Math.exp(sum(points, "log_sum") / sum(points, "cases")), lasting_changes: own.length };
        changesAt.set(row, own);
        return row;
      }).sort((a, b) => ascending(a.measured_at, b.measured_at));
      const devices = [...groupBy(rows, view.short)].sort(([a], [b]) => ascending(a, b));
      if (devices.every(([, own]) => own.length < 2)) return "No device has run in more than one sweep.";
      const placed = (own) => ({ x: own.map((row) => row.measured_at), y: own.map((row) => 100 * row.relative_speed), hoverinfo: "text" });
      const traces = devices.map(([name, own]) => ({
        ...styleOf(view.index(own[0])), ...placed(own), name: escaped(name), mode: "lines+markers",
        hovertext: own.map((row) => hover(name, `sweep ${row.sweep_id} (${clipped(row.sweep_name, 30)}), ${row.cases} cases: ${percent(row.relative_speed)}`, row.driver)),
      }));
      for (const [, own] of devices) {
        own.forEach((row, i) => {
          row.changed = ["driver", "engine_version"].filter((column) => i > 0 && row[column] !== own[i - 1][column])
            .map((column) => `${own[i - 1][column] ?? "none"} → ${row[column] ?? "none"}`).join("; ") || null;
        });
      }
      const changes = rows.filter((row) => row.changed);
      if (changes.length) {
        traces.push({ ...placed(changes), name: "driver or engine changed", mode: "markers", hovertext: changes.map((row) => hover(view.short(row), row.changed)),
                      marker: { symbol: "circle-open", size: 18, color: "black", line: { width: 1.5 } } });
      }
      for (const [name, symbol, color, passes] of [["became slower", "triangle-down", "#b2182b", (change) => change.ratio > 1], ["became faster", "triangle-up", "#1b7837", (change) => change.ratio < 1]]) {
        const marked = rows.filter((row) => changesAt.get(row).some(passes));
        const describe = (row) => {
          const own = changesAt.get(row).filter(passes);
          return hover(view.short(row), ...own.slice(0, 4).map((change) => `${change.work}: ${change.ratio.toFixed(3)}× as long`), own.length > 4 && `and ${own.length - 4} more cases`, ...own[0].changed.slice(0, 4));
        };
        if (marked.length) traces.push({ ...placed(marked), name, mode: "markers", hovertext: marked.map(describe), marker: { symbol, color, size: 14 } });
      }
      return { traces, rows, layout: { xaxis: axis("Measured (UTC)", { type: "date" }), yaxis: axis("Speed (% of the newest)") },
               caption: "Each sweep's geometric mean, with every case set against its own newest result on that device. A triangle marks where a case changed for good." };
    },
  },
];
