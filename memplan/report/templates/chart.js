const LABEL = { size: 11, cell: 6.7, font: "11px ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" };
const AXIS_FONT = "12px system-ui, sans-serif";
const MARGIN = { top: 6, right: 1, bottom: 38 };
const ARROW = 4; // half its width, in pixels
const MOST_OUTLINED = 1000;

/** Draws one bank of a plan on a canvas: steps run across, and offsets up. */
class Chart {
  constructor(canvas, scene, bank, x, y) {
    Object.assign(this, {
      canvas,
      scene,
      bank,
      x,
      y,
      panel: scene.panels[bank],
      matches: null,
      chosen: null,
      marked: [],
    });
    this.boxes = this.panel.boxes;
    this.pen = canvas.getContext("2d");
    for (const range of [x, y]) range.listeners.push(() => this.refresh());
    new ResizeObserver(() => this.#schedule()).observe(canvas);
    new IntersectionObserver((entries) => {
      this.inSight = entries.at(-1).isIntersecting;
      if (this.stale) this.refresh();
    }).observe(canvas);
    this.#drawAxes(canvas.clientWidth, canvas.clientHeight);
  }

  /** Draw again. A chart that is out of sight waits, so that typing stays quick. */
  refresh() {
    this.stale = !this.inSight;
    if (this.inSight) this.#schedule();
  }

  #schedule() {
    this.pending ||= requestAnimationFrame(() => this.draw());
  }

  // These turn a slot and an offset into pixels of the canvas.
  across(slot) {
    return this.frame.left + ((slot - this.x.start) / this.x.span) * this.frame.width;
  }

  down(offset) {
    return MARGIN.top + ((this.y.end - offset) / this.y.span) * this.frame.height;
  }

  /** Give a box's edges in pixels, cut to the frame, or null if it is out of view. */
  edges(index) {
    const { x, y, boxes } = this;
    const lower = Math.max(boxes.lower[index], x.start);
    const upper = Math.min(boxes.upper[index], x.end);
    const low = Math.max(boxes.offset[index], y.start);
    const high = Math.min(boxes.offset[index] + boxes.size[index], y.end);
    if (lower >= upper || low >= high) return null;
    return { index, left: this.across(lower), right: this.across(upper), top: this.down(high), bottom: this.down(low) };
  }

  /** List the indices of the boxes of one buffer. */
  boxesOf(row) {
    return [...this.boxes.row.keys()].filter((index) => this.boxes.row[index] === row);
  }

  /** List the rows of the buffers at a point, topmost first, or else the nearest within `reach`. */
  rowsAt(across, down, reach) {
    let rows = [];
    for (let index = 0; index < this.boxes.row.length; index++) {
      const box = this.edges(index);
      if (!box) continue;
      const distance = Math.max(box.left - across, across - box.right, box.top - down, down - box.bottom, 0);
      if (distance > reach) continue;
      if (distance || reach) rows = [];
      rows.push(this.boxes.row[index]);
      reach = distance;
    }
    return [...new Set(rows.reverse())];
  }

  /** Bring a buffer to the middle, with room around it. With `keepZoom`, only pan if needed. */
  goTo(row, keepZoom) {
    const { lower, upper, offset, size } = this.boxes;
    const found = this.boxesOf(row);
    if (!found.length || (keepZoom && found.some((index) => this.edges(index)))) return;
    const centre = (range, start, end) => {
      const low = found.reduce((least, index) => Math.min(least, start(index)), Infinity);
      const high = found.reduce((most, index) => Math.max(most, end(index)), -Infinity);
      range.centre((low + high) / 2, keepZoom ? range.span : 5 * (high - low));
    };
    centre(
      this.x,
      (index) => lower[index],
      (index) => upper[index],
    );
    centre(
      this.y,
      (index) => offset[index],
      (index) => offset[index] + size[index],
    );
  }

  /** Magnify about the chosen buffer, or else the one nearest to the middle, so that the view is never empty. */
  zoom(factor) {
    const { x, y } = this;
    const { row, lower, upper, offset, size } = this.boxes;
    const chosen = this.boxesOf(this.chosen);
    const away = (index) =>
      Math.hypot(x.distance(lower[index], upper[index]), y.distance(offset[index], offset[index] + size[index]));
    const candidates = chosen.length ? chosen : [...row.keys()];
    if (!candidates.length) return;
    const nearest = candidates.reduce((best, index) => (away(index) < away(best) ? index : best));
    const stay = !chosen.length && (factor < 1 || away(nearest) === 0);
    const aim = (range, low, high) =>
      range.centre(stay ? range.middle() : range.middle(low, high), range.span / factor);
    aim(x, lower[nearest], upper[nearest]);
    aim(y, offset[nearest], offset[nearest] + size[nearest]);
  }

