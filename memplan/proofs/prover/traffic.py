"""Bounds the cost of traffic by a linear program in which a buffer may be spread over its banks.

Its dual values become a `traffic` line's tolls. The checker then redoes the sum exactly, so an
error of rounding can only cost a proof, and never make a false one.
"""

from __future__ import annotations

from typing import Any

from memplan.proofs.certificate import CapacityPrice, Traffic
from memplan.proofs.checker.case import UNBOUNDED, Case
from memplan.proofs.checker.rules import traffic_margin
from memplan.proofs.prover.draft import ProofDraft
from memplan.proofs.prover.linear import new_program, solved
from memplan.proofs.prover.timeline import LiveWindows

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_SCALE = 2**32  # turns the linear program's prices into integers
_MOST_ENTRIES = 200_000  # of the program's matrix; only the fullest steps get a row
_WORK_PER_ENTRY = 0.002
_TOLERANCE = 1e-7  # of the program's floats; the certificate itself is exact


class TrafficBound:
    def __init__(self, draft: ProofDraft, timeline: LiveWindows, case: Case) -> None:
        source = draft.source
        self._draft, self._program = draft, new_program()
        self._costs = [
            p if bank.cost is None else bank.cost for p, bank in enumerate(source.banks, 1)
        ]
        traffic: dict[str, int] = {}
        for name in source.rows:
            root = source.root(name)[0]
            traffic[root] = traffic.get(root, 0) + source.buffer(name).traffic
        self._unit = max(1, max(traffic.values(), default=0) * max(self._costs))
        self._shares = {
            root: [self._program.NumVar(0, 1, "") for _ in self._costs] for root in traffic
        }
        for root, shares in self._shares.items():
            whole = self._program.Constraint(1, 1)
            for share, cost in zip(shares, self._costs, strict=True):
                whole.SetCoefficient(share, 1)
                self._program.Objective().SetCoefficient(share, cost * traffic[root] / self._unit)
        self._entries = len(traffic) * len(self._costs)
        self._rows: list[tuple[Any, int, CapacityPrice]] = []
        for time in timeline.times:
            if self._entries > _MOST_ENTRIES:
                break
            self._add_rows(timeline, time, case)

    def close(self, case: Case) -> int | None:
        """Add a `traffic` line that closes the case, if there is one."""
        assert case.least is not None
        self._draft.spend(self._entries * _WORK_PER_ENTRY)
        for root, shares in self._shares.items():
            banks = case.banks_of(root)
            for bank, share in enumerate(shares):
                share.SetUb(float(bank in banks))
        line: Traffic = {"rule": "traffic", "scale": 1, "tolls": []}
        if solved(self._program, self._draft.budget):
            value = self._program.Objective().Value() * self._unit
            if value * (1 + _TOLERANCE) < case.least["value"][0] - 1:
                return None
            for row, ceiling, priced in self._rows:
                if (price := round(-row.dual_value() * self._unit / ceiling * _SCALE)) > 0:
                    line["scale"] = _SCALE
                    line["tolls"].append({**priced, "price": price})
        return self._draft.add(line) if traffic_margin(line, case) > 0 else None

    def _add_rows(self, timeline: LiveWindows, time: int, case: Case) -> None:
        source, windows = self._draft.source, timeline.apart(time, case.unused)
        names = [self._draft.name(window) for window in windows]
        load: dict[str, int] = {}
        for name, start, end in windows:
            root = source.root(name)[0]
            load[root] = load.get(root, 0) + end - start
        for bank, ceiling in enumerate(case.ceilings):
            if ceiling < min(UNBOUNDED, sum(load.values())):
                unit = max(ceiling, 1)
                row = self._program.Constraint(-self._program.infinity(), ceiling / unit)
                for root, size in load.items():
                    row.SetCoefficient(self._shares[root][bank], size / unit)
                priced: CapacityPrice = {
                    "bank": source.banks[bank].id,
                    "step": timeline.step(time),
                    "buffers": names,
                    "price": 0,
                }
                self._rows.append((row, unit, priced))
                self._entries += len(load)
        self._draft.spend(len(load) * _WORK_PER_ENTRY)
