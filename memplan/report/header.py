"""A plan as a header for C11 and C++17."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from memplan.core.errors import MemplanError
from memplan.core.problem import Problem
from memplan.graph.layout import Layout
from memplan.report.templating import render

_WORDS = re.compile(r"[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*")
_DIGEST_LENGTH = 12
_DIGEST_AT_END = re.compile(rf"(?:^|_)x[0-9a-f]{{{_DIGEST_LENGTH}}}$")
_STEM_LENGTH = 48
_MAX_LITERAL = 2**63 - 1


def check_prefix(prefix: str) -> str:
    """Return the prefix without a trailing underscore, or refuse one that C or C++ reserves."""
    stem = prefix.removesuffix("_")
    if not _WORDS.fullmatch(stem) or stem[0].isdigit():
        raise MemplanError(
            "Option",
            f"the prefix {prefix!r} cannot start a C name: begin with a letter, then use "
            "ASCII letters, digits and single underscores",
        )
    return stem


def c_name(item_id: str) -> str:
    """Spell an id for use in a macro's name. The spelling never depends on other ids."""
    if _WORDS.fullmatch(item_id) and not _DIGEST_AT_END.search(item_id):
        return item_id
    stem = "_".join(_WORDS.findall(item_id))[:_STEM_LENGTH].rstrip("_")
    return f"{stem}_x{_digest(item_id)}".lstrip("_")


def c_header(layout: Layout, prefix: str, options: Mapping[str, Any]) -> str:
    """Write the header. It lists the `options` behind the plan, which holds only under them."""
    prefix = check_prefix(prefix)
    problem, plan = layout.problem, layout.plan
    bank_ids = [bank.id for bank in problem.banks]
    alignments = [_base_alignment(layout, index) for index in range(len(bank_ids))]
    last = problem.upper - 1
    columns = (plan.bank, layout.storage, plan.offset, problem.size, problem.lower, last)
    steps = plan.order
    body = render(
        "header_body.h",
        prefix=prefix,
        PREFIX=prefix.upper(),
        banks=list(zip(_names(bank_ids), problem.banks, _sizes(layout), alignments, strict=True)),
        buffers=list(
            zip(_names(problem.ids), problem.ids, *(c.tolist() for c in columns), strict=True)
        ),
        runtime=layout.verdict is not None,  # its capacities are only the room for the plan
        pieces=_piece_rows(problem),
        steps=None if steps is None else list(zip(_names(steps), steps, strict=True)),
    )
    # With the contents in the guard, two plans under one prefix clash instead of hiding each other.
    guard = f"{prefix}_PLAN_{_digest(body)}_H".upper()
    shown = {name: json.dumps(value).replace("*", r"\u002a") for name, value in options.items()}
    return render("header.h", guard=guard, body=body, options=shown)


def _sizes(layout: Layout) -> list[int]:
    """The bytes to reserve in each bank. For a model, they include its runtime's own."""
    if (verdict := layout.verdict) is None:
        return layout.plan.peaks()
    whole = max(verdict.arena or 0, verdict.arena_with_plan or 0)
    return [verdict.banks.get(bank.id, whole) for bank in layout.problem.banks]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:_DIGEST_LENGTH]


def _names(ids: Sequence[str]) -> list[str]:
    owners: dict[str, str] = {}
    for item_id in ids:
        other = owners.setdefault(c_name(item_id), item_id)
        if other != item_id:
            raise MemplanError("Export", f"{other!r} and {item_id!r} get one C name; rename one")
    return list(owners)


def _base_alignment(layout: Layout, index: int) -> int:
    """Return what the bank's address must be a multiple of to align every buffer in it."""
    bank = layout.problem.banks[index]
    wanted = np.unique(layout.problem.alignment[layout.plan.bank == index])
    alignment = math.lcm(bank.alignment, layout.verdict.alignment if layout.verdict else 1)
    for each in wanted.tolist():
        alignment = math.lcm(alignment, each)
        if alignment > _MAX_LITERAL:
            raise MemplanError(
                "Export", f"no 64-bit address suits all the alignments in bank {bank.id!r}"
            )
    return alignment


def _piece_rows(problem: Problem) -> list[tuple[int, ...]] | None:
    """List the pieces, unless every buffer takes all of its bytes for all of its life."""
    pieces = problem.pieces
    whole = (np.arange(len(problem)), problem.size, problem.lower, problem.upper)
    if pieces is None or np.array_equal(
        (pieces.buffer, pieces.size, pieces.lower, pieces.upper), whole
    ):
        return None
    columns = (pieces.buffer, pieces.offset, pieces.size, pieces.lower, pieces.upper - 1)
    return list(zip(*(column.tolist() for column in columns), strict=True))
