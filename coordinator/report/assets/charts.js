// The charts of cases. A view holds the data that passes the filters, and the series.

const workloadOf = (view, row) => view.workloads[row.workload_id];

const BASES = { datasheet: "the datasheet's roof", "like-device": "a like card's roof" };
const isBorrowed = (row) => row.ceiling_basis in BASES;
const shareText = (row) => row.roof_fraction && `${row.cost_basis === "estimate" ? "about " : ""}${percent(row.roof_fraction)} of ${BASES[row.ceiling_basis] ?? "the roof"}`;

function caseHover(view, row) {
  const interval = row.latency_low_s ? ` (${duration(row.latency_low_s)} to ${duration(row.latency_high_s)})` : "";
  return hover(view.series.of(row).name, `${row.model}, ${row.precision ?? "unknown precision"}, ${row.work}`,
    row.latency_s && duration(row.latency_s) + interval, `${digits(row.tokens_per_sec)} tokens/s`,
    row.roof_fraction && [row.bound, shareText(row)].filter(Boolean).join(", "), row.flags);
}

// A logarithmic axis, unless the values lie close together.
function valueAxis(text, values) {
  const sorted = values.filter((value) => value > 0).sort((a, b) => a - b);
  const decades = Math.log10(sorted.at(-1) / sorted[0]);
  return decades > 1.2 ? axis(text, { type: "log", dtick: decades > 3 ? 1 : "D2" }) : axis(text, { rangemode: "tozero" });
}

const MOST_LABELLED = 4;

// Draws a chart as present/charts.h describes it. `ends` gives the interval of a row's value.
function curves(view, rows, { x: { column: x, title: xTitle }, y: { column, scale, title: yTitle }, line_by: lineBy }, ends, caption) {
  const reach = (row, end) => ends(row)[end] && scale * Math.abs(ends(row)[end] - row[column]);
  const series = view.series.split(rows);
  const labelled = series.length <= MOST_LABELLED && distinct(rows.map((row) => row[lineBy])).length > 1;
  const traces = series.flatMap(([name, style, all]) => [...groupBy(all, (row) => row[lineBy]).values()].map((own, index) => {
    own.sort((a, b) => a[x] - b[x]);
    return {
      ...style, name: legendName(name), legendgroup: name, showlegend: index === 0, mode: "lines+markers+text", cliponaxis: false,
      text: own.map((row) => (labelled && row === own.at(-1) ? row[lineBy] : "")), textposition: "middle right", textfont: { size: 10, color: style.line.color },
      hoverinfo: "text", hovertext: own.map((row) => caseHover(view, row)), x: own.map((row) => row[x]), y: own.map((row) => scale * row[column]),
      error_y: { array: own.map((row) => reach(row, 1)), arrayminus: own.map((row) => reach(row, 0)), thickness: 1, width: 3, color: style.line.color },
    };
  }));
  const sizes = distinct(rows.map((row) => row[x]));
  const xaxis = axis(xTitle, { type: sizes.includes(0) ? "linear" : "log", ...(sizes.length <= 12 && { tickvals: sizes }) });
  return { traces, rows, layout: { xaxis, yaxis: valueAxis(yTitle, traces.flatMap((trace) => trace.y)) },
           caption: `${workloadOf(view, rows[0]).text}, ${caption}${labelled ? ", which is written at its end" : ""}.` + (rows.some((row) => row.latency_low_s) ? " Bars are 95% intervals." : "") };
}

// `textOf` and `hoverOf` give escaped text.
function labelledBars(rows, { value, title, textOf, hoverOf, colourOf }) {
  const pitch = 21 + 15 * Math.max(...rows.map((row) => linesIn(textOf(row)).length));
  const trace = {
    type: "bar", orientation: "h", width: 15 / pitch, marker: { color: rows.map(colourOf) }, x: rows.map(value), y: rows.map((_, index) => index),
    hoverinfo: "text", hovertext: rows.map(hoverOf),
  };
  // Above its bar, a name has the chart's whole width.
  const annotations = rows.map((row, index) => ({
    x: 0, y: index - 7 / pitch, align: "left", xanchor: "left", yanchor: "bottom", borderpad: 0, showarrow: false, text: textOf(row),
  }));
  const yaxis = { visible: false, fixedrange: true, range: [rows.length - 1 + 14 / pitch, 9 / pitch - 1] };
  return { traces: [trace], rows, height: pitch * rows.length + 10, layout: { showlegend: false, annotations, xaxis: axis(title, { rangemode: "tozero" }), yaxis } };
}

