"""The data flow of a graph, with numbers for names. Lifetimes, aliases and orders start here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, pairwise, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memplan.core.collector import collector_paused
from memplan.core.errors import MemplanError
from memplan.core.problem import ALL_BANKS, NONE, Ints, Problem, Traffic, make_problem, traffic_of
from memplan.core.rules import Rule, rules_among
from memplan.graph import Graph
from memplan.graph.alias_kinds import ALIAS_KINDS, OVERLAP, PART, VIEW, AliasKind
from memplan.graph.columns import column
from memplan.graph.editing.graph import graph_rules
from memplan.graph.items import Step
from memplan.graph.numbering import References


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
        in_order = graph if self.step_ids == list(graph.steps) else graph.copy(order=order)
        self._numbering = numbering = in_order.numbering
        planned = np.ones(len(graph.tensors), dtype=bool) if constants else _variable(in_order)
        self._planned = None if planned.all() else planned.tolist()
        self.ids: list[str] = self._column("id")
        self.size: list[int] = self._column("bytes")
        self.is_kept = (numbering.retain | numbering.constant)[planned]
        renumbered = np.cumsum(planned) - 1

        def among_planned(*lists: References) -> References:
            step, tensor = map(np.concatenate, zip(*lists, strict=True))
            rows = np.flatnonzero(planned[tensor])
            rows = rows[np.argsort(step[rows], kind="stable")]
            return References(step[rows], renumbered[tensor[rows]])

        def links(kind: AliasKind) -> Iterable[Link]:
            step, output, source, distance = numbering.aliases[kind]
            columns = [step, renumbered[output], renumbered[source], kind.direction * distance]
            rows = np.array(columns)[:, planned[output] & planned[source]].tolist()
            return dict.fromkeys(map(Link, repeat(kind), *rows, repeat(kind is OVERLAP)))

        self.read = among_planned(numbering.inputs)
        self.made = among_planned(numbering.outputs, numbering.scratch)
        self.views = list(links(VIEW))
        self.optional = [link for kind in ALIAS_KINDS if kind is not VIEW for link in links(kind)]
        self.root = list(range(len(self.ids)))  # the tensor that each is a view of, in the end
        self.within_root = [0] * len(self.ids)
        self.views_of: dict[int, list[int]] = {}  # by root
        for view in self.views:
            self.root[view.output] = self.root[view.input]
            self.within_root[view.output] = self.within_root[view.input] + view.shift
            self.views_of.setdefault(self.root[view.input], []).append(view.output)
        self._check_parts()

    def _column(self, field: str) -> list[Any]:
        values = self.graph.tensor_column(field)
        return list(values if self._planned is None else compress(values, self._planned))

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

    def step_needs(self) -> int:
        """Bytes that some step needs in any order. An output that may share bytes is left out."""
        size = self.timeless.size.copy()
        for link in (*self.views, *self.optional):
            size[link.output] = 0
        width = max(1, len(size))
        uses = np.sort(np.concatenate([step * width + t for step, t in (self.read, self.made)]))
        uses = uses[np.diff(uses, prepend=NONE) > 0]  # a step may read one tensor twice
        needs = np.zeros(len(self.step_ids), dtype=np.int64)
        np.add.at(needs, uses // width, size[uses % width])
        return int(max(needs.max(initial=0), self.timeless.size.max(initial=0)))

    @cached_property
    def optional_ends(self) -> tuple[Ints, Ints]:
        """The output and the input of each optional link, by which to sift many at once."""
        outputs, inputs = (column(self.optional, end) for end in ("output", "input"))
        return np.array(outputs, dtype=np.int64), np.array(inputs, dtype=np.int64)

    @cached_property
    def number(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.ids)}

    @cached_property
    def strides(self) -> list[tuple[int, ...] | None]:
        return self._column("strides")

    @cached_property
    def terms(self) -> list[tuple[int, int, int]]:
        """For each tensor: its alignment, its usable banks as a mask, and its pin or `NONE`."""
        own = self.timeless
        columns = (own.alignment, own.usable, own.fixed_offset)
        if all((each == each[:1]).all() for each in columns):
            return list(zip(*(each[:1].tolist() for each in columns), strict=True)) * len(own)
        return list(zip(*(each.tolist() for each in columns), strict=True))

    @cached_property
    def kept(self) -> list[bool]:
        """Whether each tensor lasts to the end."""
        return list(self.is_kept.tolist())

    @cached_property
    def reads(self) -> list[tuple[int, ...]]:
        """For each step, the tensors that it reads."""
        return self.read.lists(len(self.step_ids))

    @cached_property
    def makes(self) -> list[tuple[int, ...]]:
        """For each step, its outputs and its scratch."""
        return self.made.lists(len(self.step_ids))

    @cached_property
    def maker(self) -> list[int]:
        """For each tensor, the step that makes it, or `NONE`."""
        maker = np.full(len(self.ids), NONE)
        maker[self.made.item] = self.made.step
        return list(maker.tolist())

    @cached_property
    def earlier(self) -> list[tuple[int, ...]]:
        """For each step, those that it waits for, through a tensor or `after`."""
        step, earlier = self._numbering.waits()
        return References(step, earlier[np.lexsort((earlier, step))]).lists(len(self.step_ids))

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

        def field(name: str, convert: Callable[[Any], int]) -> ArrayLike:
            values = self._column(name)
            known = {value: convert(value) for value in set(values)}
            return [*known.values()] if len(known) == 1 else [known[value] for value in values]

        def mask(names: Iterable[str] | None) -> int:
            return int(ALL_BANKS) if names is None else sum(1 << bank[each] for each in set(names))

        problem = make_problem(
            self.ids,
            0,
            0,
            self.size,
            alignment=field("alignment", int),
            allowed=field("banks", mask),
            fixed_bank=field("fixed_bank", lambda name: bank.get(name, NONE)),
            fixed_offset=field("fixed_offset", lambda pin: NONE if pin is None else pin),
            banks=self.graph.banks,
            traffic=self._bytes_moved(),
        )
        if rules := self._rules():
            problem = replace(problem, rules=rules)
        if self._hints is None:
            return problem
        pins = [self._hints.tensors[name].fixed_offset for name in self.ids]
        offset = np.array([NONE if pin is None else pin for pin in pins], dtype=np.int64)
        hint_bank = np.where(offset == NONE, NONE, problem.first_bank)
        return replace(problem, hint_bank=hint_bank, hint_offset=offset)

    def _rules(self) -> tuple[Rule, ...]:
        """A constant that is not planned lies outside every bank, and so apart from all else."""
        rules, planned = graph_rules(self.graph), self._planned
        if planned is None or not rules:
            return rules
        for rule in rules:
            if rule.kind.startswith("same") and len({planned[w.buffer] for w in rule.windows}) > 1:
                raise MemplanError(
                    "Rule",
                    f"the rule that {rule} is about a constant, and constants are planned only "
                    "with --weights",
                )
        return rules_among(rules, np.flatnonzero(planned))

    @cached_property
    def rules_about(self) -> dict[int, list[Rule]]:
        """For each tensor that has any, its rules with other tensors."""
        about: dict[int, list[Rule]] = {}
        for rule in self.timeless.rules:
            for window in rule.windows if rule.other else ():
                about.setdefault(window.buffer, []).append(rule)
        return about

    def asks_for(self, link: Link) -> bool:
        """Whether a rule gives the link's two tensors the same offset."""
        return any(
            rule.kind == "same_offset" and link.input in (each.buffer for each in rule.windows)
            for rule in self.rules_about.get(link.output, ())
        )

    def _bytes_moved(self) -> Traffic | None:
        stated = self._column("accesses")
        if not self._traffic and stated.count(None) == len(stated):
            return None
        uses = Counter(chain(*self.reads, *self.makes))
        return traffic_of(self.size, [uses[at] if n is None else n for at, n in enumerate(stated)])


def _variable(graph: Graph) -> NDArray[np.bool_]:
    """Whether each tensor of an ordered graph is neither a constant nor a view of one."""
    constant, views = graph.numbering.constant.copy(), graph.numbering.aliases[VIEW]
    if constant.any():
        pins = graph.tensor_column("fixed_offset")
        for view, viewed in zip(views.output.tolist(), views.input.tolist(), strict=True):
            constant[view] = constant[viewed]
            if constant[view] and pins[view] is not None:
                raise MemplanError(
                    "FixedOffset",
                    f"tensor {list(graph.tensors)[view]!r} is pinned, but it is a view of a "
                    "constant, and constants are planned only with --weights",
                )
    return ~constant


def constant_names(graph: Graph, steps: Iterable[Step]) -> set[str]:
    """The ids of the constants and of all views of them. `steps` must be in a legal order."""
    names = {tensor.id for tensor in graph.tensors.values() if tensor.constant}
    if names:
        for step in steps:
            for view in step.views:
                if view.input in names:
                    names.add(view.output)
    return names
