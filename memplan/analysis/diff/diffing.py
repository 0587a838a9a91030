"""What changed between two plans."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from memplan.analysis.diff.result import Diff, Gate, Growth, diff_plans
from memplan.analysis.diff.sides import read_sides
from memplan.analysis.diff.text import diff_markdown
from memplan.analysis.documents import to_json
from memplan.core.errors import MemplanError
from memplan.core.units import parse_size, quote
from memplan.io.option_files import read_options
from memplan.io.output import checked_outputs, write_all
from memplan.io.text import FilePath
from memplan.stored_plans import PlanSource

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
    target: str | None = None,
    scratch: Mapping[str, Any] | FilePath | None = None,
    max_flash_growth: Limit | None = None,
    max_slowdown: float | str | None = None,
    same_operators: bool = False,
) -> Diff:
    """Compare two plans, or two TFLite models as they are.

    A limit on growth is a size or a percentage, such as `4096`, `"4KiB"` or `"2.5%"`.

    Args:
        before: The old plan, which must give each buffer's bytes, or the old model's path.
        after: The new plan or model. A model that does not run never passes.
        max_growth: Limits each bank's peak, or as `{"sram": 0}` only those named. Between models,
            or with a `target`, it limits the whole arena too.
        output: `.json` or `.md` files to write.
        top: How many changed buffers the Markdown lists.
        max_total_growth: Limits the sum of the peaks.
        max_arena_growth: Limits the whole arena of a model's runtime.
        same_options: Plans that were made with different options do not pass.
        target: The chip on which models are measured. Plans must have been made for it.
        scratch: What the models' own kernels need, by operator, or such a JSON file.
        max_flash_growth: Limits the size of the model file.
        max_slowdown: Limits the estimated instructions, in percent.
        same_operators: A model that has a new kind of operator does not pass.

    Returns:
        The figures before and after, and whether they `passed`.

    Raises:
        MemplanError: If a side or a limit cannot be read, or a limit applies to neither side.
    """
    limits = _bank_limits(max_growth)
    slowdown = None if max_slowdown is None else f"{max_slowdown}".removesuffix("%") + "%"
    gate = Gate(
        each_bank=limits.pop(_EACH_BANK, None),
        banks=limits,
        total=None if max_total_growth is None else _growth(max_total_growth, "max_total_growth"),
        arena=None if max_arena_growth is None else _growth(max_arena_growth, "max_arena_growth"),
        arena_as_banks=target is not None,
        flash=None if max_flash_growth is None else _growth(max_flash_growth, "max_flash_growth"),
        instructions=None if slowdown is None else _growth(slowdown, "max_slowdown"),
        same_options=same_options,
        same_operators=same_operators,
    )
    if top < 0:
        raise MemplanError("Option", f"top: {top} must not be negative")
    paths = checked_outputs(output, (".json", ".md"), inputs=(before, after, scratch))
    options = read_options(target=target, scratch=scratch)
    found = diff_plans(*read_sides(before, after, options), gate)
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
