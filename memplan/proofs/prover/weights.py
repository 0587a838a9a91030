"""Finds, by a linear program, the weights under which one step's buffers overflow the most.

The checker redoes the sum exactly, so an error of rounding can only cost a proof.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from math import gcd, lcm

from memplan.proofs.checker.case import Case
from memplan.proofs.checker.inputs import ByteRange
from memplan.proofs.checker.weights import AddressWeights
from memplan.proofs.prover.draft import ProofDraft
from memplan.proofs.prover.lowest_first import FullStep
from memplan.proofs.prover.timeline import LiveWindows

# Set by hand, and the charges of work so that a unit takes about a millisecond.
_FULLEST = 4  # so many steps are weighed
_FEW_WEIGHED, _MOST_WEIGHED = 4, 150  # windows
_LONGEST_PERIOD = 256
_SCALE = 5040  # the best weights are mostly simple fractions, which this makes whole
_WORK_PER_ROW = 0.04


class WeightFinder:
    """Finds weights for the fullest steps, where many buffers of mixed alignments meet."""

    def __init__(self, draft: ProofDraft, timeline: LiveWindows, case: Case) -> None:
        self._draft, self._timeline, self._case = draft, timeline, case
        self._known: dict[tuple[ByteRange, ...], AddressWeights] = {}

    def close(self, names: Sequence[str]) -> int | None:
        """Add a line for a step at which these buffers weigh too much, if there is one."""
        for step, windows, weighing in islice(self.steps(names), _FULLEST):
            if weighing is not None and operator.gt(*self._case.need_and_room(windows, weighing)):
                buffers, weights = list(map(self._draft.name, windows)), list(weighing.weights)
                return self._draft.add(
                    {"rule": "stack", "step": step, "buffers": buffers, "weights": weights}
                )
        return None

    def steps(self, names: Sequence[str]) -> Iterator[FullStep]:
        timeline, case, chosen = self._timeline, self._case, set(names)
        every = len(chosen) == len(timeline.ids)
        for rank, time in enumerate(timeline.times if every else timeline.fullest_first(names)):
            windows = tuple(w for w in timeline.apart(time, case.unused) if w.buffer in chosen)
            mixed = len({case.span(window)[2] for window in windows}) > 1
            wanted = mixed and rank < _FULLEST and _FEW_WEIGHED < len(windows) <= _MOST_WEIGHED
            if wanted and windows not in self._known:
                self._known[windows] = _best_weights(self._draft, case, windows)
            yield FullStep(timeline.step(time), windows, self._known.get(windows))


def _best_weights(draft: ProofDraft, case: Case, windows: Sequence[ByteRange]) -> AddressWeights:
    """The windows are apart, and in one bank."""
    from memplan.proofs.prover.linear import new_program, solved

    spans = [case.span(window) for window in windows]
    period = 1
    for _, _, modulus in spans:
        wider = lcm(
            period, modulus if modulus <= _LONGEST_PERIOD else gcd(modulus, _LONGEST_PERIOD)
        )
        period = wider if wider <= _LONGEST_PERIOD else period
    # An address is marked with its own value plus a shift, and the first shift is 0.
    program = new_program()
    shifts = [program.NumVar(-at, period - at if at else 0, "") for at in range(period)]

    def at_most(limit: int, *terms: tuple[object, int]) -> None:
        row = program.Constraint(-program.infinity(), limit)
        for variable, factor in terms:
            row.SetCoefficient(variable, row.GetCoefficient(variable) + factor)

    for shift, following in pairwise([*shifts, shifts[0]]):
        at_most(1, (shift, 1), (following, -1))  # so that no weight is negative
    gain = program.Objective()
    for (bottom, _, modulus), (_, start, end) in zip(spans, windows, strict=True):
        padding, stride = program.NumVar(-period, period, ""), gcd(modulus, period)
        gain.SetCoefficient(padding, 1)
        for at in range(bottom % stride, period, stride):
            at_most(0, (padding, 1), (shifts[at], 1), (shifts[(at + end - start) % period], -1))
    for address, factor in ((min(s[0] for s in spans), 1), (max(s[1] for s in spans), -1)):
        shift = shifts[address % period]
        gain.SetCoefficient(shift, gain.GetCoefficient(shift) + factor)
    gain.SetMaximization()
    draft.spend(program.NumConstraints() * _WORK_PER_ROW)
    if not solved(program, draft.budget):
        return AddressWeights((1,))
    marks = [round((at + each.solution_value()) * _SCALE) for at, each in enumerate(shifts)]
    weights = [max(0, high - low) for low, high in pairwise([*marks, period * _SCALE])]
    return AddressWeights(tuple(weight // gcd(*weights) for weight in weights))
