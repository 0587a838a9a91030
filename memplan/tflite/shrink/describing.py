"""Telling the user what a shrink has changed, and what else it could have chosen."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from memplan.core.budget import Budget
from memplan.core.units import counted, quote
from memplan.core.verdict import Verdict
from memplan.tflite.shrink.result import Rewrite, ShrinkResult, TradeOff
from memplan.tflite.shrink.rewrites.network import Network
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.simplify import obstacle, simplify
from memplan.tflite.shrink.rewrites.stripes import Stripes
from memplan.tflite.shrink.selection import PlannedDesign, Selection


def result_of(selection: Selection, chosen: PlannedDesign, budget: Budget) -> ShrinkResult:
    """Describe the chosen model beside the given one."""
    original, new, capacity = selection.original, chosen.model, selection.capacity
    before = original.model.verdict_as_given(None)
    verdict = replace(
        new.verdict,
        capacity=capacity,
        arena_before=before.arena,
        head_before=before.arena and before.head,
        unknowns=new.verdict.unknowns and original.model.unknowns,  # by the ids that options take
    )
    kinds = {operator.name for operator in original.file.operators}
    return ShrinkResult(
        verdict=verdict,
        model=None if verdict.faults else new.written.to_bytes(),
        slowdown=selection.slowdown(new),
        extra_work=selection.extra_work(chosen),
        added_operators=tuple(sorted({each.name for each in new.file.operators} - kinds)),
        rewrites=tuple(_rewrites(chosen, original)),
        operators_before=len(original.file.operators),
        operators_after=len(new.file.operators),
        file_bytes_before=len(original.model.given.data),
        interrupted=budget.interrupted,
        notes=tuple(_notes(selection, chosen, before, verdict, budget)),
        trade_offs=tuple(_trade_offs(selection, chosen)),
        _before=None if selection.plain is None else selection.plain.layout_as_given(),
        _after=replace(new.layout(capacity), verdict=verdict),
    )


def _rewrites(chosen: PlannedDesign, original: Original) -> Iterator[Rewrite]:
    """Yield the changes that lead from the original to the chosen model."""
    given = [operator.id for operator in original.file.subgraphs[0].operators]
    if chosen.search is None:
        order = list(chosen.model.written.run.order)
    else:
        network = chosen.search.network
        order = [operator.id for operator in network.operators]
        yield from simplify(original)[1]
    kept = set(given).intersection(order)
    pairs = zip(*([id for id in ids if id in kept] for ids in (given, order)), strict=True)
    if moved := tuple(new for old, new in pairs if old != new):
        yield Rewrite("reorder", f"ran {counted(len(moved), 'operator')} in a new order", moved)
    if chosen.search is not None:
        yield from (_striped(network, stripes) for stripes in chosen.design.stripes)
        if count := chosen.model.overlaps_taken:
            yield Rewrite("overlap", f"let {counted(count, 'output')} overlap an input")


def _striped(network: Network, stripes: Stripes) -> Rewrite:
    span, bands = slice(stripes.run.start, stripes.run.stop), len(stripes.cuts) - 1
    ids = tuple(each.id for each in network.operators[span])
    faulty = ", ".join(id for id, bad in zip(ids, network.faulty[span], strict=True) if bad)
    if bands == 1:
        return Rewrite(
            "pad", f"gave {faulty} real zeros as padding, to avoid a kernel's fault", ids
        )
    what = ids[0] if len(ids) == 1 else f"{len(ids)} operators, {ids[0]} to {ids[-1]},"
    mended = f", which avoids a kernel's fault in {faulty}" * bool(faulty)
    return Rewrite("stripes", f"computed {what} in {bands} bands{mended}", ids)


def _notes(
    selection: Selection, chosen: PlannedDesign, before: Verdict, after: Verdict, budget: Budget
) -> Iterator[str]:
    original = selection.original
    if chosen.search is None:
        yield _why_not_rewritten(selection, budget)
    if not after.faults:
        yield from (f"As it was given: {fault}" for fault in before.faults)
    if before.arena and after.arena and after.arena > before.arena:
        yield f"The arena grows by {after.arena - before.arena:,} bytes, as the options ask more."
    if not after.faults and (intact := original.model.flat.intact):
        yield (
            f"The new model keeps {', '.join(map(quote, intact))} intact, as the given one does."
            " --reuse-inputs frees those bytes."
        )
    if after.banks and after.status == "runs":
        yield "Firmware carries this plan out with the planner that `-o NAME.h` writes."


def _why_not_rewritten(selection: Selection, budget: Budget) -> str:
    if selection.fits:
        return "The model fits with a plan alone, so it is not rewritten."
    if reason := obstacle(selection.original.file):
        return f"The model cannot be rewritten, as {reason}."
    goal = "saves over 2% more than a plan" if selection.candidates else "makes the model run"
    if budget.interrupted or any(search.cut_short for search in selection.searches):
        return f"The search was stopped before it found a rewrite that {goal}."
    return f"No rewrite that was tried within the limits on slowdown and extra work {goal}."


def _trade_offs(selection: Selection, chosen: PlannedDesign) -> Sequence[TradeOff]:
    """Return the points that no faster one beats. An estimate never hides a plan."""
    points = [
        TradeOff(selection.extra_work(each), each.model.arena, True, selection.slowdown(each.model))
        for each in selection.candidates
    ]
    for search in selection.searches:
        for design in search.found:
            work, slowdown = search.allowance.extra_work(design), search.allowance.slowdown(design)
            # Real plans have disproved any lower estimate, unless a capacity ended the search.
            if design.stripes and (selection.fits or search.arena(design) > chosen.model.arena):
                points.append(
                    TradeOff(round(work, 3), search.arena(design), False, round(slowdown, 3))
                )
    kept, least = [], {False: math.inf, True: math.inf}
    for point in sorted(points, key=lambda point: (point.slowdown, point.arena)):
        if point.arena < least[point.planned]:
            kept.append(point)
            least |= {point.planned: point.arena, False: min(least[False], point.arena)}
    return kept
