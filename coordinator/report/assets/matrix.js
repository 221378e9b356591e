// The fleet at a glance: each model on each device and engine, for one size of work.

function matrixCell(row, fastest, via) {
  const cost = row.cost_per_million_tokens;
  const cell = element("div", { className: "cell" }, element("b", {}, `${digits(row.tokens_per_sec)} tokens/s`),
    row.roof_fraction ? element("span", {}, [shareText(row), row.bound].filter(Boolean).join(", ")) : null,
    via ? element("span", {}, via) : null,
    cost == null ? null : element("span", {}, `${digits(cost)} a million tokens`),
    row.caveats ? element("span", {}, row.caveats) : null);
  cell.style.setProperty("--share", percent(row.tokens_per_sec / fastest));
  return cell;
}

const byRate = (a, b) => b.tokens_per_sec - a.tokens_per_sec;

const MATRIX = {
  id: "matrix", title: "Models against devices and engines",
  draw(view, choose) {
    if (distinct(view.cases.filter((row) => view.series.isNamed(row)).map(contenderOf)).length < 2) return null;
    const rows = choose("Work", view.cases, (row) => row.work);
    const modelOf = (row) => workloadOf(view, row).subject;
    const models = [...groupBy(rows, modelOf)].sort(([a], [b]) => ascending(a, b));
    const fastest = new Map(models.map(([model, own]) => [model, Math.max(...own.map((row) => row.tokens_per_sec))]));
    const standing = (own) => Math.max(...own.map((row) => row.tokens_per_sec / fastest.get(modelOf(row))));
    const lines = view.series.byCard(rows).sort(([, a], [, b]) => standing(b) - standing(a)).map(([name, own, viaOf]) => {
      const byModel = groupBy(own.toSorted(byRate), modelOf);
      return [name, ...models.map(([model]) => byModel.get(model)?.[0]).map((row) => (row ? matrixCell(row, fastest.get(modelOf(row)), viaOf(row)) : null))];
    });
    return { node: table(["", ...models.map(([model]) => model)], lines), rows,
             caption: `${rows[0].work}. A bar is the speed beside the fastest in its column.` };
  },
};

const SHARES = {
  id: "shares", title: "Each model's share of the roof",
  draw(view, choose) {
    const judged = view.cases.filter((row) => row.roof_fraction);
    const modelOf = (row) => workloadOf(view, row).subject;
    if (distinct(judged.map(modelOf)).length < 2 && view.series.byCard(judged).length < 2) return null;
    const rows = choose("Phase", judged, (row) => row.phase);
    const cards = view.series.byCard(rows);
    const lines = distinct(rows.map(modelOf)).sort(ascending).map((model) => [model, ...cards.map(([, own, viaOf]) => {
      const [row] = own.filter((one) => modelOf(one) === model).sort((a, b) => a.depth - b.depth || a.batch_size - b.batch_size || byRate(a, b));
      if (!row) return null;
      const cell = element("div", { className: "cell" }, element("b", {}, shareText(row)),
        element("span", {}, [row.bound, row.work, viaOf(row)].filter(Boolean).join(", ")));
      cell.style.setProperty("--share", percent(Math.min(row.roof_fraction, 1)));
      return cell;
    })]);
    return { node: table(["", ...cards.map(([name]) => name)], lines), rows,
             caption: `In ${rows[0].phase}: the fastest case at each model's least depth and batch.` };
  },
};
