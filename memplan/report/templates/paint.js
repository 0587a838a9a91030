const FADED = 0.25; // the opacity of a buffer that a search does not match

const colourOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

/** Boxes too thin for an outline, painted straight into pixels, which is many times faster. */
class ThinBoxes {
  constructor(width, height, fills) {
    this.image = new ImageData(Math.max(width, 1), Math.max(height, 1));
    this.pixels = new Uint32Array(this.image.data.buffer);
    const pixel = (hex, alpha) => {
      const parts = hex.match(/\w\w/g).map((part) => parseInt(part, 16));
      return new Uint32Array(Uint8Array.of(...parts, 255 * alpha).buffer)[0];
    };
    [this.full, this.faded] = [1, FADED].map((alpha) => fills.map((fill) => pixel(fill, alpha)));
  }

  /** A box takes at least one pixel each way, so that none vanishes. */
  add({ left, right, top, bottom }, shade, faded) {
    const { width, height } = this.image;
    const [x, y] = [Math.min(Math.round(left), width - 2), Math.min(Math.round(top), height - 1)];
    const [wide, high] = [Math.max(Math.round(right) - x, 1), Math.max(Math.round(bottom) - y, 1)];
    const pixel = (faded ? this.faded : this.full)[shade];
    for (let at = y * width + x; at < (y + high) * width; at += width) {
      if (wide === 1) this.pixels[at] = pixel;
      else this.pixels.fill(pixel, at, at + wide);
    }
  }

  drawWith(pen) {
    const layer = new OffscreenCanvas(this.image.width, this.image.height);
    layer.getContext("2d").putImageData(this.image, 0, 0);
    pen.imageSmoothingEnabled = false;
    pen.drawImage(layer, 0, 0);
  }
}
