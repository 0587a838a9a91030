"""Numbers that are equal for two steps when they do the same and are wired the same.

How a step is wired depends on where a run starts: a link from before the start crosses the border
and does not count. So a step has one code for each distance that a run may reach back.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence

from memplan.graph.editing.attributes import attributes_key
from memplan.graph.items import Step, Tensor
from memplan.graph.sizes import known_dtype

Link = tuple[int, int, int]
"""The distance between two successive uses of a tensor, and its slots in the two steps."""


def _kind(tensor: Tensor) -> Hashable:
    dtype = tensor.dtype and (known_dtype(tensor.dtype) or tensor.dtype)
    return tensor.bytes, tensor.shape, dtype, tensor.strides


def _operation(step: Step, tensors: Mapping[str, Tensor]) -> Hashable:
    own = [tensors[each] for each in (*step.outputs, *step.scratch)]
    aliases: Hashable = None
    if step.views or step.in_place or step.parts:
        slots = {each: slot for slot, each in enumerate((*step.inputs, *step.outputs))}
        aliases = tuple(
            frozenset((slots[alias.output], slots[alias.input], alias.offset) for alias in kind)
            for kind in (step.views, step.in_place, step.parts)
        )
    return (
        step.op,
        attributes_key(step),
        tuple([_kind(tensors[each]) for each in step.inputs]),
        tuple([(_kind(each), each.alignment, each.banks) for each in own]),
        len(step.outputs),
        step.updates and frozenset(map(step.inputs.index, step.updates)),
        aliases,
    )


class StepCodes:
    def __init__(self, steps: Sequence[Step], tensors: Mapping[str, Tensor]) -> None:
        self._distances: list[tuple[int, ...]] = []
        self._codes: list[tuple[int, ...]] = []
        numbers: dict[Hashable, int] = {}
        forward: dict[int, list[Link]] = {}
        last_use: dict[str, tuple[int, int]] = {}
        for index, step in enumerate(steps):
            links = []
            for slot, tensor_id in enumerate((*step.inputs, *step.outputs)):
                if tensor_id in last_use:
                    earlier, earlier_slot = last_use[tensor_id]
                    links.append((index - earlier, earlier_slot, slot))
                    forward.setdefault(earlier, []).append(links[-1])
                if not tensors[tensor_id].constant:  # whether two weights are tied is no wiring
                    last_use[tensor_id] = index, slot
            links.sort()
            codes = [numbers.setdefault(_operation(step, tensors), len(numbers))]
            for link in links:
                codes.append(numbers.setdefault((codes[-1], link), len(numbers)))
            self._distances.append(tuple([link[0] for link in links]))
            self._codes.append(tuple(codes))
        self._forward = [tuple(forward.get(index, ())) for index in range(len(steps))]

    def __len__(self) -> int:
        return len(self._codes)

    def code(self, index: int, reach: int) -> int:
        """The code of a step in a run that starts `reach` steps before it."""
        return self._codes[index][bisect_right(self._distances[index], reach)]

    def links_from(self, index: int, reach: int) -> list[Link]:
        return [link for link in self._forward[index] if link[0] <= reach]

    def cut_widths(self) -> list[int]:
        """For each step, how many tensors are used both before it and from it on."""
        widths = [0]
        for backward, forward in zip(self._distances, self._forward, strict=True):
            widths.append(widths[-1] + len(forward) - len(backward))
        return widths
