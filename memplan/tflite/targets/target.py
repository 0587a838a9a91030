"""What firmware runs a model with: one build of the runtime, or any of a chip's builds."""

from __future__ import annotations

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest

from memplan.core.errors import MemplanError
from memplan.core.units import quote
from memplan.tflite.file.records import ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.targets.instructions import Core, estimate
from memplan.tflite.targets.kernels.custom import CUSTOM_RULES
from memplan.tflite.targets.kernels.reference import REFERENCE_RULES
from memplan.tflite.targets.kernels.rule import Effect, Fault, Needs, Node, Rule

# How `flexbuffers` meets damaged options, and a rule an operator with too few parts.
MALFORMED = (LookupError, ArithmeticError, TypeError, ValueError, AssertionError, struct.error)
_ASSERTION = (
    "has more than two dimensions and a single scale, so that a mistaken assertion stops it; build"
    " the runtime with NDEBUG and KERNELS_OPTIMIZED_FOR_SIZE, which is the build `size`"
)


class Target(ABC):
    """What `--target` names: a `Build`, or a `Chip`, whose figures hold for all of its builds."""

    name: str
    libraries: str  # the versions that the figures hold for
    pointer: int  # bytes
    python: bool
    core: Core  # whose instructions are counted

    @property
    @abstractmethod
    def builds(self) -> tuple[Build, ...]: ...

    @abstractmethod
    def needs(
        self, operator: OperatorRecord, tensors: Sequence[TensorRecord], place: str = "the model"
    ) -> Needs | None:
        """What the operator's kernel takes from the arena, or `None` if there is no rule for it."""

    @cached_property
    def distinct_builds(self) -> tuple[Build, ...]:
        """One of each set of builds whose figures and faults are the same."""
        return tuple({build.behaviour: build for build in self.builds}.values())

    def instructions(self, operator: OperatorRecord, tensors: Sequence[TensorRecord]) -> float:
        """An estimate of the instructions that one run of the operator executes."""
        node = Node(operator, tensors, self.pointer)
        try:
            return estimate(node, self.core)
        except MALFORMED:
            return 0.0

    def model_instructions(self, model: ModelFile) -> float:
        """The estimate for a run of the model in which each operator runs once."""
        return sum(self.instructions(operator, model.tensors) for operator in model.operators)


@dataclass(frozen=True, eq=False)
class Build(Target):
    """The runtime and its kernels, at certain versions and with certain compiler flags."""

    name: str
    libraries: str
    rules: Mapping[str, Rule] = field(default_factory=dict)  # these replace reference kernels
    core: Core = Core.PLAIN
    pointer: int = 4
    enum: int = 1  # the bytes of a small enumeration: 1 on bare-metal Arm, and 4 elsewhere
    # The Python interpreter has larger structures, since it records its allocations and can expand
    # compressed weights.
    python: bool = False
    static_memory: bool = True  # without TF_LITE_STATIC_MEMORY, some records have more fields
    # Before March 2023, the runtime read each subgraph's offsets from the start of the plan.
    misreads_subgraph_plans: bool = False
    option_sizes: Mapping[str, int] = field(default_factory=dict)  # where they are not today's

    @property
    def builds(self) -> tuple[Build, ...]:
        return (self,)

    @property
    def behaviour(self) -> tuple[int, str]:
        """A key that builds share if all their arenas and faults are the same."""
        return id(self.rules), self.libraries

    def needs(
        self, operator: OperatorRecord, tensors: Sequence[TensorRecord], place: str = "the model"
    ) -> Needs | None:
        rule = self.rules.get(operator.name) or REFERENCE_RULES.get(operator.name)
        if rule is None or operator.custom != (operator.name in CUSTOM_RULES):
            return None
        known: tuple[object, Needs] | None = operator.known.get((rule, self.pointer))
        if known is not None and known[0] is tensors:
            return known[1]
        try:
            needs = rule(Node(operator, tensors, self.pointer))
        except MALFORMED:
            raise MemplanError(
                "Model",
                f"{place}: operator {quote(operator.id)} lacks an input, a dimension or an option"
                " that it needs",
            ) from None
        if isinstance(tensors, tuple):  # A list may change.
            operator.known[rule, self.pointer] = tensors, needs
        return needs

    def faults_of_order(
        self, operators: Sequence[OperatorRecord], tensors: Sequence[TensorRecord]
    ) -> Iterator[tuple[OperatorRecord, Fault]]:
        """The faults that depend on which operators the runtime has set up before."""
        if all(operator.name != "FULLY_CONNECTED" for operator in operators):
            return
        requests = 0
        for operator in operators:
            with suppress(MemplanError):
                needs = self.needs(operator, tensors) or Needs()
                if requests < needs.earlier_requests:
                    yield operator, Fault(_ASSERTION, Effect.WRONG)
                requests += len(needs.scratch)


class Chip(Target):
    """Several builds, of which firmware may have any. The first is the runtime's default."""

    def __init__(self, name: str, *builds: Build) -> None:
        self.name, self._builds = name, builds
        self.libraries = "; ".join(dict.fromkeys(build.libraries for build in builds))
        self.pointer, self.python, self.core = builds[0].pointer, builds[0].python, builds[0].core

    @property
    def builds(self) -> tuple[Build, ...]:
        return self._builds

    def needs(
        self, operator: OperatorRecord, tensors: Sequence[TensorRecord], place: str = "the model"
    ) -> Needs | None:
        """The greatest scratch, the faults of any build, and only the sharing that all allow."""
        found = [build.needs(operator, tensors, place) for build in self.distinct_builds]
        if not (every := [needs for needs in found if needs]):
            return None
        return max(every, key=lambda needs: sum(needs.state) + sum(needs.lasting))._replace(
            scratch=_covering([needs.scratch for needs in every]),
            reference=all(needs.reference for needs in every),
            shares_bytes=all(needs.shares_bytes for needs in every),
            faults=tuple(dict.fromkeys(fault for needs in every for fault in needs.faults)),
        )


def _covering(lists: Sequence[Sequence[int]]) -> Sequence[int]:
    """The least requests that have room for those of any one list."""
    largest_first = [sorted(sizes, reverse=True) for sizes in lists]
    cover = list(map(max, zip_longest(*largest_first, fillvalue=0)))
    return lists[largest_first.index(cover)] if cover in largest_first else cover
