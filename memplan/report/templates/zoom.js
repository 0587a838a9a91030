// What one zoom shows of a bank. The chart gets only this, so a frame costs about the same for
// any number of buffers. A `view` has `left`, `right`, `bottom` and `top` in slots and bytes,
// and `width` and `height` in pixels.

const LABEL = { size: 11, cell: 6.8, font: "ui-monospace, Menlo, Consolas, monospace" };
const LEAST_SIDE = 2.5; // in pixels; a box with a shorter side is painted into one shared image

/** The boxes in view, cut to it: the large ones as a list, and the small ones as an image. */
function visibleBoxes(boxes, view, pixelOf) {
  const { width, height } = view;
  const [perSlot, perByte] = [width / (view.right - view.left), height / (view.top - view.bottom)];
  const pixels = new Uint32Array(width * height);
  const large = [];
  for (let index = 0; index < boxes.row.length; index++) {
    const left = Math.max(boxes.left[index], view.left);
    const right = Math.min(boxes.right[index], view.right);
    const bottom = Math.max(boxes.bottom[index], view.bottom);
    const top = Math.min(boxes.top[index], view.top);
    if (left >= right || bottom >= top) continue;
    const wide = (right - left) * perSlot;
    const high = (top - bottom) * perByte;
    if (wide >= LEAST_SIDE && high >= LEAST_SIDE) {
      large.push({ index, left, right, bottom, top, wide, high });
      continue;
    }
    const pixel = pixelOf(index);
    const [x0, x1] = covered((left - view.left) * perSlot, wide, width);
    const [y0, y1] = covered((bottom - view.bottom) * perByte, high, height);
    for (let y = y0; y < y1; y++) pixels.fill(pixel, y * width + x0, y * width + x1);
  }
  return { large, pixels };
}

/** Whole pixels, and at least one, so that no buffer vanishes. */
function covered(start, length, limit) {
  const first = Math.min(Math.round(start), limit - 1);
  return [first, Math.min(Math.max(Math.round(start + length), first + 1), limit)];
}

/** Labels, upright where more fits that way. Of those that would cross, the first is kept. */
function visibleLabels(large, idOf) {
  const labels = [];
  for (const { index, left, right, bottom, top, wide, high } of large) {
    if (Math.min(wide, high) < LABEL.size + 4) continue;
    const [level, upright] = [wide, high].map((room) => fitted(idOf(index), room - 4));
    const turned = upright.length > level.length;
    const text = turned ? upright : level;
    const [x, y] = [(left + right) / 2, (bottom + top) / 2];
    const extent = [text.length * LABEL.cell, LABEL.size];
    const [across, down] = turned ? extent.reverse() : extent;
    const crosses = (other) =>
      (Math.abs(other.x - x) * wide) / (right - left) < (other.across + across) / 2 &&
      (Math.abs(other.y - y) * high) / (top - bottom) < (other.down + down) / 2;
    if (text && !labels.some(crosses)) {
      labels.push({ index, x, y, text, across, down, angle: turned ? Math.PI / 2 : 0 });
    }
  }
  return labels;
}

/** As much of the id's end as fits. Characters of East Asian scripts take two cells. */
function fitted(id, pixels) {
  const characters = [...id];
  const wide = characters.some((each) => each.codePointAt(0) >= 0x2e80);
  const room = Math.floor(pixels / LABEL.cell / (wide ? 2 : 1));
  if (characters.length <= room) return id;
  return room >= 10 ? `…${characters.slice(1 - room).join("")}` : "";
}

/** The staircase of live bytes. Steps that share a column of pixels show their highest. */
function visibleCurve({ slots, bytes }, view) {
  const column = (view.right - view.left) / view.width;
  const points = [{ x: view.left, y: 0 }];
  for (let index = 0; index < slots.length && slots[index] - 0.5 < view.right; index++) {
    const [x, y] = [Math.max(slots[index] - 0.5, view.left), bytes[index]];
    const last = points.at(-1);
    if (x === view.left) {
      last.y = y;
    } else if (points.length > 1 && x - last.x < column) {
      points.at(-2).y = Math.max(points.at(-2).y, y);
      last.y = y;
    } else {
      points.push({ x, y }, { x, y });
    }
  }
  return [...points, { x: view.right, y: points.at(-1).y }];
}
