// A chart for each kind of experiment. It is hidden while there is none of its kind.

const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const outcomeHover = (outcome) => hover(outcome.series, digits(outcome.value), outcome.note, outcome.flags);

function outcomeBars(view, { outcomes, value_unit }) {
  const sign = value_unit === "speed-up" ? "×" : "";
  return labelledBars(outcomes, {
    value: (outcome) => outcome.value, title: capitalized(value_unit), hoverOf: outcomeHover, colourOf: () => otherStyleOf(0).line.color,
    textOf: ({ series, value, note }) => `${escaped(series)}: <b>${digits(value)}${sign}</b>` + (view.narrow ? "" : `, ${escaped(note)}`),
  });
}

// A line for each size of work, with a dot for each precision. The widest is the rule at 1.
function precisionDots(view, { outcomes }) {
  const works = [...groupBy(outcomes, (outcome) => outcome.work)].sort(([a], [b]) => ascending(a, b));
  const places = new Map(works.map(([work], index) => [work, index]));
  const bases = distinct(works.map(([, own]) => own[0].precision)).join(" or ");
  const traces = [...groupBy(works.flatMap(([, own]) => own.slice(1)), (outcome) => outcome.precision)].map(([precision, own], index) => ({
    mode: "markers", marker: { ...otherStyleOf(index).marker, size: 10 }, name: escaped(precision), cliponaxis: false, hoverinfo: "text",
    x: own.map((outcome) => outcome.value), y: own.map((outcome) => places.get(outcome.work)), hovertext: own.map(outcomeHover),
  }));
  const layout = {
    xaxis: axis(`Speed-up over ${escaped(bases)}`, { range: [0, 1.1 * Math.max(...outcomes.map((outcome) => outcome.value))] }),
    yaxis: axis("", { tickvals: [...places.values()], ticktext: [...places.keys()].map(escaped), range: [works.length - 0.5, -0.5], ticks: "" }),
    shapes: [{ type: "line", x0: 1, x1: 1, yref: "paper", y0: 0, y1: 1, line: { width: 1 } }],
  };
  return { traces, rows: outcomes, layout, height: Math.max(90, 20 * works.length) };
}

// An outcome with no place along the axis is a level line.
function outcomeLines({ outcomes, x_unit, value_unit }) {
  const places = distinct(outcomes.map((outcome) => outcome.x).filter((x) => x !== null));
  const ends = places.length ? [Math.min(...places), Math.max(...places)] : [1, 2];
  const reach = (outcome, end) => outcome[end] && Math.abs(outcome.value * (outcome.latency_s / outcome[end] - 1));
  const traces = [...groupBy(outcomes, (outcome) => outcome.series)].map(([series, own], index) => {
    const style = otherStyleOf(index);
    const trace = { ...style, name: legendName(series), hoverinfo: "text" };
    if (own[0].x === null) return { ...trace, mode: "lines", x: ends, y: [own[0].value, own[0].value], hovertext: outcomeHover(own[0]) };
    return {
      ...trace, mode: "lines+markers", x: own.map((outcome) => outcome.x), y: own.map((outcome) => outcome.value), hovertext: own.map(outcomeHover),
      error_y: { array: own.map((outcome) => reach(outcome, "latency_low_s")), arrayminus: own.map((outcome) => reach(outcome, "latency_high_s")),
                 thickness: 1, width: 3, color: style.line.color },
    };
  });
  const xaxis = axis(capitalized(x_unit), { type: "log", tickvals: places });
  return { traces, rows: outcomes, layout: { xaxis, yaxis: valueAxis(capitalized(value_unit), outcomes.map((outcome) => outcome.value)) } };
}

const EXPERIMENTS = [
  ["fusion", "Fusion: tuned kernels over plain ones"], ["precision", "Precision: speed, memory and logit error"], ["cores", "More cores"],
  ["batching", "Batching and context"], ["pruning", "Structured pruning"], ["latency-hiding", "Latency hiding"], ["counters", "Hardware counters"],
  ["speculation", "Speculative decoding"], ["sparsity", "Sparse weights"], ["training", "Training"], ["power-limit", "Power limits"],
].map(([kind, title]) => ({
  id: kind, title,
  draw(view, choose) {
    const own = view.experiments.filter((experiment) => experiment.kind === kind);
    const [experiment] = choose("Subject", choose("Device", own, (one) => view.series.deviceName(one)), (one) => one.subject);
    if (!experiment) return null;
    const caption = `${experiment.subject} on ${view.series.deviceName(experiment)}, sweep ${experiment.sweep_id}. ${experiment.findings.join(" ")}`;
    if (!experiment.outcomes.length) return kind === "counters" ? null : { caption };
    if (experiment.x_unit) return { ...outcomeLines(experiment), caption };
    return { ...(kind === "precision" ? precisionDots : outcomeBars)(view, experiment), caption };
  },
}));