  reset() {
    this.x.reset();
    this.y.reset();
  }

  draw() {
    const { canvas, pen } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    this.pending = 0;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    pen.scale(devicePixelRatio, devicePixelRatio);
    this.#drawAxes(width, height);
    pen.beginPath();
    pen.rect(this.frame.left, 0, this.frame.width, MARGIN.top + this.frame.height + 1);
    pen.clip();
    this.#drawRuntimeShare();
    this.#drawMarkedSteps();
    const roomy = this.#drawBoxes();
    this.#drawLines();
    this.#drawLabels(roomy);
    this.#drawArrows();
    this.#drawOutlines();
  }

  #drawAxes(width, height) {
    const { pen, scene } = this;
    Object.assign(pen, { font: AXIS_FONT, textBaseline: "middle", textAlign: "right" });
    const offsets = byteTicks(this.y, Math.max(2, height / 60));
    const left = Math.max(58, ...offsets.map(([, text]) => Math.ceil(pen.measureText(text).width) + 10));
    const frame = { left, width: width - left - MARGIN.right, height: height - MARGIN.top - MARGIN.bottom };
    const floor = MARGIN.top + frame.height;
    this.frame = frame;
    this.#fill("panel", left, MARGIN.top, frame.width, frame.height);
    for (const [tick, text] of offsets) {
      this.#fill("rule", left - 4, Math.round(this.down(tick)), frame.width + 4, 1);
      this.#write(text, left - 7, this.down(tick));
    }
    pen.textAlign = "center";
    const name = (slot) => digits(scene.times?.[slot] ?? slot);
    const room = pen.measureText(name(scene.end)).width + 30;
    for (const slot of stepTicks(this.x, Math.max(1, frame.width / room))) {
      const at = this.across(slot + 0.5);
      if (at > width) continue;
      this.#fill("muted", Math.round(at), floor, 1, 4);
      this.#write(name(slot), Math.min(at, width - pen.measureText(name(slot)).width / 2), floor + 14);
    }
    this.#write(scene.label, left + frame.width / 2, floor + 30);
  }

  #drawRuntimeShare() {
    const { arena, peak } = this.panel;
    if (arena === null) return;
    const { left, width } = this.frame;
    const [top, bottom] = [this.down(arena), this.down(peak)];
    this.#fill("rule", left, top, width, bottom - top);
    if (bottom - top > 16)
      this.#write(`the runtime's own ${digits(arena - peak)} B`, left + width / 2, (top + bottom) / 2, "ink");
  }

  /** Shade the steps of the operators that a search has found. */
  #drawMarkedSteps() {
    for (const slot of this.marked) {
      const [left, right] = [slot, slot + 1].map((edge) => this.across(clamp(edge, this.x.start, this.x.end)));
      if (right > left) this.#fill("warm", left, MARGIN.top, Math.max(right - left, 1), this.frame.height);
    }
  }

  /** Draw the boxes in view, and return those that have room for a label. */
  #drawBoxes() {
    const { pen, boxes } = this;
    const fills = this.scene.shades.map(colourOf);
    const thin = new ThinBoxes(this.canvas.clientWidth, MARGIN.top + this.frame.height, fills);
    const roomy = [];
    pen.strokeStyle = colourOf("paper");
    pen.lineWidth = 0.8;
    for (let index = 0; index < boxes.row.length; index++) {
      const box = this.edges(index);
      if (!box) continue;
      const [width, height] = [box.right - box.left, box.bottom - box.top];
      if (Math.min(width, height) < 2.5) {
        thin.add(box, boxes.shade[index], this.#faded(index));
        continue;
      }
      pen.globalAlpha = this.#faded(index) ? FADED : 1;
      pen.fillStyle = box.fill = fills[boxes.shade[index]];
      pen.fillRect(box.left, box.top, width, height);
      pen.strokeRect(box.left, box.top, width, height);
      if (Math.min(width, height) > LABEL.size + 3) roomy.push(box);
    }
    pen.globalAlpha = 1;
    thin.drawWith(pen);
    return roomy;
  }

  #drawLines() {
    const { pen, panel } = this;
    const level = (offset, colour, dashes) => {
      pen.beginPath();
      pen.moveTo(0, this.down(offset));
      pen.lineTo(this.across(this.x.end), this.down(offset));
      this.#stroke(colour, dashes);
    };
    if (panel.capacity !== null) level(panel.capacity, "muted", [8, 4]);
    if (panel.peak) level(panel.peak, "alert", [2, 3]);
    this.#traceLiveBytes();
    this.#stroke("ink", []);
    if (panel.peakSlot === null) return;
    pen.beginPath();
    pen.arc(this.across(panel.peakSlot + 0.5), this.down(panel.peak), 5, 0, 2 * Math.PI);
    pen.fillStyle = colourOf("alert");
    pen.fill();
  }

  /** Trace the staircase of live bytes. A column of pixels shows the highest of its steps. */
  #traceLiveBytes() {
    const { pen, x } = this;
    const { slots, bytes } = this.panel.live;
    const height = (amount) => clamp(this.down(amount), -9, MARGIN.top + this.frame.height + 9);
    const column = (index) => (slots[index] <= x.start ? 0 : Math.round(this.across(slots[index])));
    let [live, highest] = [0, 0];
    pen.beginPath();
    for (let index = 0; slots[index] < x.end; index++) {
      const at = column(index);
      highest = Math.max(highest, bytes[index]);
      if (slots[index + 1] < x.end && column(index + 1) === at) continue;
      for (const amount of [live, highest, bytes[index]]) pen.lineTo(at, height(amount));
      [live, highest] = [bytes[index], 0];
    }
    pen.lineTo(this.across(x.end), height(live));
  }

  /** Label the boxes, upright where more text fits that way. Skip a label that would overlap. */
  #drawLabels(roomy) {
    const { pen, scene } = this;
    Object.assign(pen, { font: LABEL.font, textAlign: "center" });
    const placed = [];
    for (const { index, left, right, top, bottom, fill } of roomy) {
      const id = scene.buffers.id[this.boxes.row[index]];
      const fit = (room) => scene.abbreviator.shorten(id, Math.floor((room - 4) / LABEL.cell));
      const [level, upright] = [fit(right - left), fit(bottom - top)];
      const turned = upright.length > level.length;
      const text = turned ? upright : level;
      const length = cellCount(text) * LABEL.cell;
      const [wide, high] = turned ? [LABEL.size, length] : [length, LABEL.size];
      const [x, y] = [(left + right) / 2, (top + bottom) / 2];
      const crosses = (other) =>
        2 * Math.abs(other.x - x) < other.wide + wide && 2 * Math.abs(other.y - y) < other.high + high;
      if (!text || placed.some(crosses)) continue;
      placed.push({ x, y, wide, high });
      pen.save();
      pen.fillStyle = fill;
      if (!this.#faded(index)) pen.fillRect(x - wide / 2, y - high / 2, wide, high);
      pen.translate(x, y);
      pen.rotate(turned ? -Math.PI / 2 : 0);
      this.#write(text, 0, 0, "label");
      pen.restore();
    }
  }

  /** Draw a schedule's loads as triangles that point down, and its stores as ones that point up. */
  #drawArrows() {
    const { pen, x } = this;
    pen.beginPath();
    for (const [slot, offset, size, isLoad] of this.panel.arrows) {
      const half = Math.min(ARROW, (this.down(offset) - this.down(offset + size)) / 2);
      if (half < 1 || slot < x.start || slot > x.end) continue;
      const [middle, way] = [this.down(offset + size / 2), isLoad ? half : -half];
      const tip = this.across(slot) + way;
      pen.moveTo(tip - way, middle - way);
      pen.lineTo(tip + way, middle - way);
      pen.lineTo(tip, middle + way);
    }
    pen.fillStyle = colourOf("ink");
    pen.fill();
  }

  /** Outline the chosen buffer, and the matches if they are few. An outline shows even a tiny one. */
  #drawOutlines() {
    const { pen, matches, chosen } = this;
    const few = matches?.size <= MOST_OUTLINED;
    pen.strokeStyle = colourOf("ink");
    this.boxes.row.forEach((row, index) => {
      const box = (row === chosen || (few && matches.has(row))) && this.edges(index);
      if (!box) return;
      pen.lineWidth = row === chosen ? 3 : 1.2;
      pen.strokeRect(box.left, box.top, box.right - box.left, box.bottom - box.top);
    });
  }

  #faded(index) {
    return this.matches !== null && !this.matches.has(this.boxes.row[index]);
  }

  #fill(colour, ...rectangle) {
    this.pen.fillStyle = colourOf(colour);
    this.pen.fillRect(...rectangle);
  }

  #write(text, x, y, colour = "muted") {
    this.pen.fillStyle = colourOf(colour);
    this.pen.fillText(text, x, y);
  }

  #stroke(colour, dashes) {
    Object.assign(this.pen, { strokeStyle: colourOf(colour), lineWidth: 1.4, lineJoin: "round" });
    this.pen.setLineDash(dashes);
    this.pen.stroke();
  }
}
