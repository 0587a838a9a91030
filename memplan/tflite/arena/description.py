"""What a plan means for TFLite Micro's arena, in sentences and figures for the user."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from memplan.core.verdict import Verdict
from memplan.graph.runtime import Description
from memplan.tflite.arena.deployment import Comparison, Placement
from memplan.tflite.arena.use import ArenaUse


class Terms(NamedTuple):
    """What a description needs to know besides the placements."""

    target: str
    named: bool  # whether the user named the target, so that a capacity is the whole arena's
    room: int | None  # the capacity of the head
    warnings: tuple[str, ...]  # why the figures may not be enough to run the model
    overlaps: bool  # whether outputs may overlap their inputs, as in the plan that the model holds


def describe_plan(comparison: Comparison, terms: Terms) -> Description:
    before, after = comparison.given.use, comparison.written.use
    notes = [
        verdict(comparison),
        f"The whole arena on the target {terms.target}: {before.arena:,} bytes before,"
        f" {after.arena:,} after{_saving(before.arena, after.arena)}.",
        *after.notes,
    ]
    warnings = []
    if terms.overlaps:
        warnings.append(
            "the model's plan lets outputs overlap their inputs, and so may this one. It gives"
            f" wrong results with any kernels but those of the target {terms.target}."
        )
    if not terms.named:
        notes.append("These figures assume reference kernels; --target names those of your chip.")
        if terms.room is not None and after.arena > terms.room:
            warnings.append(
                f"the head fits in {terms.room:,} bytes, but the whole arena does not: it needs"
                f" {after.arena:,} with reference kernels. With --target, the capacity is that of"
                " the whole arena."
            )
    elif terms.room is not None:
        notes.append(f"The capacity is the whole arena's, and leaves {terms.room:,} for the head.")
    if (fault := comparison.written.run.fault) is not None:
        notes.append(f"This plan cannot go into the model: {fault}.")
    figures = {"head_after": after.head, "arena_after": after.arena}
    if comparison.written is not comparison.planned:
        figures["arena_with_plan"] = comparison.planned.use.arena
    details = _details(before, figures, terms)
    return Description(tuple(notes), details, tuple(warnings), None, Verdict.from_details(details))


def describe_without_arena(use: ArenaUse, terms: Terms) -> Description:
    """Describe a plan that is in several banks, or holds weights."""
    note = "TFLite Micro has one arena and no weights in it: this plan cannot go into a model."
    warning = (
        f"the banks' peaks and capacities leave out the runtime's own structures, which take"
        f" {use.tail:,} more bytes on the target {terms.target}"
    )
    return Description((note,), warnings=(warning,) if terms.named else ())


def describe_shortage(least: ArenaUse, given: Placement, terms: Terms) -> Description:
    """Describe a model whose head cannot be below that of `least`, which is too large."""
    needs = (
        f"the whole arena needs at least {least.arena:,} bytes on the target {terms.target}"
        f" (a head of {least.head:,} and a tail of {least.tail:,})"
    )
    advice = "`memplan shrink` rewrites a model to need less."
    if given.run.fault is None:
        advice = f"The model fits with the plan that it holds, in {given.use.arena:,} bytes in all."
    figures = {"head_after": None, "arena_after": None, "arena_needed": least.arena}
    details = _details(given.use, figures, terms)
    if not terms.named:
        reason = f"the arena's head needs at least {least.head:,} bytes, but has {terms.room:,}"
        return Description((f"Beyond the head, {needs}.", advice), details, reason=reason)
    notes = [advice]
    if not terms.room:
        notes.append(
            f"The runtime needs {least.with_head(0).arena:,} bytes for itself, so the capacity"
            " leaves nothing for the head."
        )
    return Description(tuple(notes), details, reason=f"{needs}, which is more than the capacity")


def verdict(comparison: Comparison) -> str:
    """Say which placement a written model gets, and how its head compares."""
    before, after = comparison.given.run.head, comparison.planned.run.head
    held = bool(comparison.given.run.fixed)
    if comparison.written is comparison.given and held:
        return (
            f"No gain: the plan in the model needs an arena head of {before:,} bytes, and this"
            f" plan {after:,}, so a written model keeps the plan that it has."
        )
    if comparison.written is not comparison.planned:
        return (
            "No gain: TFLite Micro's own planner needs an arena head of"
            f" {comparison.written.run.head:,} bytes, and this plan {after:,}, so a written model"
            " leaves the placement to the runtime."
        )
    how = "the plan in the model" if held else "its own planner"
    figures = f"TFLite Micro's arena head: {before:,} bytes with {how}, {after:,} with this plan"
    if comparison.planned.cost <= comparison.given.cost:
        return f"{figures}{_saving(before, after) or ': no gain'}."
    price = comparison.planned.use.arena - comparison.given.use.arena
    cause = "The plan in the model will not do, as" if held else "Without a plan,"
    return (
        f"{figures}: no gain, but the price of {'a sound plan under ' * held}the options given,"
        f" which is {price:,} bytes of the whole arena. {cause} {comparison.given.run.fault}."
    )


def _details(before: ArenaUse, after: Mapping[str, int | None], terms: Terms) -> dict[str, object]:
    figures = {"target": terms.target, "head_before": before.head, "arena_before": before.arena}
    warnings = {"warnings": list(terms.warnings)} if terms.warnings else {}
    return {"tflite_micro": {**figures, **after, **warnings}}


def _saving(before: int, after: int) -> str:
    return f" ({1 - after / before:.1%} less)" if after < before else ""
