"""What a graph's result says about its order, its aliases, its repeats and its runtime."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from memplan.core.result import Result
from memplan.graph.alias_kinds import ALIAS_KINDS, OVERLAP
from memplan.graph.aliases.rules import links_taken
from memplan.graph.planning.prepared import Prepared
from memplan.graph.planning.space import SearchSpace

_MOST_LISTED = 5


def with_notes(result: Result, space: SearchSpace, unshared: Result | None) -> Result:
    """Add the notes and details. `unshared` is the result of a solve without `share_repeats`."""
    flow = space.flow
    notes = [f"At {refusal}." for refusal in space.refusals[:_MOST_LISTED]]
    if (more := len(space.refusals) - _MOST_LISTED) > 0:
        notes.append(f"Pins or banks rule out {more:,} more aliases.")
    details: dict[str, Any] = {}
    if result.peak is None or result.order is None:
        return replace(result, notes=tuple(notes))
    if flow.views or flow.optional:
        counts = Counter(link.kind for link in (*flow.views, *links_taken(flow, result.plan)))
        may_overlap = any(link.kind is OVERLAP for link in flow.optional)
        kinds = [kind for kind in ALIAS_KINDS if may_overlap or kind is not OVERLAP]
        details["aliases"] = {kind.key: counts[kind] for kind in kinds}
        listed = ", ".join(f"{counts[kind]:,} {kind.counted}" for kind in kinds)
        notes.append(f"Tensors that share bytes: {listed}.")
    if space.options.reorder:
        moved = sum(one != other for one, other in zip(result.order, flow.graph.steps, strict=True))
        details["reorder"] = {"moved": moved, "given_lower_bound": space.given_bound()}
        notes.append(_order_note(moved, details["reorder"]["given_lower_bound"], result.peak))
    if space.options.share_repeats:
        details["share_repeats"] = _sharing_details(result, space, unshared)
        notes += _sharing_notes(details["share_repeats"])
    return replace(result, notes=tuple(notes), details=details)


def with_model_notes(result: Result, prepared: Prepared) -> Result:
    """Add what the model's reader and its runtime have to say."""
    assert prepared.flow is not None
    graph = prepared.flow.graph
    if graph.runtime is None:
        return replace(result, notes=graph.notes + result.notes)
    if result.peak is None:
        said = graph.runtime.describe_shortage(graph, result.lower_bound)
    else:
        said = graph.runtime.describe(graph, result.plan)
    return replace(
        result,
        notes=graph.notes + result.notes + said.notes,
        details={**result.details, **(said.verdict.to_details() if said.verdict else {})},
        reason=said.reason or result.reason,
        verdict=said.verdict,
    )


def _order_note(moved: int, given_bound: int, peak: int) -> str:
    if not moved:
        return "The steps keep the order given."
    note = f"The steps must run in the plan's order, which moves {moved:,} of them."
    if given_bound > peak:
        note += f" The order given needs {given_bound:,} bytes or more."
    return note


def _sharing_details(result: Result, space: SearchSpace, unshared: Result | None) -> dict[str, Any]:
    number = {step_id: index for index, step_id in enumerate(space.flow.step_ids)}
    sharing = space.sharing([number[step_id] for step_id in result.order or ()])
    details: dict[str, Any] = {
        "repeats": [{"length": length, "starts": starts} for length, starts in sharing.repeats],
        "unshared_tensors": sharing.unshared,
    }
    if unshared is not None and unshared.peak is not None and result.peak is not None:
        # A plan with shared repeats is also a plan without that demand.
        free = min(unshared, result, key=lambda each: each.objective.value).peak or 0
        details |= {"peak_without": free, "cost": result.peak - free}
    return details


def _sharing_notes(details: dict[str, Any]) -> list[str]:
    if not details["repeats"]:
        return ["No run of steps repeats, so no offsets are shared."]
    instances = sum(len(repeat["starts"]) for repeat in details["repeats"])
    note = f"Repeats with shared offsets: {len(details['repeats']):,}, in {instances:,} instances."
    if "cost" in details:
        note += (
            f" That costs {details['cost']:,} bytes; "
            f"the best peak found without it is {details['peak_without']:,}."
        )
    notes = [note]
    if apart := details["unshared_tensors"]:
        notes.append(
            f"Inner tensors left unshared, as a view carries their bytes across the border: "
            f"{len(apart):,}, such as {apart[0]!r}."
        )
    return notes
