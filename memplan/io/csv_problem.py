"""Reads a problem in MiniMalloc's CSV format."""

from __future__ import annotations

import re
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from memplan.core import fields, limits
from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError, MemplanWarning
from memplan.core.fields import Whole
from memplan.core.options import Options, Upper
from memplan.core.problem import ARENA, NONE, Bank, Ints, Locate, Problem, make_problem, with_banks
from memplan.core.rules import RULE_KEYS
from memplan.core.units import quote
from memplan.io.columns import TRAFFIC_COLUMNS, Columns, check_as_read
from memplan.io.csv_gaps import pieces_of
from memplan.io.csv_table import CsvRows, CsvTable, column_name

_HINT = Whole(high=limits.MAX_SIZE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_JSON = ""  # stands for a rule that has no column
_RULE_WORDS = {
    **dict.fromkeys(RULE_KEYS, _JSON),
    **dict.fromkeys(("alias", "banks", "inplace", "in_place", "persistent", "retain"), _JSON),
    **dict.fromkeys(("align", "alignment", "algn", "granularity"), "alignment"),
    **dict.fromkeys(("bank", "mem_id", "memory_id", "memory_space", "mem_space", "pool"), "bank"),
    "gap": "gaps",
    **dict.fromkeys(("addr", "address", "adr", "base", "fixed", "location", "placement"), "offset"),
    **dict.fromkeys(("offs", "offset", "ofs", "pin", "pinned", "position"), "offset"),
}
"""The words in a column's name that suggest a rule, and the column that states that rule."""
_RULE_STEMS = re.compile("addr|alias|align|bank|offset")  # also within a word, as in `vaddr`
_BANK_NAMES = ("arena", "mem", "memory", "region", "section", "segment")  # only as a whole name


@dataclass(frozen=True)
class CsvOrigin:
    """The parts of a CSV input that a problem lacks, kept so that a CSV plan can repeat them."""

    header: tuple[str, ...]  # the known names in their plain spelling, the others as they were
    text: Mapping[int, Sequence[str]]  # by position: the gaps and the extra columns
    states_traffic: bool  # it has `accesses` or `bytes_moved`, and they hold numbers
    inclusive: bool
    upper: Upper | None  # the option that it was read under
    checksum: tuple[int, int]  # by which the file is known again, if a plan is to replace it


def checksum(data: bytes) -> tuple[int, int]:
    return len(data), zlib.crc32(data)


def read_csv_problem(data: bytes, place: str, options: Options) -> Problem:
    table = CsvTable(data, place, ("id", "lower", "upper", "size"), options.upper)
    known = {position: name for name, position in table.index.items()}
    kept: dict[int, list[str]] = {
        position: []
        for position in range(len(table.header))
        if known.get(position, "gaps") == "gaps"
    }
    ids: list[str] = []
    columns = Columns()
    banks: dict[str, int] = {}
    traffic = {
        column_name(cell): at
        for at, cell in enumerate(table.header)
        if column_name(cell) in TRAFFIC_COLUMNS
    }
    table.index |= traffic
    for rows in table:
        _read_rows(rows, len(ids), columns)
        _read_traffic(rows, columns, options)
        columns.extend(bank=_bank_indices(rows, banks))
        ids += rows.text(table.index["id"])
        for position, cells in kept.items():
            cells += rows.text(position)
    header = tuple(
        column_name(cell) if position in known else cell
        for position, cell in enumerate(table.header)
    )
    lower, upper, size, hint = (columns[name] for name in ("lower", "upper", "size", "hint"))

    def locate(row: int) -> str:
        return f"{place}: row {columns['number'][row]}"

    states_traffic = bool(traffic) and traffic.keys() <= table.index.keys()
    problem = make_problem(
        ids,
        lower,
        upper,
        size,
        alignment=columns["alignment"],
        fixed_bank=columns["bank"],
        fixed_offset=columns["offset"],
        # The bank is also a hint, so `--offsets hint` unpins it together with the offset.
        hint_bank=np.where(hint < 0, columns["bank"], np.maximum(columns["bank"], 0)),
        hint_offset=np.maximum(hint, NONE),
        banks=(ARENA,) if banks.keys() <= {ARENA.id} else tuple(map(Bank, banks)),
        pieces=columns.pieces(lower, upper, size),
        origin=CsvOrigin(
            header, kept, states_traffic, table.inclusive, options.upper, checksum(data)
        ),
        traffic=columns.traffic(1, locate) if states_traffic else None,
    )
    problem = in_given_banks(problem, options, locate)
    _refuse_totals(problem, locate)
    check_as_read(problem, place, locate, options)
    _refuse_unread_rules(table, kept, options)
    if options.upper is None:
        _refuse_empty_lifetimes(problem, locate)
    if not ids:
        warnings.warn(f"{place}: there are no rows below the header", MemplanWarning, stacklevel=2)
    return problem


def in_given_banks(problem: Problem, options: Options, locate: Locate) -> Problem:
    """Replace the banks that a CSV file's rows name by those of `--bank`, if any are given."""
    if not options.bank or not isinstance(problem.origin, CsvOrigin):
        return problem
    given = {bank_id: index for index, bank_id in enumerate(options.bank)}
    renumbered = np.array([*(given.get(bank.id, NONE) for bank in problem.banks), NONE])
    fixed_bank = renumbered[problem.fixed_bank]
    lost = (problem.fixed_bank != NONE) & (fixed_bank == NONE)
    if lost.any() and options.offsets != "ignore":
        row = int(lost.argmax())
        name = problem.banks[problem.fixed_bank[row]].id
        raise MemplanError(
            "AllowedBanks",
            f"{locate(row)} (id {quote(problem.ids[row])}): its bank {quote(name)} is not among"
            f" those given{suggestion(name, given)}",
        )
    return replace(
        problem,
        banks=with_banks((), options.bank),
        fixed_bank=fixed_bank,
        hint_bank=np.where(problem.hint_offset == NONE, fixed_bank, np.maximum(fixed_bank, 0)),
    )


def as_read(problem: Problem, options: Options) -> Options:
    """Add the `upper` that a CSV file was loaded under. It is too late for another."""
    origin = problem.origin
    if not isinstance(origin, CsvOrigin):
        return options
    if options.upper is not None and origin.inclusive != (options.upper == "inclusive"):
        raise MemplanError("Option", "the lifetimes are read already; give upper to memplan.load")
    return replace(options, upper=options.upper or origin.upper)


def _read_rows(rows: CsvRows, first_row: int, columns: Columns) -> None:
    table = rows.table
    lower = rows.integers("lower", fields.TIME, "Lifetime")
    written = rows.integers("upper", fields.TIME, "Lifetime")
    if (written < lower).any():
        row = int((written < lower).argmax())
        complaint = f"the lifetime ends at {written[row]}, before it starts at {lower[row]}"
        raise rows.error(row, "upper", "Lifetime", complaint)
    upper = written + int(table.inclusive)
    size = rows.integers("size", fields.SIZE, "BufferSize")
    columns.extend(
        number=rows.numbers,
        lower=lower,
        upper=upper,
        size=size,
        alignment=rows.integers("alignment", fields.ALIGNMENT, "Alignment", empty=1),
        offset=rows.integers("offset", fields.SIZE, "FixedOffset", empty=NONE),
        hint=rows.integers("hint", _HINT, "FixedOffset", empty=NONE),
    )
    if "gaps" not in table.index:
        return
    buffers = zip(lower.tolist(), upper.tolist(), size.tolist(), strict=True)
    for row, (gaps, buffer) in enumerate(zip(rows.text(table.index["gaps"]), buffers, strict=True)):
        if gaps:
            try:
                columns.divide(first_row + row, pieces_of(gaps, *buffer, inclusive=table.inclusive))
            except ValueError as error:
                raise rows.error(row, "gaps", "Lifetime", str(error)) from None


def _read_traffic(rows: CsvRows, columns: Columns, options: Options) -> None:
    """Read the traffic columns. Unless traffic is the objective, they may hold other notes."""
    index = rows.table.index
    if index.keys().isdisjoint(TRAFFIC_COLUMNS):
        return
    for name, rule in TRAFFIC_COLUMNS.items():
        try:
            columns.extend(**{name: rows.integers(name, rule, "Accesses", empty=NONE)})
        except MemplanError as error:
            if options.objective == "traffic":
                raise
            del index[name]
            fault = f"{error.message}, so the column is only copied to a CSV plan"
            warnings.warn(fault, MemplanWarning, stacklevel=3)


def _bank_indices(rows: CsvRows, banks: dict[str, int]) -> Ints:
    """Return each row's bank as a number. A bank that is new gets the next number in `banks`."""
    if "bank" not in rows.table.index:
        return np.full(len(rows.numbers), NONE, dtype=np.int64)
    names = rows.text(rows.table.index["bank"])
    indices = [banks.setdefault(name, len(banks)) if name else NONE for name in names]
    if len(banks) > limits.MAX_BANKS:
        raise MemplanError("BankCount", f"{rows.table.place}: more than {limits.MAX_BANKS} banks")
    return np.array(indices, dtype=np.int64)


def _refuse_empty_lifetimes(problem: Problem, locate: Locate) -> None:
    """Nobody lists bytes that are never live, so such a row marks lifetimes that are inclusive."""
    if (never := (problem.lower == problem.upper) & (problem.size > 0)).any():
        row = int(never.argmax())
        raise MemplanError(
            "Lifetime",
            f"{locate(row)} (id {quote(problem.ids[row])}): lower equals upper, so the buffer would"
            " never be live. If a lifetime includes its upper, add --upper inclusive; if not,"
            " --upper exclusive",
        )


def _refuse_totals(problem: Problem, locate: Locate) -> None:
    """Refuse a spreadsheet's last row of totals, which would pass for one more buffer."""
    last = len(problem) - 1
    named = last >= 2 and _TOTAL.fullmatch(problem.ids[last])
    if named and problem.size[last] == problem.size[:last].sum() > 0:
        where = f"{locate(last)} (id {quote(problem.ids[last])})"
        times = (problem.lower.tolist(), problem.upper.tolist())
        if all(column[last] == sum(column[:last]) for column in times):
            raise MemplanError("Schema", f"{where}: this row holds the totals; delete it")
        warnings.warn(
            f"{where}: planned as a buffer, but looks like totals", MemplanWarning, stacklevel=3
        )


def _refuse_unread_rules(
    table: CsvTable, kept: Mapping[int, Sequence[str]], options: Options
) -> None:
    """Refuse a column whose name suggests a rule, as a plan that ignored it would be wrong."""
    from difflib import get_close_matches

    meanings = _RULE_WORDS | ({"accesses": "accesses"} if options.objective == "traffic" else {})
    for position, cells in kept.items():
        cell = table.header[position]
        name = column_name(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell))
        if position in table.index.values() or not any(cells):
            continue
        words = [name, *re.split(r"[\W_\d]+", name), *_RULE_STEMS.findall(name)]
        words += ["bank"] * (name in _BANK_NAMES)
        # A short word is one letter away from many others.
        long = [word for word in meanings if len(word) > 5 and not word.endswith("_id")]
        words += [close for word in words for close in get_close_matches(word[:64], long, 1, 0.8)]
        meant = next((meanings[word] for word in words if word in meanings), None)
        if meant is not None:
            advice = f"name it {quote(meant)}" if meant != _JSON else "state it in --constraints"
            raise MemplanError(
                "Schema",
                f"{table.place}: the column {quote(cell)} looks like a rule, but would not be"
                f" followed. To have it followed, {advice}; if it is a note, rename it",
            )
