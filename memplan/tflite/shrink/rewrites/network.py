"""A model's main subgraph as the search sees it: what is live where, and what each copy costs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from memplan.tflite.arena.aliases import operator_aliases
from memplan.tflite.arena.allocator import operator_tail, tensor_tail
from memplan.tflite.arena.overlap import overlap_lead
from memplan.tflite.arena.sizes import exact_bytes, rounded
from memplan.tflite.arena.use import arena_use
from memplan.tflite.file.records import ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.rows import Rows, row_axis, row_rules
from memplan.tflite.shrink.rewrites.draft import ModelDraft, Zeros, resized
from memplan.tflite.shrink.rewrites.original import Original
from memplan.tflite.shrink.rewrites.simplify import used_tensors
from memplan.tflite.windows import multiply_adds, windows, zeros_add_nothing

# The percent of time that a leaner cut may cost, for each percent of the given arena that it saves.
# The smallest public models save most with 4, within the default slowdown, and the others with 40.
LEANNESS = (0, 4, 40)


class Overhead(NamedTuple):
    """What some operators take, besides the bytes of their outputs."""

    tail: int
    instructions: float
    operators: int


class Price(NamedTuple):
    """What one band of one operator takes, with any operators that pad it."""

    overhead: Overhead
    work: int  # multiply-adds
    padded: int  # the bytes of its input with the zeros around it, or 0 if it needs none
    scratch: int
    lead: int | None  # if its output may overlap its input
    sound: bool  # whether the target's kernel for these shapes computes the right values


class Network:
    """The `original` with the operators of `model`, which are simplified and perhaps reordered.

    Operators are known by their position, and `held[n]` is what is live before number n.
    """

    def __init__(self, original: Original, model: ModelFile, *, overlap: bool) -> None:
        main, tensors = model.subgraphs[0], model.tensors
        self.original, self.model, self.overlap = original, model, overlap
        self.target, self.alignment = original.target, original.band_alignment
        self.operators = operators = main.operators
        self.size = {index: tensor.bytes or 0 for index, tensor in original.planned.items()}
        self.last_use = dict.fromkeys(main.inputs, 0)
        for position, operator in enumerate(operators):
            self.last_use.update(dict.fromkeys(operator.inputs + operator.outputs, position))
        self.last_use.update(dict.fromkeys(original.retained, len(operators)))

        self.rules = [
            row_rules(each, tensors) if original.may_copy(each) else [] for each in operators
        ]
        self.faulty = [original.is_faulty(operator, tensors) for operator in operators]
        self.work = [multiply_adds(operator, tensors) for operator in operators]
        self._tensor_tail = tensor_tail(self.target)
        self.own = [self._overhead([operator], tensors) for operator in operators]
        self.in_place: list[set[int]] = []  # for each operator, the inputs that it may overwrite
        self.held = self._held()
        unused = len(main.tensors) - len(used_tensors(model, operators))
        use = arena_use(model, self.target, 0, original.options.scratch_sizes)
        self.tail, self.set_up = (
            each - unused * self._tensor_tail for each in (use.tail, use.set_up)
        )
        ids = {tensors[index].id: index for index in self.size}
        self.live = [self._live(position, ids) for position in range(len(operators))]

        arena = max(self.live, default=0) + self.tail
        instructions = sum(each.instructions for each in self.own)
        self._instructions_per_byte = instructions / arena
        self._samples = ModelDraft(model)
        self.price, self.cut, self.join = cache(self._price), cache(self._cut), cache(self._join)
        for position, rules in enumerate(self.rules):
            other = _with_spare_rows(operators[position], tensors, rules)
            if (
                other
                and not self._is_sound(position, rules[-1])
                and self._is_sound(position, other)
            ):
                rules[1:] = [other]

    def row_bytes(self, tensor: int) -> int:
        record = self.model.tensors[tensor]
        return (exact_bytes(record) or 0) // record.shape[row_axis(record)]

    def _is_sound(self, position: int, rule: Rows) -> bool:
        """Whether the kernel is right for the tallest band, which is where its faults show."""
        (first, start, above), (last, stop, below) = rule.edges[0][0], rule.edges[1][-1]
        return self.price(position, rule, last - first, stop - start, above, below).sound

    def _price(
        self, position: int, rule: Rows, taken: int, made: int, above: int, below: int
    ) -> Price:
        """Return the price of the copy that turns `taken` rows into `made` rows."""
        draft, operator = self._samples, self.operators[position]
        tensors, draft.operators = draft.tensors, []
        bands = [self._band(operator.inputs[port], taken, rule.across) for port in rule.ports]
        output = self._band(operator.outputs[0], made)
        draft.add_copy(operator, rule, bands, Zeros(above, below), output)
        *pads, copy = draft.operators
        return Price(
            self._overhead(draft.operators, tensors, constants=len(pads)),
            multiply_adds(copy, tensors),
            (exact_bytes(tensors[copy.inputs[0]]) or 0) if pads else 0,
            self._scratch(copy, tensors),
            overlap_lead(copy, tensors, self.target) if self.overlap else None,
            taken >= rule.least_rows and not self.original.is_faulty(copy, tensors),
        )

    def _cut(self, tensor: int, rows: int, axis: int | None, lean: int) -> tuple[Overhead, bool]:
        """Return what it takes to cut this many rows out of a tensor, and whether a SLICE does it.

        One does where, by the `lean` of the run, the tail that it saves is worth its time.
        """
        draft = self._samples
        axis = row_axis(draft.tensors[tensor]) if axis is None else axis
        draft.cut(tensor, axis, range(rows), lean=bool(lean))
        overhead = self._overhead(draft.operators[-1:], draft.tensors, constants=1)
        if not lean:
            return overhead, False
        fast, _ = self.cut(tensor, rows, axis, 0)
        worth = (fast.tail - overhead.tail) * lean * self._instructions_per_byte
        return (
            (overhead, True) if overhead.instructions - fast.instructions < worth else (fast, False)
        )

    def _join(self, tensor: int, heights: tuple[int, ...]) -> Overhead:
        """Return what it takes to join bands of a tensor that have these heights."""
        draft = self._samples
        bands = [self._band(tensor, rows) for rows in heights]
        draft.concatenate(bands, row_axis(draft.tensors[tensor]), ())
        return self._overhead(draft.operators[-1:], draft.tensors)

    def _band(self, tensor: int, rows: int, axis: int | None = None) -> int:
        record = self.model.tensors[tensor]
        axis = row_axis(record) if axis is None else axis
        return self._samples.like(tensor, resized(record.shape, axis, rows))

    def _overhead(
        self,
        operators: Sequence[OperatorRecord],
        tensors: Sequence[TensorRecord],
        constants: int = 0,
    ) -> Overhead:
        """About every second one of the `constants` is new; the others serve an earlier band."""
        records = math.ceil((len(operators) + constants / 2) * self._tensor_tail)
        return Overhead(
            records + sum(operator_tail(each, tensors, self.target) for each in operators),
            sum(self.target.instructions(each, tensors) for each in operators),
            len(operators),
        )

    def _scratch(self, operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> int:
        if operator.id in self.original.options.scratch:
            step = self.original.graph.steps[operator.id]
            return sum(self.original.graph.tensors[id].bytes or 0 for id in step.scratch)
        needs = self.target.needs(operator, tensors, self.model.place)
        return sum(map(rounded, needs.scratch)) if needs else 0

    def _held(self) -> list[int]:
        changes = [0] * (len(self.operators) + 2)
        births = dict.fromkeys(self.model.subgraphs[0].inputs, 0)
        for position, operator in enumerate(self.operators, 1):
            births.update(dict.fromkeys(operator.outputs, position))
        for tensor, birth in births.items():
            changes[birth] += self.size.get(tensor, 0)
            changes[self.last_use[tensor] + 1] -= self.size.get(tensor, 0)
        return list(accumulate(changes[:-1]))

    def _live(self, position: int, ids: dict[str, int]) -> int:
        """The bytes that an operator needs while it runs whole, with the best of its aliases."""
        operator, tensors = self.operators[position], self.model.tensors
        made = sum(self.size.get(tensor, 0) for tensor in operator.outputs)
        aliases = operator_aliases(operator, tensors, ids, self.target)
        self.in_place.append({ids[alias.input] for alias in aliases.in_place + aliases.views})
        dying = {each for each in operator.inputs if self.last_use[each] == position}
        saved = sum(self.size[ids[part.input]] for part in aliases.parts)
        if aliases.views or dying & self.in_place[-1]:
            saved = made
        elif self.overlap and (lead := overlap_lead(operator, tensors, self.target)) is not None:
            source = operator.inputs[0]
            saved = min(made - lead, self.size.get(source, 0)) if source in dying else 0
        return self.held[position] + made - saved + self._scratch(operator, tensors)


def _with_spare_rows(
    operator: OperatorRecord, tensors: Sequence[TensorRecord], rules: Sequence[Rows]
) -> Rows | None:
    """Return a rule that gives a strided convolution input up to just before its next window.

    No window reads those rows and columns. But ESP-NN takes them to be there, and pads an input
    that lacks them into scratch that can be too small.
    """
    both = windows(operator, tensors)
    if not (rules and both and zeros_add_nothing(operator, tensors)):
        return None
    (down, along), exact = both, rules[-1]
    if row_axis(tensors[operator.inputs[0]]) != 1 or (down.same and exact.side_padding is None):
        return None
    stop = exact.lasts[:, 0] + exact.lasts[:, 2] + down.stride - 1
    lasts = np.stack(
        [np.minimum(stop, down.size), exact.lasts[:, 1], (stop - down.size).clip(0)], 1
    )
    before = along.padding[0]
    after = along.outputs * along.stride + along.extent - 1 - before - along.size
    return replace(exact, lasts=lasts, side_padding=(before, after))
