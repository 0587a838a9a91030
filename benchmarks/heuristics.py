"""Every heuristic of `memplan compare` beside memplan, over the whole corpus.

Run as `python -m benchmarks.heuristics`, with MEMPLAN_CORPUS set. Add `--each` for a second
table with a row for each input. A gap is the distance above the input's proved lower bound.
"""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from memplan.analysis.compare.comparing import compare
from memplan.analysis.compare.result import ComparisonRow, summarise
from memplan.core.errors import MemplanError

GROUPS = {"hard": "*.csv", "large": "*.csv", "tflite": "*.tflite", "onednn": "*.json"}
TIME_LIMIT = 10


def gap(percent: float | None) -> str:
    if percent is None:
        return "no plan"
    return "0" if percent == 0 else f"{percent:,.{2 if percent < 10 else 0}f}%"


def print_table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for cells in (headers, ["---", *["---:"] * (len(headers) - 1)], *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def print_summary(groups: dict[str, list[ComparisonRow]]) -> None:
    by_group = [{each.method: each for each in summarise(rows)} for rows in groups.values()]
    overall = summarise([row for rows in groups.values() for row in rows])
    means = [
        f"{name} ({len({row.input for row in rows})}), mean gap" for name, rows in groups.items()
    ]
    print_table(
        ["method", *means, "worst gap", f"best on, of {overall[0].inputs}", "seconds in all"],
        [
            [
                each.method,
                *(gap(group[each.method].mean_gap) for group in by_group),
                gap(each.worst_gap),
                str(each.best),
                f"{each.seconds:.2f}",
            ]
            for each in overall
        ],
    )


def print_each(rows: list[ComparisonRow]) -> None:
    inputs: dict[str, list[ComparisonRow]] = {}
    for row in rows:
        inputs.setdefault(Path(row.input).stem, []).append(row)
    print_table(
        ["input", "lower bound", *dict.fromkeys(row.method for row in rows)],
        [
            [name, f"{own[0].lower_bound:,}", *(gap(row.gap) for row in own)]
            for name, own in inputs.items()
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", action="store_true", help="also print a row for each input")
    each = parser.parse_args().each
    if not (corpus := os.environ.get("MEMPLAN_CORPUS")):
        parser.error("MEMPLAN_CORPUS is not set")
    groups: dict[str, list[ComparisonRow]] = {}
    refused = []
    for group, pattern in GROUPS.items():
        for path in sorted(Path(corpus, group).glob(pattern)):
            try:
                rows = compare(path, time_limit=TIME_LIMIT).rows
            except MemplanError as error:
                refused.append(f"Left out: {path.name}, which is refused with `{error.code}`.")
                continue
            groups.setdefault(group, []).extend(rows)
    print_summary(groups)
    if each:
        print_each([row for rows in groups.values() for row in rows])
    print("\n".join(refused))


if __name__ == "__main__":
    main()
