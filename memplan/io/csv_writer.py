"""Writes problems and plans in MiniMalloc's CSV format, or refuses if it cannot hold them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_TIME
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, NONE, Ints, Problem, make_problem
from memplan.core.units import quote
from memplan.io.columns import TRAFFIC_COLUMNS, chunks, divided_rows, traffic_columns
from memplan.io.csv_gaps import gaps_of
from memplan.io.csv_problem import CsvOrigin, checksum
from memplan.io.csv_table import COLUMNS, CsvTable, column_name
from memplan.io.spreadsheet import guard, guard_all
from memplan.io.text import FilePath, place_of

Column = tuple[str, Ints | Sequence[str]]


def problem_csv(problem: Problem, place: str) -> Iterator[bytes]:
    _check_banks_fit(problem, place)
    if problem.rules:
        raise refusal(place, f"the rule that {problem.rules[0]}")
    columns = _problem_columns(problem, place)
    if (problem.fixed_offset != NONE).any():
        columns.append(("offset", _optional(problem.fixed_offset)))
    if len(problem.banks) > 1:
        columns.append(
            ("bank", _bank_names([bank.id for bank in problem.banks], problem.fixed_bank))
        )
    elif problem.banks[0] != ARENA:
        columns.append(("bank", [problem.banks[0].id] * len(problem)))
    return _table(columns + extra_columns(problem))


def plan_csv(plan: Plan, source: Problem | None, path: FilePath) -> Iterator[bytes]:
    """Write the rows of `source`, or else of the plan itself, with their offsets and banks."""
    place = place_of(path)
    if source is None:
        source = make_problem(plan.ids, plan.lower, plan.upper, plan.size)
    rows = _rows_of(source, plan, place)
    columns = input_columns(source, place)
    placed: dict[str, Ints | Sequence[str]] = {"offset": plan.offset[rows]}
    names = [name for name, _ in columns]
    if len(plan.bank_ids) > 1 or "bank" in names:
        placed["bank"] = _bank_names(plan.bank_ids, plan.bank[rows])
    if isinstance(origin := source.origin, CsvOrigin) and Path(path).is_file():
        data = Path(path).read_bytes() if Path(path).stat().st_size == origin.checksum[0] else b""
        if checksum(data) == origin.checksum:
            return _filled_in(data, placed, place)
    columns = [(name, placed.get(name, cells)) for name, cells in columns]
    return _table(columns + [each for each in placed.items() if each[0] not in names])


def _filled_in(
    data: bytes, placed: Mapping[str, Ints | Sequence[str]], place: str
) -> Iterator[bytes]:
    """Put the columns `placed` into a user's own file, and change nothing else in it."""
    table = CsvTable(data, place, ("id", "lower", "upper", "size"))
    added = [name for name in placed if name not in table.index]
    index = table.index | {name: at for at, name in enumerate(added, len(table.header))}
    positions = [index[name] for name in placed]
    values = [np.asarray(each, dtype=object).tolist() for each in placed.values()]
    header = [name if name in added else None for name in placed]
    rows = chain([header], zip(*values, strict=True))
    lines = io.StringIO(data.decode(), newline="").readlines()
    yield "".join(lines[: table.title_lines]).encode()
    lines = lines[table.title_lines :]
    separator = re.escape(table.separator)
    cell = re.compile(rf'{separator}(\ufeff? *"(?:[^"]|"")*"|[^{separator}]*)')
    reader, done = csv.reader(lines, delimiter=table.separator, skipinitialspace=True), 0
    for parsed in reader:
        record, done = "".join(lines[done : reader.line_num]), reader.line_num
        if "".join(parsed).strip():
            body = record.rstrip("\r\n")
            cells = cell.findall(table.separator + body)
            cells += [""] * (max(positions) + 1 - len(cells))
            for position, value in zip(positions, next(rows), strict=True):
                if value is not None:
                    cells[position] = _cell(str(value), table.separator)
            record = table.separator.join(cells) + record[len(body) :]
        yield record.encode()


def _cell(text: str, separator: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=separator).writerow([guard(text)])
    return line.getvalue().removesuffix("\r\n")


def input_columns(problem: Problem, place: str) -> list[Column]:
    """Return the input's columns for a CSV plan to repeat. Offsets and banks stay empty."""
    origin = problem.origin
    if not isinstance(origin, CsvOrigin):
        return _problem_columns(problem, place)
    _check_names(problem.ids, place)
    cells: dict[str, Ints | Sequence[str]] = {
        "id": problem.ids,
        "lower": problem.lower,
        "upper": problem.upper - int(origin.inclusive),
        "size": problem.size,
        "alignment": problem.alignment,
        "hint": problem.hint_offset,
    }
    return [
        (name, origin.text[at] if at in origin.text else cells.get(COLUMNS[name], ()))
        for at, name in enumerate(origin.header)
    ]


