// The same rule as in labels.py, which says why. Here it runs again at every zoom.
const WORD = /[\p{L}\p{N}]+(?:[_.:-]\d+)*/gu;
const INDEX = /(?<=[\p{L}\p{N}_])#\d+\.\d+$/u;
const LEAST_CUT = 7;

/** Count monospaced cells. Characters of East Asian scripts take two. */
const cellCount = (text) => [...text].reduce((sum, each) => sum + (each.codePointAt(0) >= 0x2e80 ? 2 : 1), 0);

/** Shortens ids to the words that tell each from the others. */
class Abbreviator {
  constructor(ids) {
    this.total = ids.length;
    this.counts = new Map();
    for (const id of ids) {
      for (const word of new Set(id.match(WORD))) this.counts.set(word, (this.counts.get(word) ?? 0) + 1);
    }
  }

  shorten(whole, cells) {
    if (cellCount(whole) <= cells) return whole;
    if (cells < LEAST_CUT) return "";
    const id = whole.replace(INDEX, "");
    const words = [...id.matchAll(WORD)];
    const texts = words.map(([text]) => text);
    const rarest = [...new Set(texts)].sort((a, b) => this.counts.get(a) - this.counts.get(b));
    const kept = new Set();
    let label = "";
    for (const text of rarest) {
      kept.add(texts.indexOf(text));
      const longer = joined(id, words, kept);
      const excess = cellCount(longer) - cells;
      if (excess > 0) {
        const start = [...text].slice(0, -excess - 1).join("");
        if (label && start.length > 1 && 2 * this.counts.get(text) <= this.total) {
          label = longer.replace(text, `${start}…`).replace("……", "…");
        }
        break;
      }
      label = longer;
    }
    if (label) return label;
    const end = [...(rarest[0] ?? id)].slice(-cells);
    while (cellCount(end.join("")) >= cells) end.shift();
    return `…${end.join("")}`;
  }
}

/** Join the kept words. Neighbours keep what stood between them, and a gap gets an ellipsis. */
function joined(id, words, kept) {
  const parts = words.map((word, at) => {
    if (!kept.has(at)) return "";
    if (!kept.has(at - 1)) return `…${word[0]}`;
    return id.slice(words[at - 1].index + words[at - 1][0].length, word.index) + word[0];
  });
  return parts.join("").slice(1);
}