function bars(view, rows, { value, title, label, caption }) {
  const textOf = (row) => `${wrapped(view.series.of(row).name, view.narrow ? 38 : 70)}: <b>${escaped(label(row))}</b>`;
  const hoverOf = (row) => hover(view.series.of(row).name, label(row));
  return { ...labelledBars(rows, { value, title, textOf, hoverOf, colourOf: (row) => view.series.of(row).style.line.color }), caption };
}

const leagueOf = (rows, choose) => choose("Devices with cases in common", rows, (row) => `League ${row.league}`);
const sharedCases = (row) => `Geometric mean over ${row.shared_cases} shared case${row.shared_cases === 1 ? "" : "s"}`;

// The cases of each workload that was run at several depths.
const byDepth = (view) => [...groupBy(view.cases, (row) => workloadOf(view, row).at_any_depth).values()].filter((own) => distinct(own.map((row) => row.depth)).length > 1);

const VERDICTS = [["compute", "C", "#08519c", "white"], ["mixed", "X", "#9e9ac8", "black"], ["memory", "M", "#fdc086", "black"],
                  ["overhead", "O", "#1b7837", "white"], ["software", "S", "#eeeeee", "black"]];

const CHARTS = [
  {
    id: "ranking", title: "Device ranking",
    draw(view, choose) {
      const rows = leagueOf(view.ranking, choose);
      const bests = [...groupBy(rows, contenderOf).values()].map(([best]) => best);
      if (bests.length < 2) return null;
      return bars(view, rows, {
        value: (row) => row.tokens_per_sec, title: "Tokens a second", caption: sharedCases(rows[0]) + ".",
        label: (row) => digits(row.tokens_per_sec) + (bests.includes(row) ? ` (${percent(row.of_best)})` : ""),
      });
    },
  },
  {
    id: "energy", title: "Energy",
    draw(view, choose) {
      const rows = leagueOf(view.ranking.filter((row) => row.joules_per_token), choose).sort((a, b) => a.joules_per_token - b.joules_per_token);
      if (!rows.length) return null;
      return bars(view, rows, {
        value: (row) => row.joules_per_token, title: "Joules a token", label: (row) => `${digits(row.joules_per_token)}, ${row.power_scope}`,
        caption: sharedCases(rows[0]) + ", idle power included. Each figure covers only the part that it names.",
      });
    },
  },
  {
    id: "throughput", title: "Throughput against the tokens in a pass",
    draw(view, choose) {
      const onlyDepthVaries = new Set(byDepth(view).filter((own) => distinct(own.map((row) => row.tokens)).length < 2).flat());
      const rows = choose("Workload", view.cases.filter((row) => !onlyDepthVaries.has(row)), (row) => workloadOf(view, row).text);
      if (!rows.length) return null;
      const chart = structuredClone(view.charts.throughput);
      if (rows.every((row) => row.tokens === row.batch_size)) chart.x.title = "Batch size";
      return curves(view, rows, chart, (row) => [row.tokens_per_sec_low, row.tokens_per_sec_high], "with a line for each sequence length");
    },
  },
  {
    id: "depth", title: "Speed against depth",
    draw(view, choose) {
      const rows = choose("Workload", byDepth(view).flat(), (row) => workloadOf(view, row).at_any_depth);
      if (!rows.length) return null;
      const passes = rows.map((row) => ({ ...row, pass: row.tokens === row.batch_size ? row.tokens : `${row.sequence_length}×${row.batch_size}` }));
      const drawn = curves(view, passes, view.charts.depth, (row) => [row.tokens_per_sec_low, row.tokens_per_sec_high], "with a line for each size of a pass");
      return { ...drawn, caption: drawn.caption.replace(workloadOf(view, rows[0]).text, () => workloadOf(view, rows[0]).at_any_depth) };
    },
  },
  {
    id: "latency", title: "Latency against sequence length",
    draw(view, choose) {
      const timed = view.cases.filter((row) => row.latency_s);
      const alike = choose("Workload", timed, (row) => workloadOf(view, row).text);
      const rows = view.series.split(alike).length > MOST_LABELLED ? choose("Batch size", alike, (row) => row.batch_size) : alike;
      if (distinct(timed.map((row) => row.sequence_length)).length < 2) return null;
      return curves(view, rows, view.charts.latency, (row) => [row.latency_low_s, row.latency_high_s], "with a line for each batch size");
    },
  },
  {
    id: "serving", title: "All users' throughput against each user's speed",
    draw(view, choose) {
      const requestsOf = (row) => `${workloadOf(view, row).requests}, ${row.sequence_length} in` + (row.request_rate ? `, at random on ${row.batch_size ?? "any"} slots` : "");
      const rows = choose("Requests", view.cases.filter((row) => row.tpot_s), requestsOf);
      if (!rows.length) return null;
      const traces = view.series.split(rows).map(([name, style, own]) => {
        own.sort((a, b) => (a.request_rate ?? a.batch_size) - (b.request_rate ?? b.batch_size));
        return {
          ...style, name: legendName(name), mode: "lines+markers+text", textposition: "top right", cliponaxis: false, hoverinfo: "text",
          x: own.map((row) => 1 / row.tpot_s), y: own.map((row) => row.tokens_per_sec), text: own.map((row) => row.request_rate ?? row.batch_size),
          hovertext: own.map((row) => caseHover(view, row) + (row.ttft_s ? `<br>first token after ${duration(row.ttft_s)}` : "")),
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
      const rows = choose("Case", known, (row) => `${workloadOf(view, row).text}, ${row.sequence_length}×${row.batch_size}`);
      if (!rows.length) return null;
      rows.sort((a, b) => (a.cost_per_million_tokens ?? Infinity) - (b.cost_per_million_tokens ?? Infinity));
      return bars(view, rows, {
        value: (row) => row.cost_per_million_tokens, title: "Cost of a million output tokens", label: (row) => row.price_note ?? digits(row.cost_per_million_tokens),
        caption: `${workloadOf(view, rows[0]).text}, ${rows[0].sequence_length}×${rows[0].batch_size}, at full use.`,
      });
    },
  },
  {
    id: "roofline", title: "Roofline",
    draw(view, choose) {
      // Each precision has its own roof.
      const rows = choose("Precision", view.cases.filter((row) => row.intensity && row.gflops_per_sec), (row) => row.precision);
      if (!rows.length) return null;
      const ridge = (row) => row.peak_gflops_per_sec / row.peak_gbytes_per_sec;
      const xs = rows.flatMap((row) => (row.peak_gflops_per_sec ? [row.intensity, ridge(row)] : [row.intensity]));
      const [left, right] = [Math.min(...xs) / 2, Math.max(...xs) * 2];
      const traces = view.series.split(rows).flatMap(([name, { marker, line }, own]) => {
        const judged = own.filter((row) => row.peak_gflops_per_sec);
        const roofs = [...groupBy(judged, (row) => [row.peak_gflops_per_sec, row.peak_gbytes_per_sec].join()).values()].map(([row]) => ({
          mode: "lines", line: { ...line, width: isBorrowed(row) ? 0.6 : 1.2 }, opacity: isBorrowed(row) ? 0.5 : 1, legendgroup: name, showlegend: false, hoverinfo: "text",
          hovertext: hover(name, `${row.precision}: ${digits(row.peak_gflops_per_sec)} GFLOP/s, ${digits(row.peak_gbytes_per_sec)} GB/s`, BASES[row.ceiling_basis]),
          x: [left, ridge(row), right], y: [left * row.peak_gbytes_per_sec, row.peak_gflops_per_sec, row.peak_gflops_per_sec],
        }));
        return [...roofs, {
          mode: "markers", marker: { ...marker, size: 7 }, name: legendName(name), legendgroup: name, hoverinfo: "text",
          hovertext: own.map((row) => caseHover(view, row)), x: own.map((row) => row.intensity), y: own.map((row) => row.gflops_per_sec),
        }];
      });
      const logarithmic = (text, values) => axis(text, { type: "log", dtick: Math.max(...values) > 300 * Math.min(...values) ? 1 : "D2" });
      return {
        traces, rows, height: 340, layout: { xaxis: logarithmic(view.charts.roofline.x.title, [left, right]), yaxis: logarithmic(view.charts.roofline.y.title, traces.flatMap((trace) => trace.y)) },
        caption: `Points are cases in ${rows[0].precision}. ` + (rows.some((row) => row.peak_gflops_per_sec && !isBorrowed(row))
          ? "Lines are the measured ceilings that their verdicts used: bandwidth on the slope, FLOP/s on the flat." : "No ceilings were measured for them.")
          + (rows.some(isBorrowed) ? " Faint lines are from a datasheet or a like card, and were not measured on that device." : ""),
      };
    },
  },
  {
    id: "verdicts", title: "What limits each case",
    draw(view, choose) {
      const rows = choose("Workload", view.cases.filter((row) => row.bound), (row) => workloadOf(view, row).text);
      if (!rows.length) return null;
      const sizeOf = (row) => `${row.sequence_length}×${row.batch_size}`;
      const sizes = distinct(rows.map(sizeOf)).sort(ascending);
      const lines = view.series.split(rows);
      const grid = (show) => lines.map(([, , own]) => {
        const cells = groupBy(own, sizeOf);
        return sizes.map((size) => (cells.has(size) ? show(cells.get(size)[0]) : null));
      });
      const kind = (row) => Math.max(0, VERDICTS.findIndex(([bound]) => bound === row.bound));
      const map = {
        type: "heatmap", showscale: false, showlegend: false, xgap: 1, ygap: 1, zmin: -0.5, zmax: VERDICTS.length - 0.5, hoverinfo: "text", hoverongaps: false,
        colorscale: VERDICTS.flatMap(([, , colour], i) => [[i / VERDICTS.length, colour], [(i + 1) / VERDICTS.length, colour]]),
        z: grid(kind), hovertext: grid((row) => caseHover(view, row)), texttemplate: "%{text}", textfont: { size: 10 },
        text: grid((row) => VERDICTS[kind(row)][1]).map((line) => line.map((letter) => letter ?? "")),
      };
      const key = VERDICTS.map(([bound, letter, color]) => ({
        x: [null], y: [null], mode: "markers", name: `${letter} ${bound}`, marker: { color, symbol: "square", size: 12, line: { width: 0.5 } },
      }));
      const ticks = (texts) => ({ tickvals: texts.map((_, i) => i), ticktext: texts, showgrid: false, showline: false, ticks: "", tickfont: { size: 10 } });
      const names = lines.map(([name]) => wrapped(name, view.narrow ? 22 : 40));
      return {
        traces: [map, ...key], rows, height: Math.max(26, ...names.map((name) => 13 * linesIn(name).length + 2)) * lines.length + 40, caption: workloadOf(view, rows[0]).text + ". Software means under half of the roof." + (rows.some(isBorrowed) ? " Some devices are judged by the ceilings of a like card." : ""),
        layout: { xaxis: axis("Sequence length × batch size", { ...ticks(sizes), tickangle: -90, range: [-0.5, sizes.length - 0.5] }),
                  yaxis: axis("", { ...ticks(names), range: [lines.length - 0.5, -0.5] }) },
      };
    },
  },
  {
    id: "operators", title: "Time per operator",
    draw(view, choose) {
      const rows = choose("Set-up", choose("Device", view.operators, (row) => view.series.deviceName(row)), (row) => row.setup);
      if (!rows.length) return null;
      const runs = [...groupBy(rows, (row) => row.result_id).values()];
      const total = (run) => run.reduce((sum, row) => sum + row.seconds, 0);
      const placeOf = (row) => runs.findIndex((run) => run.includes(row));
      const traces = [...groupBy(rows, (row) => row.operator)].map(([operator, own], index) => ({
        type: "bar", orientation: "h", width: 0.34, name: escaped(operator), y: own.map(placeOf), x: own.map((row) => 100 * row.seconds / total(runs[placeOf(row)])),
        marker: { color: otherStyleOf(index).line.color, line: { color: "white", width: 1 }, pattern: { shape: ["", "/", ".", "\\", "x", "-", "+", "|"][index % 8], fillmode: "overlay", fgcolor: "white", size: 6, solidity: 0.25 } },
        hoverinfo: "text", hovertext: own.map((row) => hover(operator, duration(row.seconds), row.bound)),
      }));
      const annotations = runs.map((run, index) => ({
        x: 0, y: index - 0.17, align: "left", xanchor: "left", yanchor: "bottom", borderpad: 0, showarrow: false, font: { size: 11 },
        text: escaped(`${run[0].work}, ${duration(total(run))}`),
      }));
      return {
        traces, rows, height: 54 * runs.length + 10, caption: `${rows[0].setup} on ${view.series.deviceName(rows[0])}. The smallest and largest case of each phase, from a run apart from the timed ones.`,
        layout: { barmode: "stack", annotations, xaxis: axis("Share of the run (%)", { range: [0, 100] }), yaxis: { visible: false, fixedrange: true, range: [runs.length - 0.5, -0.75] } },
      };
    },
  },
];
