"""Prints the result of a solve."""

from __future__ import annotations

from memplan.cli import console
from memplan.cli.tables import show_blocks
from memplan.core.result import Result
from memplan.core.units import format_size
from memplan.core.verdict import bank_title
from memplan.report.blocks import Table, percent
from memplan.report.escape import one_line

_COLOURS = {"optimal": "green", "feasible": "yellow"}


def show_result(result: Result) -> None:
    notes = result.notes
    if result.largest is not None:
        # The first note is then the answer to the user's question, so it leads.
        console.headline(one_line(notes[0]))
        notes = notes[1:]
    colour = _COLOURS.get(result.status, "red")
    console.headline(result.status, f": {one_line(_headline(result))}", colour)
    if result.peak is not None:
        rows = [_bank_row(result, index) for index in range(len(result.banks))]
        console.say()
        show_blocks([Table.of(rows), _provenance(result)])
    said = () if result.verdict is None else result.verdict.sentences
    if result.peak is None and result.verdict is not None:
        said = (*result.verdict.faults, *result.verdict.unknowns)
    for note in (*notes, *said):
        console.say(note)


def _bytes(size: int) -> str:
    return f"{size:,} bytes" + (f" ({format_size(size)})" if size >= 1024 else "")


def _headline(result: Result) -> str:
    if result.peak is None:
        if result.status == "infeasible":
            return result.reason or "no plan exists"
        reason = result.reason or "no plan and no proof within the budget"
        return f"{reason}; any plan needs at least {_bytes(result.lower_bound)}"
    figure, value, bound = f"peak {_bytes(result.peak)}", result.peak, result.lower_bound
    if result.objective.kind == "traffic":
        (value,), (bound,) = result.objective.value, result.objective.bound
        figure += f", traffic cost {value:,}"
    if result.status == "optimal" or value == bound:
        return figure
    return f"{figure}, lower bound {bound:,}, gap {percent(value - bound, bound)}"


def _bank_row(result: Result, index: int) -> dict[str, object]:
    bank = result.banks[index]
    peak = bank.peak or 0
    row: dict[str, object] = {"bank": bank_title(bank.id, result.verdict), "peak": peak}
    if result.verdict is not None:
        row |= _whole_bank(result, index)
    elif any(each.capacity is not None for each in result.banks):
        row["capacity"] = bank.capacity
        row["used"] = None if bank.capacity is None else percent(peak, bank.capacity)
    if bank.traffic is not None:
        row["traffic"] = bank.traffic
        row["share"] = percent(bank.traffic, sum(each.traffic or 0 for each in result.banks))
    elif result.stats.greedy_peaks is not None:
        row["greedy"] = greedy = result.stats.greedy_peaks[index]
        row["saving"] = f"{greedy - peak:,} ({percent(greedy - peak, greedy)})" if greedy else None
    return row


def _whole_bank(result: Result, index: int) -> dict[str, object]:
    """What firmware must reserve in a model's bank, which its runtime needs a part of."""
    verdict, bank = result.verdict, result.banks[index]
    assert verdict is not None
    size = verdict.arena and verdict.banks.get(bank.id, verdict.arena)
    has_runtime = bank.id == [bank.id, *verdict.banks][-1]
    capacity = verdict.capacity if has_runtime else bank.capacity
    row: dict[str, object] = {"to reserve" if verdict.banks else "whole arena": size}
    if any(each.capacity is not None for each in result.banks):
        row |= {
            "capacity": capacity,
            "used": percent(size, capacity) if size and capacity else None,
        }
    return row


def _provenance(result: Result) -> str:
    count = len(result.plan)
    facts = [
        f"{count:,} placement{'s' * (count != 1)} verified in {result.stats.solve_seconds:.2f} s"
    ]
    if result.found_by:
        facts.append(f"found by {result.found_by}")
    if result.proved_by:
        facts.append(f"proved by {result.proved_by}")
    if result.status == "feasible" and len(result.banks) > 1 and result.objective.kind != "traffic":
        objective = result.objective
        facts.append(f"{objective.kind} {list(objective.value)}, bound {list(objective.bound)}")
    return "; ".join(facts)
