// A chart for each kind of experiment. It is hidden while there is none of its kind.

const capitalized = (text) => text[0].toUpperCase() + text.slice(1);
const outcomeHover = (outcome) => hover(outcome.series, digits(outcome.value), outcome.note, outcome.flags);

function outcomeBars(view, { outcomes, value_unit }) {
  const sign = value_unit === "speed-up" ? "×" : "";
  return labelledBars(outcomes, {
    value: (outcome) => outcome.value, title: capitalized(value_unit), hoverOf: outcomeHover,
    textOf: ({ series, value, note }) =>
      `${escaped(clipped(series, 40))}: <b>${digits(value)}${sign}</b>` + (view.narrow ? "" : `, ${escaped(note)}`),
  });
}

// An outcome with no place along the axis is a level line.
function outcomeLines({ outcomes, x_unit, value_unit }) {
  const places = distinct(outcomes.map((outcome) => outcome.x).filter((x) => x !== null));
  const ends = places.length ? [Math.min(...places), Math.max(...places)] : [1, 2];
  const reach = (outcome, end) => outcome[end] && Math.abs(outcome.value * (outcome.latency_s / outcome[end] - 1));
  const traces = [...groupBy(outcomes, (outcome) => outcome.series)].map(([series, own], index) => {
    const style = styleOf(index);
    const trace = { ...style, name: escaped(series), hoverinfo: "text" };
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
    const [experiment] = choose("Subject", choose("Device", own, view.short), (one) => one.subject);
    if (!experiment) return "";
    const caption = `${experiment.subject} on ${experiment.device}, sweep ${experiment.sweep_id}. ${experiment.findings.join(" ")}`;
    if (!experiment.outcomes.length) return caption;
    return { ...(experiment.x_unit ? outcomeLines(experiment) : outcomeBars(view, experiment)), caption };
  },
}));
