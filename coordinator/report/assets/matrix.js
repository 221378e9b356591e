// The fleet at a glance: each model on each device and engine, for one size of work.

function matrixCell(row, fastest) {
  if (!row) return null;
  const cost = row.cost_per_million_tokens;
  const cell = element("div", { className: "cell" }, element("b", {}, `${digits(row.tokens_per_sec)} tokens/s`),
    row.bound && element("span", {}, `${percent(row.roof_fraction)} of the roof, ${row.bound}`),
    cost == null ? null : element("span", {}, `${digits(cost)} a million tokens`),
    row.caveats ? element("span", {}, row.caveats) : null);
  cell.style.setProperty("--share", percent(row.tokens_per_sec / fastest));
  return cell;
}

const MATRIX = {
  id: "matrix", title: "Models against devices and engines",
  draw(view, choose) {
    if (distinct(view.cases.filter((row) => view.series.isNamed(row)).map(contenderOf)).length < 2) return null;
    const rows = choose("Work", view.cases, (row) => row.work);
    const modelOf = (row) => workloadOf(view, row).subject;
    const models = [...groupBy(rows, modelOf)].sort(([a], [b]) => ascending(a, b));
    const fastest = new Map(models.map(([model, own]) => [model, Math.max(...own.map((row) => row.tokens_per_sec))]));
    const standing = (own) => Math.max(...own.map((row) => row.tokens_per_sec / fastest.get(modelOf(row))));
    const lines = view.series.split(rows).sort(([, , a], [, , b]) => standing(b) - standing(a)).map(([name, , own]) => {
      const byModel = groupBy(own, modelOf);
      return [name, ...models.map(([model]) => matrixCell(byModel.get(model)?.[0], fastest.get(model)))];
    });
    return { node: table(["", ...models.map(([model]) => model)], lines), rows,
             caption: `${rows[0].work}. A bar is the speed beside the fastest in its column.` };
  },
};
