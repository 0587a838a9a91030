"""Checking the figures that a plan file states against its placements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from memplan.core.plan import Plan
from memplan.core.result import BankUse, Finding, Report


class Claims(Protocol):
    """The figures that a result or a plan file states. `None` stands for one that it leaves out."""

    @property
    def peak(self) -> int | None: ...
    @property
    def lower_bound(self) -> int | None: ...
    @property
    def banks(self) -> Sequence[BankUse]: ...


def check_claims(claims: Claims, plan: Plan) -> Report:
    """`plan` must give every placement's bytes and bank."""
    peaks = dict(zip(plan.bank_ids, plan.peaks(), strict=True))
    total = sum(peaks.values())
    figures = [(f" in bank {each.id!r}", each.peak, peaks.get(each.id, 0)) for each in claims.banks]
    faults = [
        f"states a peak of {stated:,}{where}, but its placements need {real:,} bytes"
        for where, stated, real in (("", claims.peak, total), *figures)
        if stated is not None and stated != real
    ]
    if claims.lower_bound is not None and claims.lower_bound > total:
        faults += [f"states a lower bound of {claims.lower_bound:,}, above its peak of {total:,}"]
    return Report(tuple(Finding("Peak", None, None, f"the plan {each}") for each in faults))
