"""A model's main subgraph as stripes see it: what is live where, and what each copy costs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from memplan.tflite.arena.aliases import operator_aliases
from memplan.tflite.arena.allocator import operator_tail, tensor_tail
from memplan.tflite.arena.overlap import overlap_lead
from memplan.tflite.arena.sizes import exact_bytes, head_sizes, rounded
from memplan.tflite.arena.use import arena_use
from memplan.tflite.file.records import ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.rows import Rows, row_axis, row_rules
from memplan.tflite.shrink.rewrites.copies import Zeros, add_copy
from memplan.tflite.shrink.rewrites.draft import Draft, resized
from memplan.tflite.shrink.rewrites.simplify import runs_correctly, used_tensors
from memplan.tflite.targets.target import Target
from memplan.tflite.windows import multiply_adds


class Price(NamedTuple):
    """What one band of one operator takes, with any operators that pad it."""

    tail: int
    work: int  # multiply-adds
    operators: int
    padded: int  # the bytes of its input with the zeros around it, or 0 if it needs none
    scratch: int
    lead: int | None  # if its output may overlap its input
    sound: bool  # whether the target's kernel for these shapes computes the right values


class Network:
    """Operators are known by their position, and `held[n]` is what is live before number n."""

    def __init__(
        self, model: ModelFile, target: Target, *, overlap: bool, keep_inputs: bool
    ) -> None:
        main = model.subgraphs[0]
        self.model, self.target, self.overlap = model, target, overlap
        self.operators = operators = main.operators
        self.size = {index: size or 0 for index, size in head_sizes(model, {}).items()}
        self.last_use = dict.fromkeys(main.inputs, 0)
        for position, operator in enumerate(operators):
            self.last_use.update(dict.fromkeys(operator.inputs + operator.outputs, position))
        kept = (*main.outputs, *(main.inputs if keep_inputs else ()))
        self.last_use.update(dict.fromkeys(kept, len(operators)))

        self.rules = [
            row_rules(operator, model.tensors)
            if runs_correctly(operator, model.tensors, target)
            else []
            for operator in operators
        ]
        self.work = [multiply_adds(operator, model.tensors) for operator in operators]
        self.tensor_tail = tensor_tail(target)
        self.in_place: list[set[int]] = []  # for each operator, the inputs that it may overwrite
        self.held = self._held()
        unused = len(main.tensors) - len(used_tensors(model, operators))
        use = arena_use(model, target)
        self.tail, self.set_up = (
            each - unused * self.tensor_tail for each in (use.tail, use.set_up)
        )
        ids = {model.tensors[index].id: index for index in self.size}
        self.live = [self._live(position, ids) for position in range(len(operators))]

        self._samples = Draft(model)
        self._prices: dict[tuple[Rows, int, int, int, int], Price] = {}
        self.slice_tail, self.join_tail = self._glue_tails()

    def row_bytes(self, tensor: int) -> int:
        record = self.model.tensors[tensor]
        return (exact_bytes(record) or 0) // record.shape[row_axis(record)]

    def own_tail(self, position: int) -> int:
        """Return the tail that an operator and its output take as they are."""
        return self._tail([self.operators[position]], self.model.tensors)

    def price(
        self, position: int, rule: Rows, taken: int, made: int, above: int, below: int
    ) -> Price:
        """Return the price of the copy that turns `taken` rows into `made` rows."""
        key = (rule, taken, made, above, below)
        if key not in self._prices:
            self._prices[key] = self._sampled(position, rule, taken, made, Zeros(above, below))
        return self._prices[key]

    def _sampled(self, position: int, rule: Rows, taken: int, made: int, zeros: Zeros) -> Price:
        draft, operator = self._samples, self.operators[position]
        tensors = draft.tensors

        def band(tensor: int, rows: int, axis: int | None = None) -> int:
            axis = row_axis(tensors[tensor]) if axis is None else axis
            return draft.like(tensor, resized(tensors[tensor].shape, axis, rows))

        draft.operators = []
        bands = [band(operator.inputs[port], taken, rule.across) for port in rule.ports]
        add_copy(draft, operator, rule, bands, zeros, band(operator.outputs[0], made))
        *pads, copy = draft.operators
        # Constants of zeros are shared among the bands, or among most of them.
        tail = self._tail(draft.operators, tensors) + len(pads) * self.tensor_tail // 2
        padded = (exact_bytes(tensors[copy.inputs[0]]) or 0) if pads else 0
        lead = overlap_lead(copy, tensors, self.target) if self.overlap else None
        work, scratch = multiply_adds(copy, tensors), self._scratch(copy, tensors)
        sound = taken >= rule.least_rows and runs_correctly(copy, tensors, self.target)
        return Price(tail, work, len(draft.operators), padded, scratch, lead, sound)

    def _glue_tails(self) -> tuple[int, int]:
        """The tail of one SLICE, with its share of the constants, and of one CONCATENATION."""
        draft = self._samples
        draft.tensors.append(TensorRecord("", (2,), "float32", (b"", b""), 0, 0, False))
        half = draft.slice(len(draft.tensors) - 1, 0, 0, 1, view=False)
        draft.concatenate([half, half], 0, ())
        cut, join = (self._tail([operator], draft.tensors) for operator in draft.operators)
        return cut + self.tensor_tail // 3, join

    def _tail(self, operators: Sequence[OperatorRecord], tensors: Sequence[TensorRecord]) -> int:
        return sum(
            operator_tail(each, tensors, self.target) + self.tensor_tail for each in operators
        )

    def _scratch(self, operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> int:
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
