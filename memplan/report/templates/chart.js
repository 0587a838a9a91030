const { Uint32NDArray } = Bokeh.require("core/util/ndarray");
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const SIDES = ["left", "right", "bottom", "top"];
const FADED = 0.25;

const digits = (value) => BigInt(value).toLocaleString("en-US");
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const range = (start, end) => new Bokeh.Range1d({ start, end, bounds: [start, end], min_interval: 1 });
const formatter = (label) =>
  new Bokeh.CustomJSTickFormatter({ args: { label }, code: "return label(tick, ticks)" });

/** The ticks are multiples of a power of two; all get the unit that keeps them whole. */
function byteLabel(tick, ticks) {
  const stride = ticks.length > 1 ? ticks[1] - ticks[0] : tick;
  const unit = Math.floor(Math.log2(Math.max(stride, 1)) / 10);
  return tick ? `${digits(Math.round(tick / 1024 ** unit))} ${UNITS[unit]}` : "0";
}

/** `#rrggbb` as one pixel of an RGBA image. */
function pixel(hex, alpha) {
  const parts = hex.match(/\w\w/g).map((part) => parseInt(part, 16));
  return new Uint32Array(Uint8Array.of(...parts, 255 * alpha).buffer)[0];
}

/** Give a renderer these objects as its rows. */
function setRows({ data_source }, rows) {
  const columns = data_source.columns().map((key) => [key, rows.map((row) => row[key])]);
  data_source.data = Object.fromEntries(columns);
}

