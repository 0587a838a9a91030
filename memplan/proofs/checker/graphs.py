"""The checker's own reading of a graph's lifetimes and aliases.

Two live tensors can share a byte in two ways only. Both hold what one tensor wrote, through views
and parts. Or one is an output of the step, written over an input that it reads for the last time.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from memplan.graph.items import GraphData
from memplan.proofs.certificate import StepName
from memplan.proofs.checker.inputs import AliasChoice, Buffer, ByteOrigin, ByteRange, Input, Unused

START = -1
"""The moment before the first step, when sources and constants are written."""


class GraphInput(Input):
    """A sized graph whose steps are listed in a legal order.

    With `any_order`, a tensor counts as live at a step only if it is so in every legal order.
    With `optional_views`, a plan may copy where the graph has a view.
    """

    def __init__(
        self, graph: GraphData, *, constants: bool, any_order: bool, optional_views: bool = False
    ) -> None:
        self.tensors, self.steps = graph.tensors, list(graph.steps.values())
        self.any_order = any_order
        self._index: dict[StepName, int] = {None: START}
        self.maker: dict[str, int] = defaultdict(lambda: START)
        self.readers: dict[str, list[int]] = defaultdict(list)
        self._accesses: Counter[str] = Counter()
        self._roots: dict[str, tuple[str, int]] = {}
        self._views: dict[str, list[str]] = defaultdict(list)
        for index, step in enumerate(self.steps):
            self._index[step.id] = index
            self.maker.update(dict.fromkeys(step.outputs + step.scratch, index))
            self._accesses.update({*step.inputs, *step.outputs, *step.scratch})
            for name in step.inputs:
                self.readers[name].append(index)
            for view in step.views:
                root, offset = self.root(view.input)
                self._roots[view.output] = root, offset + view.offset
                self._views[root].append(view.output)
        planned = [
            name
            for name in self.tensors
            if not self.tensors[self.root(name)[0]].constant
            or (constants and not (optional_views and name in self._roots))
        ]
        super().__init__(planned, graph.banks)
        if optional_views:
            self._roots, self._views = {}, {}
        self._reached: dict[tuple[int, bool], set[int]] = {}
        self._next: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for index, step in enumerate(self.steps if any_order else ()):
            for other in (*(self.maker[t] for t in step.inputs), *map(self._index.get, step.after)):
                if other is not None and other != START:
                    self._next[other, True].append(index)
                    self._next[index, False].append(other)
        for index, step in enumerate(self.steps):
            for link in (
                *(AliasChoice("views", a.output, a.input, a.offset) for a in step.views),
                *(AliasChoice("parts", a.output, a.input, a.offset) for a in step.parts),
                *(AliasChoice("in_place", a.output, a.input, 0) for a in step.in_place),
                *(AliasChoice("overlaps", a.output, a.input, a.lead) for a in step.overlaps),
            ):
                if self._is_possible(link, index):
                    self.links.setdefault(link.output, []).append(link)

    def _read(self, name: str) -> Buffer:
        tensor = self.tensors[name]
        banks = frozenset(
            index
            for index, bank in enumerate(self.banks)
            if tensor.fixed_bank in (None, bank.id) and bank.id in (tensor.banks or [bank.id])
        )
        accesses = self._accesses[name] if tensor.accesses is None else tensor.accesses
        size = self._size(name)
        return Buffer(size, tensor.alignment, banks, tensor.fixed_offset, size * accesses)

    def root(self, name: str) -> tuple[str, int]:
        return self._roots.get(name, (name, 0))

    def views(self, root: str) -> Iterable[str]:
        return self._views.get(root, ())

    def steps_of(self, name: str) -> Iterable[StepName]:
        indexes = [self.maker[name], *(self.readers[name] if self.any_order else ())]
        return [None if index == START else self.steps[index].id for index in indexes]

    def is_live(self, window: ByteRange, step: StepName) -> bool:
        name, index = window.buffer, self._index.get(step)
        made = self.maker[name]
        if index is None or index == START:
            return index == made
        if made != START and not self._surely(index, made, later=False):
            return False
        unread_source = made == START and index == 0 and not self.any_order
        return made == index or unread_source or self._is_needed(name, index, but=None)

    def origins(self, window: ByteRange, unused: Unused) -> Iterable[ByteOrigin]:
        found, waiting = set(), [ByteOrigin(*window, 0)]
        while waiting:
            name, start, end, shift = waiting.pop()
            root, offset = self.root(name)
            origin = ByteOrigin(root, start + offset, end + offset, shift + offset)
            if start >= end or origin in found:
                continue
            found.add(origin)
            self.spend(1 + len(self.links.get(root, ())))
            for part in self.links.get(root, ()):
                if not part.overwrites and part not in unused:
                    low, high, moved = (number - part.shift for number in origin[1:])
                    high = min(high, self._size(part.input))
                    waiting.append(ByteOrigin(part.input, max(low, 0), high, moved))
        return found

    def overwrites(
        self, output: str, name: str, step: StepName, unused: Unused
    ) -> list[AliasChoice]:
        index = self._index[step]
        if self.maker[output] != index or not self._may_end(name, index):
            return []
        return [
            link
            for link in self.links.get(output, ())
            if link.overwrites and link not in unused
            if self.may_coincide(link.input, name, unused)
        ]

    def may_coincide(self, one: str, other: str, unused: Unused) -> bool:
        starts = [
            {(each.writer, each.shift) for each in self.origins(ByteRange(name, 0, 1), unused)}
            for name in (one, other)
        ]
        looks = [(self._size(name), self.tensors[name].strides) for name in (one, other)]
        return looks[0] == looks[1] and not starts[0].isdisjoint(starts[1])

    def _may_overwrite(self, windows: Sequence[ByteRange], step: StepName, unused: Unused) -> bool:
        index = self._index[step]
        outputs = [w for w in windows if w.buffer in self.links and self.maker[w.buffer] == index]
        self.spend(len(outputs) * len(windows))
        return any(
            written.end > read.start + link.distance
            and (link.kind == "overlaps" or written.start < read.end)
            for written in outputs
            for read in windows
            for link in self.overwrites(written.buffer, read.buffer, step, unused)
        )

    def _size(self, name: str) -> int:
        return self.tensors[name].bytes or 0

    def _is_possible(self, link: AliasChoice, index: int) -> bool:
        kind, output, source, _ = link
        if output in self._roots or not {output, source} <= self.rows.keys():
            return False  # a view that every plan has is no choice, and writes nothing
        too_large = kind == "in_place" and self._size(output) > self._size(source)
        return not link.overwrites or (self._may_end(source, index) and not too_large)

    def _may_end(self, name: str, index: int) -> bool:
        """Whether this step can be the last that needs the tensor, which it reads."""
        return not self._is_needed(name, index, but=index) and index in self.readers[name]

    def _is_needed(self, name: str, index: int, but: int | None) -> bool:
        """Whether it is retained, or read by this step or a later one, leaving out `but`."""
        tensor = self.tensors[name]
        readers = self.readers[name] if self.any_order else self.readers[name][-1:]
        self.spend(len(readers))
        later = (reader != but and self._surely(index, reader, later=True) for reader in readers)
        return tensor.retain or tensor.constant or any(later)

    def _surely(self, index: int, other: int, *, later: bool) -> bool:
        """Whether `other` is this step, or runs later (or earlier) in every order that counts."""
        if not self.any_order:
            return other >= index if later else other <= index
        if (index, later) not in self._reached:
            reached, waiting = set(), [index]
            while waiting:
                if (step := waiting.pop()) not in reached:
                    reached.add(step)
                    waiting += self._next[step, later]
            self.spend(len(reached))
            self._reached[index, later] = reached
        return other in self._reached[index, later]
