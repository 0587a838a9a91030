"""Prints the result of a solve."""

from __future__ import annotations

from rich.text import Text

from memplan.cli import console
from memplan.cli.progress import percent
from memplan.cli.tables import show_table
from memplan.core.result import Result
from memplan.core.units import format_size

_STYLES = {"optimal": "bold green", "feasible": "bold yellow"}


def show_result(result: Result) -> None:
    status = (result.status, _STYLES.get(result.status, "bold red"))
    console.show(Text.assemble(status, ": ", *console.cells(_headline(result))))
    if result.peak is not None:
        _show_banks(result)
        console.say(f"\n{_provenance(result)}")
    for note in result.notes:
        console.say(note)


def _bytes(size: int) -> str:
    return f"{size:,} bytes" + (f" ({format_size(size)})" if size >= 1024 else "")


def _headline(result: Result) -> str:
    if result.peak is None:
        if result.status == "infeasible":
            return result.reason or "no plan exists"
        reason = result.reason or "no plan and no proof within the budget"
        return f"{reason}; any plan needs at least {_bytes(result.lower_bound)}"
    peak = f"peak {_bytes(result.peak)}"
    if result.status == "optimal" or result.peak == result.lower_bound:
        return peak
    gap = percent(result.peak - result.lower_bound, result.lower_bound)
    return f"{peak}, lower bound {result.lower_bound:,}, gap {gap}"


def _show_banks(result: Result) -> None:
    greedy_peaks = result.stats.greedy_peaks
    peaks = [bank.peak or 0 for bank in result.banks]
    columns: dict[str, list[object]] = {
        "bank": [bank.id for bank in result.banks],
        "peak": [*peaks],
    }
    capacities = [bank.capacity for bank in result.banks]
    if any(capacity is not None for capacity in capacities):
        columns["capacity"] = list(capacities)
        columns["used"] = [
            None if capacity is None else percent(peak, capacity)
            for peak, capacity in zip(peaks, capacities, strict=True)
        ]
    if greedy_peaks is not None:
        columns["greedy"] = list(greedy_peaks)
        columns["saving"] = [
            f"{greedy - peak:,} ({percent(greedy - peak, greedy)})" if greedy else None
            for peak, greedy in zip(peaks, greedy_peaks, strict=True)
        ]
    show_table(list(columns), list(zip(*columns.values(), strict=True)))


def _provenance(result: Result) -> str:
    count = len(result.plan)
    facts = [
        f"{count:,} placement{'s' * (count != 1)} verified in {result.stats.solve_seconds:.2f} s"
    ]
    if result.found_by:
        facts.append(f"found by {result.found_by}")
    if result.proved_by:
        facts.append(f"proved by {result.proved_by}")
    if result.status == "feasible" and len(result.banks) > 1:
        objective = result.objective
        facts.append(f"{objective.kind} {list(objective.value)}, bound {list(objective.bound)}")
    return "; ".join(facts)
