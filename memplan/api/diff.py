"""What changed between two plans."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

from memplan.analysis.diff import Diff, Growth, diff_plans
from memplan.api.inputs import PlanSource, with_bank_named, with_claims
from memplan.core.limits import MAX_TOTAL_SIZE
from memplan.core.plan import Plan
from memplan.core.problem import ARENA, NONE
from memplan.core.units import parse_size, quote
from memplan.errors import MemplanError
from memplan.formats.output import checked_outputs, write_whole
from memplan.formats.plan_files import UNNAMED
from memplan.formats.text import FilePath, place_of
from memplan.report.diff_text import diff_markdown
from memplan.study.documents import to_json
from memplan.verifier.claims import check_claims

_PERCENTAGE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*%")


def diff(
    before: PlanSource,
    after: PlanSource,
    *,
    max_growth: int | str | None = None,
    output: FilePath | Sequence[FilePath] = (),
    top: int = 20,
) -> Diff:
    """Compare two plans, which must give each buffer's bytes.

    `max_growth`, such as `4096`, `"4KiB"` or `"2.5%"`, is the most that each bank's peak may grow.
    `output` names `.json` or `.md` files to write; the Markdown lists the first `top` changes.
    """
    limit = None if max_growth is None else _parse_growth(max_growth)
    if top < 0:
        raise MemplanError("Option", f"top: {top} must not be negative")
    paths = checked_outputs(output, (".json", ".md"))
    old, new = _read(before, "before"), _read(after, "after")
    # A plan that names no bank, as a CSV file need not, means the only bank of the other.
    banks = [name for name in dict.fromkeys(old.bank_ids + new.bank_ids) if name] or [ARENA.id]
    found = diff_plans(with_bank_named(old, banks), with_bank_named(new, banks), limit)
    for path, suffix in paths.items():
        text = diff_markdown(found, top) if suffix == ".md" else to_json(found)
        write_whole(path, text.encode())
    return found


def _parse_growth(growth: int | str) -> Growth:
    text = str(growth).strip()
    if not text.endswith("%"):
        return parse_size(growth, "max_growth")
    if (match := _PERCENTAGE.fullmatch(text)) is None:
        raise MemplanError("Option", f"max_growth: {quote(growth)} is no percentage such as 2.5%")
    return Fraction(match[1]) / 100


def _read(source: PlanSource, role: str) -> Plan:
    """Read a plan. There is no input to verify it against, so check that its peaks are sound."""
    place = place_of(source) if isinstance(source, str | os.PathLike) else role
    held = with_claims(source)
    plan = held.plan
    if held.status in ("infeasible", "unknown"):
        raise MemplanError("NoPlan", f"{place}: holds no plan, as its status is {held.status}")
    if len(plan.rows) < len(plan):
        doubled = Counter(plan.ids).most_common(1)[0][0]
        raise MemplanError("BufferId", f"{place}: {quote(doubled)} is placed twice")
    for code, faulty, fault in (
        ("BufferSize", plan.size == NONE, "does not give its bytes, which diff needs"),
        ("Schema", plan.offset < 0, "has a negative offset"),
        ("Schema", plan.offset > MAX_TOTAL_SIZE * 2, "has an offset above 2^62"),
    ):
        if faulty.any():
            raise MemplanError(code, f"{place}: {quote(plan.ids[int(faulty.argmax())])} {fault}")
    named = with_bank_named(plan, [each.id for each in held.banks] or [UNNAMED])
    for finding in check_claims(held, named).findings:
        raise MemplanError(
            "InvalidPlan" if len(plan) else "NoPlan",
            f"{place}: {finding.message}. The file was edited or cut short; make it again with "
            "`memplan solve`",
        )
    return plan
