const PAGE_ROWS = 8;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** Lists the buffers a page at a time, so that its cost does not grow with their number. */
class BufferTable {
  constructor(section, { buffers, banks }, onChoose) {
    Object.assign(this, { section, buffers, banks, onChoose, matches: null, chosen: null });
    this.sorted = [...buffers.id.keys()];
    this.headers = [...section.querySelectorAll("th")];
    for (const header of this.headers) {
      header.addEventListener("click", () => this.sortBy(header.dataset.key, header.ariaSort === "ascending"));
    }
    for (const [name, pages] of Object.entries({ previous: -1, next: 1 })) {
      section.querySelector(`#${name}`).addEventListener("click", ({ target }) => {
        if (target.ariaDisabled !== "true") this.#turnTo(this.page + pages);
      });
    }
    this.sortBy("bytes", true);
  }

  sortBy(key, descending) {
    const column = this.buffers[key];
    const exact = key !== "id" && typeof column[0] === "string" ? column.map(BigInt) : column;
    const byText = new Intl.Collator("en", { numeric: true }).compare;
    const compare = key === "id" ? byText : (a, b) => Number(a - b);
    this.sorted.sort((a, b) => (descending ? -1 : 1) * compare(exact[a], exact[b]));
    for (const header of this.headers) {
      header.ariaSort = header.dataset.key !== key ? null : descending ? "descending" : "ascending";
    }
    this.filter(this.matches);
  }

  /** List only these rows; `null` lists all. */
  filter(matches) {
    this.matches = matches;
    this.listed = matches ? this.sorted.filter((row) => matches.has(row)) : this.sorted;
    this.#turnTo(0);
  }

  /** Mark a row and turn to its page. The page in view is not rebuilt, so the focus stays. */
  choose(row) {
    this.chosen = row;
    const page = Math.floor(this.listed.indexOf(row) / PAGE_ROWS);
    if (page >= 0 && page !== this.page) this.#turnTo(page);
    for (const [each, line] of this.lines) line.ariaCurrent = each === row ? "true" : null;
  }

  #turnTo(page) {
    const { section, listed } = this;
    const [start, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, listed.length)];
    this.page = page;
    this.lines = new Map(listed.slice(start, end).map((row) => [row, this.#line(row)]));
    section.querySelector("tbody").replaceChildren(...this.lines.values());
    // A button that is really disabled would drop the focus.
    section.querySelector("#previous").ariaDisabled = page === 0;
    section.querySelector("#next").ariaDisabled = end === listed.length;
    section.querySelector("#page").value = listed.length
      ? `${digits(start + 1)} to ${digits(end)} of ${digits(listed.length)}`
      : "No buffers";
  }

  #line(row) {
    const { buffers } = this;
    const line = document.createElement("tr");
    const name = document.createElement("button");
    name.append(element("code", buffers.id[row]));
    line.insertCell().append(name);
    line.append(element("td", this.banks[buffers.bank[row]]));
    for (const key of ["offset", "bytes", "first", "last"]) {
      line.append(element("td", digits(buffers[key][row]), "number"));
    }
    line.ariaCurrent = row === this.chosen ? "true" : null;
    line.addEventListener("click", () => this.onChoose(row));
    return line;
  }
}
