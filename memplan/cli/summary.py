"""Prints the result of a solve."""

from __future__ import annotations

from collections.abc import Iterator

from rich.text import Text

from memplan.cli import console
from memplan.cli.tables import show_blocks
from memplan.core.arena_figures import arena_figures, bank_title
from memplan.core.result import Result
from memplan.core.units import format_size
from memplan.report.blocks import Table, percent
from memplan.report.escape import one_line

_STYLES = {"optimal": "bold green", "feasible": "bold yellow"}


def show_result(result: Result) -> None:
    notes = result.notes
    if result.largest is not None:
        # The first note is then the answer to the user's question, so it leads.
        console.show(Text(one_line(notes[0]), "bold"))
        notes = notes[1:]
    status = (result.status, _STYLES.get(result.status, "bold red"))
    console.show(Text.assemble(status, ": ", *console.cells(_headline(result))))
    if result.peak is not None:
        rows = [_bank_row(result, index) for index in range(len(result.banks))]
        rows += [dict.fromkeys(rows[0]) | row for row in _arena_row(result)]
        console.say()
        show_blocks([Table.of(rows), _provenance(result)])
    for note in notes:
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
    row: dict[str, object] = {"bank": bank_title(bank.id, result.details), "peak": peak}
    if any(each.capacity is not None for each in result.banks):
        row["capacity"] = bank.capacity
        row["used"] = None if bank.capacity is None else percent(peak, bank.capacity)
    if bank.traffic is not None:
        row["traffic"] = bank.traffic
        row["share"] = percent(bank.traffic, sum(each.traffic or 0 for each in result.banks))
    elif result.stats.greedy_peaks is not None:
        row["greedy"] = greedy = result.stats.greedy_peaks[index]
        row["saving"] = f"{greedy - peak:,} ({percent(greedy - peak, greedy)})" if greedy else None
    return row


def _arena_row(result: Result) -> Iterator[dict[str, object]]:
    """Give the figure that firmware must reserve, if the user named the chip."""
    arena = arena_figures(result.details)
    if arena is None or arena.with_plan is None or "target" not in result.options:
        return
    row: dict[str, object] = {"bank": "whole arena", "peak": arena.with_plan}
    if (capacity := result.options.get("capacity")) is not None:
        row |= {"capacity": capacity, "used": percent(arena.with_plan, capacity)}
    yield row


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
