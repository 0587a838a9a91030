const PAGE_ROWS = 12;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

/** The buffers, a page at a time, so that its cost does not grow with their number. */
class BufferTable {
  constructor(section, { buffers, banks }, onChoose) {
    Object.assign(this, { section, buffers, banks, onChoose, matches: null, chosen: null });
    this.sorted = buffers.id.map((_, row) => row);
    this.headers = [...section.querySelectorAll("th")];
    for (const header of this.headers) {
      header.onclick = () => this.sortBy(header.dataset.key, header.ariaSort === "ascending");
    }
    section.querySelector("#previous").onclick = () => this.#turnTo(this.page - 1);
    section.querySelector("#next").onclick = () => this.#turnTo(this.page + 1);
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

  choose(row) {
    this.chosen = row;
    const place = this.listed.indexOf(row);
    this.#turnTo(place < 0 ? this.page : Math.floor(place / PAGE_ROWS));
  }

  #turnTo(page) {
    this.page = page;
    const { section, listed } = this;
    const [start, end] = [page * PAGE_ROWS, Math.min((page + 1) * PAGE_ROWS, listed.length)];
    section.querySelector("tbody").replaceChildren(...listed.slice(start, end).map((row) => this.#line(row)));
    section.querySelector("#previous").disabled = page === 0;
    section.querySelector("#next").disabled = end === listed.length;
    section.querySelector("#page").value = listed.length
      ? `${digits(start + 1)} to ${digits(end)} of ${digits(listed.length)}`
      : "No buffers";
  }

  #line(row) {
    const { buffers } = this;
    const line = document.createElement("tr");
    line.insertCell().append(element("code", buffers.id[row]));
    line.append(element("td", this.banks[buffers.bank[row]]));
    for (const key of ["offset", "bytes", "first", "last"]) {
      line.append(element("td", digits(buffers[key][row]), "number"));
    }
    line.tabIndex = 0;
    line.ariaCurrent = row === this.chosen ? "true" : null;
    line.onclick = () => this.onChoose(row);
    line.onkeydown = (event) => event.key === "Enter" && this.onChoose(row);
    return line;
  }
}
