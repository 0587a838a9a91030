// The mouse, touch and keys on a chart. A plain wheel or a vertical swipe is left to the page.

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;
const TAP_SLOP = 6; // in pixels; a pointer that moves further is dragging
const REACH = { mouse: 2, touch: 16 }; // how far a pointer may miss a buffer, in pixels
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] };
const ZOOMS = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP };

/** Magnify about a point of the canvas. Over an axis, only that axis zooms. */
function zoomAt(chart, factor, across, down) {
  const { left, width, height } = chart.frame;
  const [aboutX, aboutY] = [(across - left) / width, 1 - (down - MARGIN.top) / height];
  if (aboutX >= 0) chart.x.zoom(factor, aboutX);
  if (aboutY >= 0) chart.y.zoom(factor, aboutY);
}

/** Act on the keys +, - and 0, which the buttons above a chart send too. */
function zoomByKey(chart, key) {
  if (key === "0") chart.reset();
  else chart.zoom(ZOOMS[key]);
}

/** Find the row that an arrow key leads to from the chosen one. Left and right reach every buffer. */
function neighbour(chart, [across, up]) {
  const { row, lower, upper, offset } = chart.boxes;
  const byTime = (a, b) => lower[a] - lower[b] || offset[a] - offset[b];
  const here = chart.boxesOf(chart.chosen).sort(byTime)[0];
  const all = [...row.keys()];
  if (here === undefined) return row[all.filter((index) => chart.edges(index)).sort(byTime)[0]];
  const beside = (index) => lower[index] <= lower[here] && lower[here] < upper[index];
  const line = across ? all.sort(byTime) : all.filter(beside).sort((a, b) => offset[a] - offset[b]);
  const rows = [...new Set(line.map((index) => row[index]))];
  return rows[rows.indexOf(chart.chosen) + across + up];
}

/** Give the centre of the pointers that are down, and the distance between the first two. */
function grip(pointers) {
  const [a, b = a] = pointers.values();
  return { x: (a.x + b.x) / 2, y: (a.y + b.y) / 2, spread: Math.hypot(a.x - b.x, a.y - b.y) };
}

function addControls(chart, { onHover, onChoose }) {
  const { canvas } = chart;
  const pointers = new Map();
  let travelled = 0;
  let reach = REACH.mouse;
  const point = (event) => ({ x: event.offsetX, y: event.offsetY });
  const rowsUnder = (event) => chart.rowsAt(event.offsetX, event.offsetY, reach);

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    pointers.set(event.pointerId, point(event));
    canvas.setPointerCapture(event.pointerId);
    travelled = pointers.size > 1 ? Infinity : 0;
    reach = REACH[event.pointerType] ?? REACH.mouse;
    onHover([], event);
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!pointers.has(event.pointerId)) return onHover(rowsUnder(event), event);
    const before = grip(pointers);
    const after = grip(pointers.set(event.pointerId, point(event)));
    travelled += Math.hypot(after.x - before.x, after.y - before.y);
    chart.x.pan((before.x - after.x) / chart.frame.width);
    if (event.pointerType !== "touch" || pointers.size > 1) chart.y.pan((after.y - before.y) / chart.frame.height);
    if (before.spread && after.spread) zoomAt(chart, after.spread / before.spread, after.x, after.y);
  });
  canvas.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("pointerleave", (event) => onHover([], event));
  canvas.addEventListener("click", (event) => {
    if (travelled < TAP_SLOP) onChoose(rowsUnder(event)[0] ?? null);
  });
  canvas.addEventListener("dblclick", () => chart.reset());
  canvas.addEventListener("wheel", (event) => {
    // A pinch on a trackpad arrives as the wheel with Ctrl.
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoomAt(chart, ZOOM_STEP ** clamp(-event.deltaY / 60, -1, 1), event.offsetX, event.offsetY);
  });
  canvas.addEventListener("keydown", (event) => {
    const { key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || !(key in ARROWS || key in ZOOMS || key === "0")) return;
    event.preventDefault();
    if (!(key in ARROWS)) return zoomByKey(chart, key);
    if (event.shiftKey) {
      chart.x.pan(ARROWS[key][0] * PAN_STEP);
      chart.y.pan(ARROWS[key][1] * PAN_STEP);
      return;
    }
    const row = neighbour(chart, ARROWS[key]);
    if (row === undefined) return;
    chart.goTo(row, true);
    onChoose(row);
  });
  for (const button of canvas.closest("figure").querySelectorAll("[data-key]")) {
    button.addEventListener("click", () => zoomByKey(chart, button.dataset.key));
  }
}
