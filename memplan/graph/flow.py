"""The data flow of a graph, with numbers for names. Lifetimes, aliases and orders start here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from memplan.core.buffers import Traffic, traffic_of
from memplan.core.collector import collector_paused
from memplan.core.graph import OVERLAP, PART, VIEW, AliasKind, Step
from memplan.core.problem import ALL_BANKS, NONE, Problem, make_problem
from memplan.errors import MemplanError
from memplan.graph import Graph


class Link(NamedTuple):
    """One alias of a step. If it is taken, `output` starts `shift` bytes after `input`.

    If the link `slides`, the output may also start anywhere below that.
    """

    kind: AliasKind
    step: int
    output: int
    input: int
    shift: int
    slides: bool


class Flow:
    """The planned tensors and the steps of a sized, checked graph, numbered from 0.

    Steps are numbered along `order`, which must be legal. A planned constant is a kept source.
    """

    @collector_paused()
    def __init__(
        self,
        graph: Graph,
        order: Sequence[str],
        *,
        constants: bool,
        hints: Graph | None = None,
        traffic: bool = False,
    ) -> None:
        """The pins of `hints`, a graph with the same tensors, are where the solvers start.

        Accesses are counted only if `traffic` asks for it, or if some tensor states its own.
        """
        self.graph = graph
        self._hints, self._traffic = hints, traffic
        self.step_ids = list(order)
        steps = list(map(graph.steps.__getitem__, order))
        unplanned = set() if constants else constant_names(graph, steps)
        self.tensors = [each for each in graph.tensors.values() if each.id not in unplanned]
        self.ids = [tensor.id for tensor in self.tensors]
        self.size = [tensor.bytes or 0 for tensor in self.tensors]
        self.kept = [tensor.retain or tensor.constant for tensor in self.tensors]
        self.number = number = {name: index for index, name in enumerate(self.ids)}
        for name in sorted(unplanned):
            if not graph.tensors[name].constant and graph.tensors[name].fixed_offset is not None:
                raise MemplanError(
                    "FixedOffset",
                    f"tensor {name!r} is pinned, but it is a view of a constant, and constants "
                    "are planned only with --weights",
                )

        def numbers(names: Iterable[str]) -> tuple[int, ...]:
            return tuple([number[name] for name in names if name in number])

        self.reads = [numbers(dict.fromkeys(step.inputs)) for step in steps]
        self.makes = [numbers((*step.outputs, *step.scratch)) for step in steps]
        self.maker = [NONE] * len(self.ids)
        for index, made in enumerate(self.makes):
            for tensor in made:
                self.maker[tensor] = index

        links = dict.fromkeys(
            Link(
                kind,
                index,
                number[each.output],
                number[each.input],
                kind.direction * (each.offset + each.lead),
                slides=kind is OVERLAP,
            )
            for index, step in enumerate(steps)
            for kind, each in step.aliases
            if each.output in number and each.input in number
        )
        self.views = [link for link in links if link.kind is VIEW]
        self.optional = [link for link in links if link.kind is not VIEW]
        self.root = list(range(len(self.ids)))  # the tensor that each is a view of, in the end
        self.within_root = [0] * len(self.ids)
        self.views_of: dict[int, list[int]] = {}  # by root
        for view in self.views:
            self.root[view.output] = self.root[view.input]
            self.within_root[view.output] = self.within_root[view.input] + view.shift
            self.views_of.setdefault(self.root[view.input], []).append(view.output)
        self._check_parts()

    def _check_parts(self) -> None:
        solid = [link for link in self.optional if link.kind is PART and self.size[link.input]]
        for low, high in pairwise(sorted(solid, key=lambda part: (part.output, -part.shift))):
            if low.output == high.output and self.size[low.input] - low.shift > -high.shift:
                raise MemplanError(
                    "Alias",
                    f"step {self.step_ids[low.step]!r}: the parts {self.ids[low.input]!r} and "
                    f"{self.ids[high.input]!r} overlap at byte {-high.shift} "
                    f"of tensor {self.ids[low.output]!r}",
                )

    def is_view(self, tensor: int) -> bool:
        return self.root[tensor] != tensor

    @cached_property
    def earlier(self) -> list[tuple[int, ...]]:
        """For each step, those that it waits for, through a tensor or `after`."""
        steps = list(map(self.graph.steps.__getitem__, self.step_ids))
        number = {step.id: index for index, step in enumerate(steps)}
        maker = {name: index for index, step in enumerate(steps) for name in step.outputs}
        makers = ({maker[name] for name in step.inputs if name in maker} for step in steps)
        follows = (map(number.__getitem__, step.after) for step in steps)
        return [tuple(sorted(one.union(other))) for one, other in zip(makers, follows, strict=True)]

    @cached_property
    def later(self) -> list[list[int]]:
        """For each step, those that wait for it."""
        later: list[list[int]] = [[] for _ in self.step_ids]
        for step, earlier in enumerate(self.earlier):
            for other in earlier:
                later[other].append(step)
        return later

    @cached_property
    def timeless(self) -> Problem:
        """A buffer for each tensor, with all that it asks of its place but no lifetime."""
        bank = {each.id: index for index, each in enumerate(self.graph.banks)}
        masks = {
            names: int(ALL_BANKS) if names is None else sum(1 << bank[each] for each in set(names))
            for names in {tensor.banks for tensor in self.tensors}
        }
        tensors = self.tensors
        problem = make_problem(
            self.ids,
            0,
            0,
            self.size,
            alignment=[each.alignment for each in tensors],
            allowed=[masks[each.banks] for each in tensors],
            fixed_bank=[NONE if t.fixed_bank is None else bank[t.fixed_bank] for t in tensors],
            fixed_offset=[NONE if t.fixed_offset is None else t.fixed_offset for t in tensors],
            banks=self.graph.banks,
            traffic=self._bytes_moved(),
        )
        if self._hints is None:
            return problem
        pins = [self._hints.tensors[name].fixed_offset for name in self.ids]
        offset = np.array([NONE if pin is None else pin for pin in pins], dtype=np.int64)
        hint_bank = np.where(offset == NONE, NONE, problem.first_bank)
        return replace(problem, hint_bank=hint_bank, hint_offset=offset)

    def _bytes_moved(self) -> Traffic | None:
        stated = [tensor.accesses for tensor in self.tensors]
        if not self._traffic and stated.count(None) == len(stated):
            return None
        uses = Counter(chain(*self.reads, *self.makes))
        return traffic_of(self.size, [uses[at] if n is None else n for at, n in enumerate(stated)])


def constant_names(graph: Graph, steps: Iterable[Step]) -> set[str]:
    """The ids of the constants and of all views of them. `steps` must be in a legal order."""
    names = {tensor.id for tensor in graph.tensors.values() if tensor.constant}
    if names:
        for step in steps:
            for view in step.views:
                if view.input in names:
                    names.add(view.output)
    return names
