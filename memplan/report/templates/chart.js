const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const LABEL = { size: 11, cell: 6.8, font: "ui-monospace, Menlo, Consolas, monospace" };
const MAX_OUTLINED = 4000;

const digits = (value) => BigInt(value).toLocaleString("en-US");
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** The ticks are multiples of a power of two; all get the unit that keeps them whole. */
function byteLabel(tick, ticks) {
  const stride = ticks.length > 1 ? ticks[1] - ticks[0] : tick;
  const unit = Math.floor(Math.log2(Math.max(stride, 1)) / 10);
  return tick ? `${digits(Math.round(tick / 1024 ** unit))} ${UNITS[unit]}` : "0";
}

const formatter = (label) =>
  new Bokeh.CustomJSTickFormatter({ args: { label }, code: "return label(tick, ticks)" });

const range = (start, end) =>
  new Bokeh.Range1d({ start, end, bounds: [start, end], min_interval: 1 });

/** One bank's plot. A step is centred on its tick, so boxes start half a slot early. */
class Chart {
  constructor(element, scene, panel, ids, { x, y, zooms }) {
    Object.assign(this, { element, panel, ids, x, y });
    const { row, lower, upper, offset, size, shade } = panel.boxes;
    this.boxes = {
      row,
      shade,
      left: lower.map((slot) => slot - 0.5),
      right: upper.map((slot) => slot - 0.5),
      bottom: offset,
      top: offset.map((start, index) => start + size[index]),
    };
    const wheel = new Bokeh.WheelZoomTool({ maintain_focus: false });
    this.plot = Bokeh.Plotting.figure({
      x_range: x,
      y_range: y,
      x_axis_label: scene.label,
      sizing_mode: "stretch_both",
      toolbar_location: null,
      tools: zooms ? [new Bokeh.PanTool(), wheel] : [],
      min_border_left: 72,
      min_border_right: 1,
      lod_threshold: 10000,
    });
    if (zooms) this.plot.toolbar.active_scroll = wheel;
    this.#addAxes(scene);
    this.#addMarks(scene);
    this.paint();
    const refresh = () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.#outline(), 60);
    };
    const { inner_width, inner_height } = this.plot.properties;
    for (const changing of [x, y, inner_width, inner_height]) changing.change.connect(refresh);
  }

  async show() {
    this.view = await Bokeh.Plotting.show(this.plot, this.element);
    this.#outline();
  }

  #addAxes(scene) {
    const { xaxis, yaxis, xgrid, ygrid } = this.plot;
    const ticks = { min_interval: 1, num_minor_ticks: 0 };
    const bytes = new Bokeh.AdaptiveTicker({ ...ticks, base: 2, mantissas: [1], desired_num_ticks: 5 });
    xaxis.ticker = new Bokeh.BasicTicker(ticks);
    xaxis.formatter = formatter((slot) => digits(scene.times?.[slot] ?? Math.round(slot)));
    yaxis.ticker = ygrid.ticker = bytes;
    yaxis.formatter = formatter(byteLabel);
    xgrid.visible = false;
  }

  #addMarks(scene) {
    const { plot, panel } = this;
    const fields = (...names) => Object.fromEntries(names.map((name) => [name, { field: name }]));
    const sides = fields("left", "right", "bottom", "top");
    const quads = (data, style) =>
      plot.quad({ ...sides, source: new Bokeh.ColumnDataSource({ data }), ...style });
    const level = (height, line_dash) =>
      plot.line([scene.start - 0.5, scene.end - 0.5], [height, height], { line_dash, line_width: 1.5 });
    const { slots, bytes } = panel.live;
    const edges = slots.map((slot) => slot - 0.5);
    const labels = new Bokeh.ColumnDataSource({ data: { x: [], y: [], text: [] } });

    this.fills = quads(this.boxes, { line_color: null });
    this.outlines = quads(this.#some([]), { fill_color: null, line_width: 0.8 });
    this.found = quads(this.#some([]), { line_width: 1 });
    this.limit = panel.capacity === null ? null : level(panel.capacity, [8, 4]);
    this.high = level(panel.peak, [2, 3]);
    this.live = plot.step({ x: edges, y: bytes, mode: "after", line_width: 1.4 });
    this.chosen = quads(this.#some([]), { fill_color: null, line_width: 3 });
    this.labels = plot.text({
      ...fields("x", "y", "text"),
      source: labels,
      text_align: "center",
      text_baseline: "middle",
      text_font: LABEL.font,
      text_font_size: `${LABEL.size}px`,
    });
    const marked = panel.peakSlot === null ? [] : [panel.peakSlot];
    this.dot = plot.scatter({ x: marked, y: marked.map(() => panel.peak), size: 10 });
  }

  /** Take the colours from the style sheet, which follows the reader's light or dark setting. */
  paint() {
    const { plot } = this;
    const palette = SHADES.map(colour);
    const transform = new Bokeh.LinearColorMapper({ palette, low: -0.5, high: palette.length - 0.5 });
    const fill = { fill_color: { field: "shade", transform } };
    for (const glyph of [this.fills.glyph, this.found.glyph]) glyph.setv(fill);
    plot.setv({
      background_fill_color: colour("panel"),
      border_fill_color: colour("paper"),
      outline_line_color: colour("rule"),
    });
    plot.ygrid.grid_line_color = colour("rule");
    for (const axis of [plot.xaxis, plot.yaxis]) {
      axis.axis_line_color = axis.major_tick_line_color = colour("rule");
      axis.axis_label_text_color = axis.major_label_text_color = colour("muted");
      axis.axis_label_text_font_size = axis.major_label_text_font_size = "12px";
      axis.axis_label_text_font_style = "normal";
    }
    const lines = { outlines: "paper", found: "ink", limit: "muted", high: "alert", live: "ink", chosen: "ink", dot: "paper" };
    for (const [mark, name] of Object.entries(lines)) this[mark]?.glyph.setv({ line_color: colour(name) });
    this.dot.glyph.fill_color = colour("alert");
    this.labels.glyph.text_color = colour("label");
  }

  #some(indices) {
    const columns = Object.entries(this.boxes);
    return Object.fromEntries(columns.map(([key, column]) => [key, indices.map((i) => column[i])]));
  }

  #where(test) {
    const indices = [];
    this.boxes.row.forEach((row, index) => test(row, index) && indices.push(index));
    return indices;
  }

  /** Outline and name the boxes that are large enough at this zoom. */
  #outline() {
    if (!this.view) return;
    const { x, y, boxes } = this;
    const { width, height } = this.view.frame.bbox;
    const [perSlot, perByte] = [width / (x.end - x.start), height / (y.end - y.start)];
    const labels = { x: [], y: [], text: [] };
    const large = this.#where((row, index) => {
      const [left, right] = [Math.max(boxes.left[index], x.start), Math.min(boxes.right[index], x.end)];
      const [bottom, top] = [Math.max(boxes.bottom[index], y.start), Math.min(boxes.top[index], y.end)];
      const [wide, high] = [(right - left) * perSlot, (top - bottom) * perByte];
      const text = high > LABEL.size + 2 ? fitted(this.ids[row], wide - 4) : "";
      const [middle, level] = [(left + right) / 2, (bottom + top) / 2];
      const covers = (other, at) =>
        Math.abs(labels.y[at] - level) * perByte < LABEL.size &&
        Math.abs(labels.x[at] - middle) * perSlot < ((other.length + text.length) * LABEL.cell) / 2;
      if (text && !labels.text.some(covers)) {
        labels.x.push(middle);
        labels.y.push(level);
        labels.text.push(text);
      }
      return wide > 2.5 && high > 2.5;
    });
    this.outlines.data_source.data = this.#some(large.slice(0, MAX_OUTLINED));
    this.labels.data_source.data = labels;
  }

  /** Fade all but these rows; `null` fades nothing. */
  highlight(rows) {
    const found = rows ? this.#where((row) => rows.has(row)) : [];
    this.fills.glyph.fill_alpha = rows ? 0.25 : 1;
    this.found.glyph.line_alpha = found.length > MAX_OUTLINED ? 0 : 1;
    this.found.data_source.data = this.#some(found);
  }

  /** Mark one row, and give its boxes. */
  choose(chosen) {
    return (this.chosen.data_source.data = this.#some(this.#where((row) => row === chosen)));
  }

  zoomTo({ left, right, bottom, top }) {
    const around = (axis, starts, ends) => {
      const low = starts.reduce((least, each) => Math.min(least, each));
      const high = ends.reduce((most, each) => Math.max(most, each));
      const [min, max] = axis.bounds;
      const margin = 2 * (high - low);
      axis.setv({ start: Math.max(min, low - margin), end: Math.min(max, high + margin) });
    };
    around(this.x, left, right);
    around(this.y, bottom, top);
  }

  resetZoom() {
    for (const axis of [this.x, this.y]) axis.setv({ start: axis.bounds[0], end: axis.bounds[1] });
  }

  /** The indices of the boxes under the pointer, topmost first. */
  under({ clientX, clientY }) {
    const { frame, el } = this.view;
    const corner = el.getBoundingClientRect();
    const [across, down] = [clientX - corner.left, clientY - corner.top];
    if (!frame.bbox.contains(across, down)) return [];
    const [slot, offset] = [frame.x_scale.invert(across), frame.y_scale.invert(down)];
    const { left, right, bottom, top } = this.boxes;
    const holds = (_, i) => left[i] <= slot && slot < right[i] && bottom[i] <= offset && offset < top[i];
    return this.#where(holds).reverse();
  }
}

/** As much of the id's end as fits. Characters of East Asian scripts take two cells. */
function fitted(id, pixels) {
  const characters = [...id];
  const wide = characters.some((each) => each.codePointAt(0) >= 0x2e80);
  const room = Math.floor(pixels / LABEL.cell / (wide ? 2 : 1));
  if (characters.length <= room) return id;
  return room > 4 ? `…${characters.slice(1 - room).join("")}` : "";
}