def extra_columns(problem: Problem) -> list[Column]:
    origin = problem.origin
    if not isinstance(origin, CsvOrigin):
        return []
    columns = [(origin.header[at], cells) for at, cells in origin.text.items()]
    known = {
        *COLUMNS,
        *(TRAFFIC_COLUMNS if origin.states_traffic or problem.traffic is not None else ()),
    }
    return [(name, cells) for name, cells in columns if column_name(name) not in known]


def refusal(place: str, what: str) -> MemplanError:
    return MemplanError("Format", f"{place}: a CSV file cannot hold {what}; write .json instead")


def _problem_columns(problem: Problem, place: str) -> list[Column]:
    _check_names(problem.ids, place)
    if (problem.upper > MAX_TIME).any():
        raise refusal(place, "a lifetime whose last step is 2^62")
    columns: list[Column] = [
        ("id", problem.ids),
        ("lower", problem.lower),
        ("upper", problem.upper),
        ("size", problem.size),
    ]
    if (problem.alignment != 1).any():
        columns.append(("alignment", problem.alignment))
    if (problem.hint_offset != NONE).any():
        columns.append(("hint", problem.hint_offset))
    columns += [(name, _optional(each)) for name, each in traffic_columns(problem, place).items()]
    gaps = _gaps(problem, place)
    return [*columns, ("gaps", gaps)] if any(gaps) else columns


def _optional(column: Ints) -> Ints | list[str]:
    if (column != NONE).all():
        return column
    return ["" if value == NONE else str(value) for value in column.tolist()]


def _gaps(problem: Problem, place: str) -> list[str]:
    gaps = [""] * len(problem)
    for part in chunks(len(problem)):
        for row, pieces in divided_rows(problem, part):
            lower, upper, size = (int(c[row]) for c in (problem.lower, problem.upper, problem.size))
            try:
                gaps[row] = gaps_of(pieces, lower, upper, size)
            except ValueError as error:
                raise refusal(place, f"buffer {quote(problem.ids[row])}, which {error}") from None
    return gaps


def _check_banks_fit(problem: Problem, place: str) -> None:
    """Refuse banks that would be lost: a CSV file keeps only the names that its rows use."""
    for bank in problem.banks:
        if bank.capacity is not None:
            raise refusal(place, f"the capacity of bank {quote(bank.id)}")
        if (bank.alignment, bank.weight, bank.cost) != (1, 1, None):
            raise refusal(place, f"the cost, alignment or weight of bank {quote(bank.id)}")
    _check_names([bank.id for bank in problem.banks], place)
    count = len(problem.banks)
    limited = (problem.fixed_bank == NONE) & (np.bitwise_count(problem.usable) < count)
    if limited.any():
        raise refusal(place, f"the allowed banks of {quote(problem.ids[int(limited.argmax())])}")
    named = list(dict.fromkeys(problem.fixed_bank[problem.fixed_bank != NONE].tolist()))
    if count > 1 and named != list(range(count)):
        raise refusal(place, "a list of banks")


def _check_names(names: Sequence[str], place: str) -> None:
    if list(map(str.strip, names)) != list(names):
        padded = next(name for name in names if name != name.strip())
        raise refusal(place, f"the spaces around the id {quote(padded)}")


def _rows_of(source: Problem, plan: Plan, place: str) -> Ints | slice:
    if plan.ids is source.ids or list(plan.ids) == list(source.ids):
        return slice(None)
    if plan.rows.keys() != set(source.ids):
        raise MemplanError("Format", f"{place}: the plan was made for another input")
    return np.array([plan.rows[name] for name in source.ids], dtype=np.int64)


def _bank_names(bank_ids: Sequence[str], bank: Ints) -> list[str]:
    return list(map([*bank_ids, ""].__getitem__, bank.tolist()))  # NONE takes the last


def _table(columns: Sequence[Column]) -> Iterator[bytes]:
    yield _lines([[name] for name, _ in columns])
    for part in chunks(len(columns[0][1])):
        yield _lines([cells[part] for _, cells in columns])


def _lines(columns: Sequence[Ints | Sequence[str]]) -> bytes:
    cells: list[Sequence[Any]] = [
        column.tolist() if isinstance(column, np.ndarray) else guard_all(column)
        for column in columns
    ]
    # The csv module quotes a carriage return only if lines end in one.
    returns = any("\r" in "".join(each) for each in columns if not isinstance(each, np.ndarray))
    text = io.StringIO()
    csv.writer(
        text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC if returns else csv.QUOTE_MINIMAL
    ).writerows(zip(*cells, strict=True))
    return text.getvalue().encode()
