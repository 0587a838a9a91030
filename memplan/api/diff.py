"""What changed between two plans."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from memplan.analysis.diff import Diff, Gate, Growth, Side, diff_plans
from memplan.api.inputs import PlanSource, with_bank_named, with_claims
from memplan.core.limits import MAX_TOTAL_SIZE
from memplan.core.problem import ARENA, NONE
from memplan.core.units import parse_size, quote
from memplan.errors import MemplanError
from memplan.formats.output import checked_outputs, write_all
from memplan.formats.plan_files import UNNAMED
from memplan.formats.text import FilePath, place_of
from memplan.report.diff_text import diff_markdown
from memplan.study.documents import to_json
from memplan.verifier.claims import check_claims

Limit = int | str

_EACH_BANK = ""
_PERCENTAGE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})\s*%")


def diff(
    before: PlanSource,
    after: PlanSource,
    *,
    max_growth: Limit | Sequence[Limit] | Mapping[str, Limit] | None = None,
    output: FilePath | Sequence[FilePath] = (),
    top: int = 20,
    max_total_growth: Limit | None = None,
    max_arena_growth: Limit | None = None,
    same_options: bool = False,
) -> Diff:
    """Compare two plans, which must give each buffer's bytes.

    A limit on growth is a size or a percentage, such as `4096`, `"4KiB"` or `"2.5%"`. `max_growth`
    limits each bank's peak, or as `{"sram": 0}` only those named. `max_total_growth` limits the sum
    of the peaks, and `max_arena_growth` TFLite Micro's whole arena. With `same_options`, plans that
    were made with different options do not pass.

    `output` names `.json` or `.md` files to write; the Markdown lists the first `top` changes.
    """
    limits = _bank_limits(max_growth)
    gate = Gate(
        each_bank=limits.pop(_EACH_BANK, None),
        banks=limits,
        total=None if max_total_growth is None else _growth(max_total_growth, "max_total_growth"),
        arena=None if max_arena_growth is None else _growth(max_arena_growth, "max_arena_growth"),
        same_options=same_options,
    )
    if top < 0:
        raise MemplanError("Option", f"top: {top} must not be negative")
    paths = checked_outputs(output, (".json", ".md"), inputs=(before, after))
    old, new = _read(before, "before"), _read(after, "after")
    # A plan that names no bank, as a CSV file need not, means the only bank of the other.
    banks = [name for name in dict.fromkeys(old.plan.bank_ids + new.plan.bank_ids) if name]
    old, new = (
        replace(each, plan=with_bank_named(each.plan, banks or [ARENA.id])) for each in (old, new)
    )
    found = diff_plans(old, new, gate)
    write_all(
        {
            path: (diff_markdown(found, top) if suffix == ".md" else to_json(found)).encode()
            for path, suffix in paths.items()
        }
    )
    return found


def _bank_limits(given: Limit | Sequence[Limit] | Mapping[str, Limit] | None) -> dict[str, Growth]:
    """Read limits such as `2%` and `sram=0`. Of two for the same banks, the later one counts."""
    if isinstance(given, Mapping):
        return {bank: _growth(limit, "max_growth") for bank, limit in given.items()}
    listed = given if isinstance(given, list | tuple) else [] if given is None else [given]
    pairs = (str(each).rpartition("=") for each in listed)
    return {bank.strip(): _growth(limit, "max_growth") for bank, _, limit in pairs}


def _growth(limit: Limit, option: str) -> Growth:
    text = str(limit).strip()
    if not text.endswith("%"):
        return parse_size(limit, option)
    if (match := _PERCENTAGE.fullmatch(text)) is None:
        raise MemplanError("Option", f"{option}: {quote(limit)} is no percentage such as 2.5%")
    return Fraction(match[1]) / 100


def _read(source: PlanSource, role: str) -> Side:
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
    return Side(plan, held.status == "optimal", held.lower_bound, held.details)
