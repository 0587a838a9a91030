const data = JSON.parse(document.getElementById("data").textContent);
const { buffers } = data;
const tooltip = document.getElementById("tooltip");
const search = document.getElementById("search");
const table = new BufferTable(document.getElementById("buffers"), data, (row) => choose(row, true));

Bokeh.logger.set_level("warn");
const charts = [...document.querySelectorAll(".chart")].map(makeChart);
const mainCharts = charts.filter((chart) => !("paired" in chart.element.dataset));
for (const { x } of mainCharts) {
  // The banks move through time together.
  x.change.connect(() => mainCharts.forEach((other) => other.x.setv({ start: x.start, end: x.end })));
}

function makeChart(holder) {
  const { scene: name, bank, paired } = holder.dataset;
  const scene = data[name];
  const zooms = paired === undefined;
  const scenes = zooms ? [scene] : [data.plan, data.greedy];
  const y = range(0, Math.max(...scenes.map((each) => each.panels[bank].top)));
  const x = range(scene.start - 0.5, scene.end - 0.5);
  const shared = { ids: buffers.id, shades: data.shades };
  const chart = new Chart(holder, scene, scene.panels[bank], shared, { x, y, zooms });
  holder.onpointermove = (event) => hover(chart, event);
  holder.onpointerleave = () => (tooltip.hidden = true);
  holder.onpointerdown = (down) => {
    holder.onclick = (up) => {
      const dragged = Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > 3;
      if (!dragged) choose(chart.under(up)[0] ?? null, false);
    };
  };
  holder.ondblclick = resetZoom;
  return chart;
}

function lifetime(row) {
  const step = (at) => digits(at) + (data.steps[at] ? ` (${data.steps[at]})` : "");
  const [first, last] = [buffers.first[row], buffers.last[row]];
  return first === last ? `step ${step(first)}` : `steps ${step(first)} to ${step(last)}`;
}

function hover(chart, event) {
  const [row, ...others] = event.buttons ? [] : chart.under(event);
  tooltip.hidden = row === undefined;
  if (tooltip.hidden) return;
  const { scene, bank } = chart.element.dataset;
  const lines = [`${digits(buffers.bytes[row])} bytes in ${data.banks[bank]}`];
  if (scene === "plan") lines.push(`offset ${digits(buffers.offset[row])}`, lifetime(row));
  if (others.length) {
    const more = others.length > 3 ? ` and ${others.length - 3} more` : "";
    lines.push(`shares these bytes with ${others.slice(0, 3).map((each) => buffers.id[each]).join(", ")}${more}`);
  }
  tooltip.replaceChildren(element("code", buffers.id[row]), ...lines.map((line) => element("div", line)));
  tooltip.style.left = tooltip.style.top = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  const beside = (at, size, room) => `${Math.max(0, at + size + 20 > room ? at - size - 14 : at + 14)}px`;
  tooltip.style.left = beside(event.clientX, width, document.documentElement.clientWidth);
  tooltip.style.top = beside(event.clientY, height, innerHeight);
}

function choose(row, zoom) {
  table.choose(row);
  showInCharts({ chosen: row });
  const holder = zoom ? mainCharts.find((chart) => chart.zoomTo(row)) : undefined;
  holder?.element.parentElement.scrollIntoView({ block: "nearest" });
}

function showInCharts(state) {
  for (const chart of charts) Object.assign(chart, state).refresh();
}

function resetZoom() {
  for (const chart of mainCharts) chart.resetZoom();
}

const folded = buffers.id.map((id) => id.toLowerCase());

function find() {
  const query = search.value.trim().toLowerCase();
  const rows = query ? new Set(table.sorted.filter((row) => folded[row].includes(query))) : null;
  const count = rows?.size === 1 ? "1 match" : `${digits(rows?.size ?? 0)} matches`;
  document.getElementById("matches").value = !rows ? "" : rows.size ? `${count}; Enter zooms in` : "No match";
  table.filter(rows);
  showInCharts({ matches: rows });
}

/** Go to the id that was typed in full, or else to the match after the chosen one. */
function chooseNextMatch() {
  const { listed, chosen } = table;
  const exact = listed.find((row) => buffers.id[row] === search.value.trim());
  const next = listed.includes(chosen) ? listed[(listed.indexOf(chosen) + 1) % listed.length] : undefined;
  if (listed.length) choose(next ?? exact ?? listed[0], true);
}

search.oninput = () => {
  if (table.chosen !== null) choose(null, false);
  find();
};
search.onkeydown = (event) => event.key === "Enter" && chooseNextMatch();
document.getElementById("reset").onclick = resetZoom;
matchMedia("(prefers-color-scheme: dark)").onchange = () => charts.forEach((chart) => chart.paint());

(async () => {
  for (const chart of charts) await chart.show();
  document.body.ariaBusy = "false";
})();
