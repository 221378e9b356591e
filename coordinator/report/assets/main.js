// The page: filters and lists and, on the dashboard, polling.

const MOST_LISTED = 300;
const byId = (id) => document.getElementById(id);
const figures = [MATRIX, SHARES, ...CHARTS, HISTORY, ...EXPERIMENTS].map((chart) => new Figure(chart));
const filters = {};  // Only those that are set.
let report = JSON.parse(byId("data").textContent);

function viewOf() {
  const passes = (row) => Object.entries(filters).every(([column, value]) => !(column in row) || row[column] === value);
  const { device, ...slice } = filters;
  const isChosen = (ranking) => ["model", "phase", "precision"].every((column) => ranking.slice[column] === slice[column]);
  const view = {
    ranking: (report.rankings.find(isChosen)?.rows ?? []).filter(passes),
    series: new Series(report),
    charts: report.charts, workloads: report.workloads,
    narrow: innerWidth < 600,
  };
  for (const list of ["cases", "operators", "history", "changes", "failures", "explanations", "experiments"]) view[list] = report[list].filter(passes);
  view.devices = report.devices.filter((row) => device === undefined || row.device === device);
  return view;
}

function showFilters() {
  const rows = [...report.cases, ...report.failures];
  const names = deviceNames(report.devices);
  byId("filters").replaceChildren(...["device", "model", "phase", "precision"].map((column) => {
    const values = distinct(rows.map((row) => row[column])).sort(ascending);
    if (!values.includes(filters[column])) delete filters[column];
    if (values.length < 2) return "";
    const textOf = (value) => (column === "device" ? names.get(value) : value) ?? "unknown";
    const options = [[undefined, "All"], ...values.map((value) => [value, textOf(value)])];
    return select(column[0].toUpperCase() + column.slice(1), options, filters[column], (value) => {
      if (value === undefined) delete filters[column];
      else filters[column] = value;
      showFiltered();
    });
  }));
}

// Keeps open what the reader has opened.
function showFolds(id, folds) {
  byId(id).parentNode.hidden = !folds.length;
  const open = new Set([...byId(id).querySelectorAll("[open] > summary")].map((summary) => summary.textContent));
  byId(id).replaceChildren(...folds.slice(0, MOST_LISTED).map(([title, body]) =>
    element("details", { open: open.has(title) || folds.length === 1 }, element("summary", {}, title), body)));
  if (folds.length > MOST_LISTED) byId(id).append(note(`And ${folds.length - MOST_LISTED} more; choose a device above.`));
}

function showFailures({ failures, series }) {
  const reasons = [...groupBy(failures, (row) => JSON.stringify([row.device, row.model, row.precision, row.status, row.error])).values()];
  const rows = reasons.map((own) => [series.deviceName(own[0]), `${own[0].model}, ${own[0].precision}: ${clipped(own.map((row) => row.work).join(", "), 120)}`,
                                     `${own.length} ${own[0].status}`, own[0].error]);
  byId("failures").parentNode.hidden = !rows.length;
  byId("failures").replaceChildren(table(["Device", "Cases", "Status", "Reason"], rows));
}

async function showFiltered() {
  delete document.body.dataset.drawn;
  const view = viewOf();
  const explained = ({ heading, findings }) => [element("h3", {}, heading), element("ul", {}, ...findings.map((text) => element("li", {}, text)))];
  showFolds("explanations", [...groupBy(view.explanations, (row) => (view.series.isNamed(row) ? view.series.deviceName(row) : "Unnamed devices"))].sort(([a], [b]) => ascending(a, b))
    .map(([device, own]) => [device, element("div", {}, ...own.flatMap(explained))]));
  showFolds("devices", view.devices.map(({ device, device_kind, backend, driver, engine_version, memory, labels, source, facts }) => {
    const known = Object.entries({ device, kind: device_kind, backend, driver, engine: engine_version, memory, labels, source, ...facts }).filter(([, value]) => value);
    return [view.series.deviceName({ device }), table([], known.map(([name, value]) => [name.replaceAll("_", " "), value]))];
  }));
  showFailures(view);
  await Promise.all(figures.map((figure) => figure.prepare(view)).map((figure) => figure.draw()));
  document.body.dataset.drawn = "";
}

function showReport() {
  byId("made").textContent = report.made;
  byId("method").textContent = report.method;
  byId("method").parentNode.hidden = !report.method;
  const headlines = report.headlines.length ? report.headlines : report.experiments.length ? ["There are only experiments, below."] : ["There are no results yet; `coordinator submit` runs a sweep."];
  byId("headlines").replaceChildren(...headlines.map((text) => element("li", {}, text)));
  byId("health").parentNode.hidden = !report.health.length;
  byId("health").replaceChildren(...report.health.slice(0, MOST_LISTED).map((text) => element("li", {}, text)));
  showFilters();
  return showFiltered();
}

function showLive({ sweeps, fleet }) {
  const replace = (id, ...nodes) => {
    const { scrollTop = 0, scrollLeft = 0 } = byId(id).querySelector(".scroll") ?? {};
    byId(id).replaceChildren(...nodes);
    byId(id).querySelector(".scroll")?.scrollTo(scrollLeft, scrollTop);
  };
  byId("live").hidden = false;
  replace("sweeps", !sweeps.length ? note("None yet.") : table(["Id", "Name", "State", "Progress", "Cases", "Left", ""],
    sweeps.map((sweep) => [String(sweep.id), sweep.name, sweep.state, element("progress", { value: sweep.progress }), sweep.cases, sweep.left, sweep.note])));
  const warned = fleet.filter((row) => row.health === "warn");
  const states = [...groupBy(fleet, (row) => row.state)].map(([state, rows]) => `${rows.length} ${state}`).join(", ")
    + (warned.length ? `; ${warned.length} with a warning of health` : "");
  const listed = [...warned, ...fleet.filter((row) => row.health !== "warn")].slice(0, MOST_LISTED);
  const healthOf = ({ health }) => (health === "warn" ? element("strong", { className: "warn" }, health) : health);
  replace("fleet", note(states || "No agent has registered."), ...(!fleet.length ? [] : [table(["Agent", "Device", "Back end", "State", "Health", "Last contact", ""],
    listed.map((row) => [row.agent, row.device, row.backend, row.state, healthOf(row), new Date(row.last_contact).toLocaleString(), row.warnings || row.note]))]));
}

async function poll(edition) {
  const get = async (path) => {
    // Without the origin, a password in the page's own address would make fetch refuse.
    const response = await fetch(location.origin + location.pathname.replace(/[^/]*$/, path));
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  try {
    const live = await get("live.json");
    showLive(live);
    // Redrawing would close an open list.
    if (live.edition !== edition && !document.querySelector("select:focus:hover")) {
      ({ edition, report } = await get("results.json"));
      await showReport();
    }
    byId("made").textContent = "Live. " + report.made;
  } catch (error) {
    byId("made").textContent = "Not live: " + error.message;
  }
  setTimeout(poll, 2000, edition);
}

byId("charts").append(...figures.map((figure) => figure.node));
// A scroll bar that comes or goes changes the width too, with no event of the window's.
let drawnWidth = byId("charts").clientWidth;
new ResizeObserver(() => {
  const width = byId("charts").clientWidth;
  if (report && drawnWidth !== width) requestAnimationFrame(showFiltered);
  drawnWidth = width;
}).observe(byId("charts"));
if (report) showReport();
else poll();