/** One bank's plot. A step is centred on its tick, so boxes start half a slot early. */
class Chart {
  constructor(element, scene, panel, { ids, shades }, { x, y, zooms }) {
    Object.assign(this, { element, panel, ids, shades, x, y, matches: null, chosen: null });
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
      y_axis_label: "offset",
      sizing_mode: "stretch_both",
      toolbar_location: null,
      tools: zooms ? [new Bokeh.PanTool(), wheel] : [],
      min_border_left: 88,
      min_border_right: 1,
      lod_threshold: null,
    });
    if (zooms) this.plot.toolbar.active_scroll = wheel;
    this.#addAxes(scene);
    this.#addMarks();
    this.paint();
    const { inner_width, inner_height } = this.plot.properties;
    for (const each of [x, y, inner_width, inner_height]) each.change.connect(() => this.refresh());
  }

  async show() {
    this.view = await Bokeh.Plotting.show(this.plot, this.element);
    this.#draw();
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
    ygrid.level = "image";
  }

  #addMarks() {
    const { plot, panel } = this;
    const mark = (kind, keys, style) => {
      const source = new Bokeh.ColumnDataSource({ data: Object.fromEntries(keys.map((key) => [key, []])) });
      const fields = Object.fromEntries(keys.map((key) => [key, { field: key }]));
      return plot[kind]({ ...fields, ...style, source });
    };
    const level = (height, line_dash) =>
      plot.hspan(height === null ? [] : [height], { line_dash, line_width: 1.5 });
    const marked = panel.peakSlot === null ? [] : [panel.peakSlot];

    this.small = mark("image_rgba", ["image", "x", "y", "dw", "dh"]);
    this.large = mark("quad", [...SIDES, "fill_color", "fill_alpha"], { line_width: 0.8 });
    this.limit = level(panel.capacity, "8 4");
    this.high = level(panel.peak || null, "2 3");
    this.live = mark("step", ["x", "y"], { mode: "after", line_width: 1.4 });
    this.marked = mark("quad", [...SIDES, "line_width"], { fill_color: null });
    this.labels = mark("text", ["x", "y", "text", "angle", "background_fill_color", "background_fill_alpha"], {
      text_align: "center",
      text_baseline: "middle",
      text_font: LABEL.font,
      text_font_size: `${LABEL.size}px`,
    });
    this.dot = plot.scatter({ x: marked, y: marked.map(() => panel.peak), size: 10 });
  }

  /** Take the colours from the style sheet, which follows the reader's light or dark setting. */
  paint() {
    const { plot } = this;
    this.palette = this.shades.map(colour);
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
    const lines = { large: "paper", limit: "muted", high: "alert", live: "ink", marked: "ink", dot: "paper" };
    for (const [mark, name] of Object.entries(lines)) this[mark].glyph.line_color = colour(name);
    this.dot.glyph.fill_color = colour("alert");
    this.labels.glyph.text_color = colour("label");
    this.refresh();
  }

  /** Draw again, once for all the changes of one frame. */
  refresh() {
    cancelAnimationFrame(this.pending);
    this.pending = requestAnimationFrame(() => this.view && this.#draw());
  }

  #draw() {
    const { x, y, boxes, matches, palette } = this;
    const { bbox } = this.view.frame;
    const [width, height] = [Math.round(bbox.width), Math.round(bbox.height)];
    if (width < 1 || height < 1) return;
    const view = { left: x.start, right: x.end, bottom: y.start, top: y.end, width, height };
    const faded = (index) => matches !== null && !matches.has(boxes.row[index]);
    const [full, faint] = [1, FADED].map((alpha) => palette.map((each) => pixel(each, alpha)));
    const pixelOf = (index) => (faded(index) ? faint : full)[boxes.shade[index]];
    const { large, pixels } = visibleBoxes(boxes, view, pixelOf);

    const image = new Uint32NDArray(pixels, [height, width]);
    setRows(this.small, [{ image, x: x.start, y: y.start, dw: x.end - x.start, dh: y.end - y.start }]);
    const style = ({ index }) => ({ fill_color: palette[boxes.shade[index]], fill_alpha: faded(index) ? FADED : 1 });
    setRows(this.large, large.map((box) => ({ ...box, ...style(box) })));
    const backed = (label) => ({
      ...label,
      background_fill_color: palette[boxes.shade[label.index]],
      background_fill_alpha: faded(label.index) ? 0 : 1,
    });
    setRows(this.labels, visibleLabels(large, (index) => this.ids[boxes.row[index]]).map(backed));
    setRows(this.live, visibleCurve(this.panel.live, view));
    setRows(this.marked, this.#outlined());
  }

  /** The chosen buffer, and the matches if they are few. An outline shows even a tiny one. */
  #outlined() {
    const { matches, chosen } = this;
    const few = matches !== null && matches.size <= 1000;
    const found = this.#where((row) => row === chosen || (few && matches.has(row)));
    return found.map((box) => ({ ...box, line_width: box.row === chosen ? 3 : 1.2 }));
  }

  #where(test) {
    const found = [];
    this.boxes.row.forEach((row, index) => {
      if (!test(row, index)) return;
      found.push({ row, ...Object.fromEntries(SIDES.map((side) => [side, this.boxes[side][index]])) });
    });
    return found;
  }

  /** Close in on a buffer. False if this bank does not show it. */
  zoomTo(wanted) {
    const found = this.#where((row) => row === wanted);
    const around = (axis, start, end) => {
      const low = found.reduce((least, box) => Math.min(least, box[start]), Infinity);
      const high = found.reduce((most, box) => Math.max(most, box[end]), -Infinity);
      const [[min, max], margin] = [axis.bounds, 2 * (high - low)];
      axis.setv({ start: Math.max(min, low - margin), end: Math.min(max, high + margin) });
    };
    if (!found.length) return false;
    around(this.x, "left", "right");
    around(this.y, "bottom", "top");
    return true;
  }

  resetZoom() {
    for (const axis of [this.x, this.y]) axis.setv({ start: axis.bounds[0], end: axis.bounds[1] });
  }

  /** The rows of the buffers under the pointer, topmost first. */
  under({ clientX, clientY }) {
    if (!this.view) return [];
    const { frame, el } = this.view;
    const corner = el.getBoundingClientRect();
    const [across, down] = [clientX - corner.left, clientY - corner.top];
    if (!frame.bbox.contains(across, down)) return [];
    const [slot, offset] = [frame.x_scale.invert(across), frame.y_scale.invert(down)];
    const { left, right, bottom, top } = this.boxes;
    const holds = (_, i) => left[i] <= slot && slot < right[i] && bottom[i] <= offset && offset < top[i];
    return [...new Set(this.#where(holds).map((box) => box.row))].reverse();
  }
}
