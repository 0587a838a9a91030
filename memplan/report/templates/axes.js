const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

const digits = (value) => BigInt(value).toLocaleString("en-US");
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The part of an axis that is in view. Charts that share a range zoom and pan together. */
class Range {
  constructor(min, max) {
    Object.assign(this, { min, max, start: min, span: max - min, listeners: [] });
  }

  get end() {
    return this.start + this.span;
  }

  /** Give the middle of an interval, or of the part of it that is in view if it reaches past the view. */
  middle(low = this.start, high = this.end) {
    const cut = high - low >= this.span && low < this.end && high > this.start;
    return cut ? (Math.max(low, this.start) + Math.min(high, this.end)) / 2 : (low + high) / 2;
  }

  /** Measure from the middle of the view to an interval, in views. */
  distance(low, high) {
    const middle = this.start + this.span / 2;
    return Math.max(low - middle, middle - high, 0) / this.span;
  }

  show(start, span) {
    this.span = clamp(span, 1, this.max - this.min);
    this.start = clamp(start, this.min, this.max - this.span);
    for (const listener of this.listeners) listener();
  }

  /** Move by a fraction of the view. */
  pan(fraction) {
    this.show(this.start + fraction * this.span, this.span);
  }

  /** Magnify by `factor`, keeping still the point at the fraction `about` of the view. */
  zoom(factor, about = 0.5) {
    const span = Math.max(this.span / factor, 1);
    this.show(this.start + about * (this.span - span), span);
  }

  centre(value, span = this.span) {
    const shown = Math.max(span, 1);
    this.show(value - shown / 2, shown);
  }

  reset() {
    this.show(this.min, Infinity);
  }

  /** List the multiples of `stride` that are in view. */
  ticks(stride) {
    const first = Math.ceil(this.start / stride);
    const count = Math.floor(this.end / stride) - first + 1;
    return Array.from({ length: count }, (_, index) => (first + index) * stride);
  }
}

/** Choose up to about `most` steps that are 1, 2 or 5 times a power of ten apart. */
function stepTicks(range, most) {
  const least = Math.max(range.span / most, 1);
  const power = 10 ** Math.floor(Math.log10(least));
  return range.ticks(power * [1, 2, 5, 10].find((digit) => digit * power >= least));
}

/** Choose offsets that are a power of two apart, and label them all in one unit. */
function byteTicks(range, most) {
  const power = Math.max(Math.ceil(Math.log2(range.span / most)), 0);
  const unit = Math.floor(power / 10);
  return range.ticks(2 ** power).map((tick) => [tick, tick ? `${digits(tick / 1024 ** unit)} ${UNITS[unit]}` : "0"]);
}
