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
from memplan.core.rules import PAIR_KINDS
from memplan.core.units import quote


class Match(NamedTuple):
    pattern: str
    constraint: Constraint
    rows: list[int]
    exact: bool


def match_constraints(
    constraints: Mapping[str, Constraint], ids: Sequence[str], banks: Sequence[Bank], noun: str
) -> list[Match]:
    """The entries in the order in which they apply: globs as listed, then ids.

    The globs in a rule's list are replaced by the ids that they match.
    """
    if not constraints:
        return []
    row_of = {name: row for row, name in enumerate(ids)}

    def rows_of(pattern: str) -> list[int]:
        if pattern in row_of:  # An id such as `x[0]` is never read as a glob.
            return [row_of[pattern]]
        fits = re.compile(fnmatch.translate(pattern)).match
        if not (rows := [row for row, name in enumerate(ids) if fits(name)]):
            hint = suggestion(pattern, ids)
            raise MemplanError(
                "Constraints", f"--constraints: {quote(pattern)} matches no {noun}{hint}"
            )
        return rows

    matches = []
    for pattern, constraint in constraints.items():
        _check_bank_names(pattern, constraint, banks)
        spelt_out = constraint.copy()
        for kind in PAIR_KINDS:
            if others := constraint.get(kind):
                spelt_out[kind] = tuple(ids[row] for other in others for row in rows_of(other))
        matches.append(Match(pattern, spelt_out, rows_of(pattern), exact=pattern in row_of))
    return sorted(matches, key=lambda match: match.exact)


def _check_bank_names(pattern: str, constraint: Constraint, banks: Sequence[Bank]) -> None:
    where = f"--constraints: {quote(pattern)}"
    if constraint.get("banks") == ():
        raise MemplanError("AllowedBanks", f"{where}: the list of banks is empty")
    known = [bank.id for bank in banks]
    for name in (*(constraint.get("banks") or ()), constraint.get("fixed_bank")):
        if name is not None and name not in known:
            raise MemplanError(
                "AllowedBanks", f"{where}: unknown bank {quote(name)}; the banks are {known}"
            )
