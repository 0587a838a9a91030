const byId = (id) => document.getElementById(id);
const scenes = JSON.parse(byId("data").textContent);
const { plan } = scenes;
const [search, tooltip, card] = ["search", "tooltip", "chosen"].map(byId);
const sideBySide = matchMedia("(min-width: 960px)");

for (const [name, scene] of Object.entries(scenes)) {
  if (scene.buffers.id) {
    Object.assign(scene, { hasPlanRows: scene === plan, abbreviator: new Abbreviator(scene.buffers.id) });
  } else {
    // Another plan for the same lifetimes holds only what differs.
    scenes[name] = { ...plan, ...scene, buffers: { ...plan.buffers, ...scene.buffers } };
  }
}

const table = new BufferTable(byId("buffers"), plan, chooseInTable);
const ranges = new Map();
const charts = [...document.querySelectorAll("canvas")].map(makeChart);
const explorer = charts.filter((chart) => byId("layout").contains(chart.canvas)); // one for each bank
let chosenIn = null; // the chart that holds the chosen buffer
let chosenFrom = null; // what had the focus then

/** The page names each chart's two axes. Charts whose axes have one name share a scale. */
function makeChart(canvas) {
  const { scene: name, bank, x, y, top } = canvas.dataset;
  const scene = scenes[name];
  const range = (key, min, max) => ranges.get(key) ?? ranges.set(key, new Range(min, max)).get(key);
  const chart = new Chart(canvas, scene, +bank, range(x, scene.start, scene.end), range(y, 0, +top));
  addControls(chart, {
    onHover: (rows, event) => hover(scene, rows, event),
    onChoose: (row) => {
      choose(scene, row, chart);
      if (row === null) return;
      revealChart();
      if (sideBySide.matches && explorer.includes(chart)) revealRow();
    },
  });
  return chart;
}

function describe({ buffers, banks, steps, lines }, row) {
  const step = (at) => digits(at) + (steps[at] ? ` (${steps[at]})` : "");
  const [first, last] = [buffers.first[row], buffers.last[row]];
  const lifetime = first === last ? `step ${step(first)}` : `steps ${step(first)} to ${step(last)}`;
  return [
    element("code", buffers.id[row]),
    element("div", `${digits(buffers.bytes[row])} bytes in ${banks[buffers.bank[row]]}`),
    element("div", `offset ${digits(buffers.offset[row])}`),
    element("div", BigInt(last) < BigInt(first) ? "never live" : lifetime),
    ...(lines ? [element("div", lines[buffers.line[row]])] : []),
  ];
}

function hover(scene, [row, ...others], event) {
  tooltip.hidden = row === undefined;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(...describe(scene, row));
  if (others.length) {
    const named = others.slice(0, 3).map((each) => scene.buffers.id[each]);
    const more = others.length > 3 ? ` and ${others.length - 3} more` : "";
    tooltip.append(element("div", `shares these bytes with ${named.join(", ")}${more}`));
  }
  tooltip.style.left = tooltip.style.top = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const beside = (at, size, room) => `${Math.max(0, at + size + 20 > room ? at - size - 14 : at + 14)}px`;
  tooltip.style.left = beside(event.clientX, width, document.documentElement.clientWidth);
  tooltip.style.top = beside(event.clientY, height, innerHeight);
}

/** Mark a buffer in the table and the charts, and describe it at the foot of the window. */
function choose(scene, row, chart = null) {
  const listed = scene.hasPlanRows ? row : null;
  if (listed !== null && table.matches?.has(listed) === false) {
    search.value = "";
    find("");
  }
  table.choose(listed);
  for (const each of charts) {
    each.chosen = each.scene === scene ? row : each.scene.hasPlanRows ? listed : null;
    each.refresh();
  }
  card.hidden = row === null;
  if (row !== null) {
    [chosenIn, chosenFrom] = [chart, document.activeElement];
    byId("facts").replaceChildren(...describe(scene, row));
    byId("to-row").hidden = listed === null;
  }
  document.documentElement.style.scrollPaddingBottom = `${card.offsetHeight + 8}px`;
}

function chooseInTable(row) {
  choose(plan, row, explorer[plan.buffers.bank[row]]);
  for (const chart of explorer) chart.reset();
  chosenIn.goTo(row, false);
  if (sideBySide.matches) revealChart();
  revealRow();
}

function revealChart() {
  chosenIn.canvas.closest("figure").scrollIntoView({ block: "nearest" });
}

function revealRow() {
  table.choose(table.chosen);
  table.lines.get(table.chosen).scrollIntoView({ block: "nearest" });
}

function dismiss() {
  if (card.contains(document.activeElement)) chosenFrom.focus({ preventScroll: true });
  choose(plan, null);
}

const fold = (texts) => texts.map((text) => text.toLowerCase());
const [ids, operators, lines] = [plan.buffers.id, plan.steps, plan.lines ?? []].map(fold);

/** Find the buffers by id. Failing that, or given an operator's whole id, find what operators use. */
function matching(query) {
  const having = (texts) => [...texts.keys()].filter((at) => texts[at].includes(query));
  const [named, exact] = [having(ids), operators.indexOf(query)];
  const steps = exact >= 0 ? [exact] : named.length ? [] : having(operators);
  const rows = new Set([...named, ...steps.flatMap((step) => plan.uses[step])]);
  if (rows.size || !plan.lines) return { rows, steps };
  const found = new Set(having(lines));
  return { rows: new Set([...ids.keys()].filter((row) => found.has(plan.buffers.line[row]))), steps };
}

function matchesInWords(rows, steps) {
  if (!rows.size) return "No match";
  const count = rows.size === 1 ? "1 match" : `${digits(rows.size)} matches`;
  const users = steps.length === 1 ? `step ${digits(steps[0])}` : `${digits(steps.length)} steps`;
  return `${count}${steps.length ? `, used by ${users}` : ""}; Enter goes to each`;
}

function find(text) {
  // The page's sentences quote ids, and a pasted one may bring its quotes.
  const query = text
    .trim()
    .toLowerCase()
    .replace(/^'(.+)'$/, "$1");
  const { rows, steps } = query ? matching(query) : { rows: null, steps: [] };
  byId("matches").value = rows ? matchesInWords(rows, steps) : "";
  table.filter(rows);
  for (const chart of charts.filter((each) => each.scene.hasPlanRows)) {
    Object.assign(chart, { matches: rows, marked: plan.times ? [] : steps });
    chart.refresh();
  }
}

search.addEventListener("input", () => {
  choose(plan, null);
  for (const chart of charts) chart.reset();
  find(search.value);
});
search.form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { listed, chosen } = table;
  const next = listed.includes(chosen) ? listed[(listed.indexOf(chosen) + 1) % listed.length] : undefined;
  const exact = listed.find((row) => plan.buffers.id[row] === search.value.trim());
  if (listed.length) chooseInTable(next ?? exact ?? listed[0]);
});
byId("to-chart").addEventListener("click", () => {
  chosenIn.goTo(chosenIn.chosen, false);
  revealChart();
  chosenIn.canvas.focus({ preventScroll: true });
});
byId("to-row").addEventListener("click", () => {
  revealRow();
  table.lines.get(table.chosen).querySelector("button").focus({ preventScroll: true });
});
byId("dismiss").addEventListener("click", dismiss);
addEventListener("keydown", ({ key }) => {
  if (key === "Escape") dismiss();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of charts) chart.refresh();
});
requestAnimationFrame(() => requestAnimationFrame(() => document.body.setAttribute("aria-busy", "false")));
