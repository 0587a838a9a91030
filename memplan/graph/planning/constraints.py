"""Which buffers each entry of `--constraints` speaks of."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.options import Constraint
from memplan.core.problem import Bank
from memplan.core.units import quote

_MOST_IDS_TO_SUGGEST_FROM = 10_000


class Match(NamedTuple):
    pattern: str
    constraint: Constraint
    rows: list[int]
    exact: bool


def match_constraints(
    constraints: Mapping[str, Constraint], ids: Sequence[str], banks: Sequence[Bank], noun: str
) -> list[Match]:
    """The entries in the order in which they apply: globs as listed, then ids."""
    if not constraints:
        return []
    row_of = {name: row for row, name in enumerate(ids)}
    matches = []
    for pattern, constraint in constraints.items():
        _check_bank_names(pattern, constraint, banks)
        if pattern in row_of:  # An id such as `x[0]` is never read as a glob.
            matches.append(Match(pattern, constraint, [row_of[pattern]], exact=True))
            continue
        fits = re.compile(fnmatch.translate(pattern)).match
        rows = [row for row, name in enumerate(ids) if fits(name)]
        if not rows:
            hint = suggestion(pattern, ids[:_MOST_IDS_TO_SUGGEST_FROM])
            raise MemplanError(
                "Constraints", f"--constraints: {quote(pattern)} matches no {noun}{hint}"
            )
        matches.append(Match(pattern, constraint, rows, exact=False))
    return sorted(matches, key=lambda match: match.exact)


def _check_bank_names(pattern: str, constraint: Constraint, banks: Sequence[Bank]) -> None:
    where = f"--constraints: {quote(pattern)}"
    if constraint.banks == ():
        raise MemplanError("AllowedBanks", f"{where}: the list of banks is empty")
    known = [bank.id for bank in banks]
    for name in (*(constraint.banks or ()), constraint.fixed_bank):
        if name is not None and name not in known:
            raise MemplanError(
                "AllowedBanks", f"{where}: unknown bank {quote(name)}; the banks are {known}"
            )
