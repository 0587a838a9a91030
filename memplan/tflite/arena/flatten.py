"""All subgraphs as one graph, in which tensors conflict just as they do for the runtime.

A call unfolds into the calling operator's step, then for each subgraph a step that brings its
inputs to life, its operators, and a step that holds its outputs and the caller's tensors.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.core.problem import NONE, Ints
from memplan.core.units import quote
from memplan.graph import Graph
from memplan.graph.items import Alias, Step, Tensor
from memplan.tflite.arena.aliases import OperatorAliases, operator_aliases
from memplan.tflite.arena.ordering import predecessors
from memplan.tflite.arena.overlap import overlap_lead
from memplan.tflite.arena.scratch import scratch_requests
from memplan.tflite.arena.sizes import exact_bytes, head_sizes, rounded
from memplan.tflite.file.keepers import is_keeper
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile, OperatorRecord
from memplan.tflite.targets import CHIPS, target_named
from memplan.tflite.targets.target import Build, Chip, Target

_MAX_CALL_DEPTH = 64
EVERY_CHIP = Chip("every chip", *(build for chip in CHIPS for build in chip.builds))

Requests = Mapping[str, Sequence[int]]
"""The sizes of each operator's scratch, by its id."""


@dataclass(frozen=True)
class FlatModel:
    """A model as a graph, with what the runtime's set-up needs to know besides."""

    file: ModelFile
    target: Target  # whose scratch the graph has
    graph: Graph
    planned: dict[int, str]  # the ids of the tensors in the head, by their number
    unknown: list[int]  # those of them that have no size
    left_to_runtime: frozenset[str]  # those of them that must not be given an offset
    scratch: dict[str, tuple[str, ...]]  # tensor ids by operator, in the order requested
    state: frozenset[str]  # carried from run to run, which the runtime does not know
    requests: Mapping[Build, Requests]  # of each distinct build on which a plan must hold
    held_by: Mapping[str, Sequence[str]]  # the later steps that an operator's scratch lasts to
    # The inputs that are kept only because the model keeps them, and the builds on which it does.
    intact: Mapping[str, frozenset[Build]] = field(default_factory=dict)
    # The offsets that the runtime finds for each list of buffers. Replays meet the same ones again.
    offsets_found: dict[bytes, Ints] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def scratch_ids(self) -> frozenset[str]:
        return frozenset(id for ids in self.scratch.values() for id in ids)

    @cached_property
    def misread(self) -> dict[str, str | None]:
        """For each tensor of a later subgraph, the tensor whose offset an old runtime gives it."""
        return {
            self.planned[index]: self.planned.get(local_index)
            for subgraph in self.file.subgraphs[1:]
            for local_index, index in enumerate(subgraph.tensors)
            if index in self.planned
        }

    def as_misread(self, fixed: Mapping[str, int]) -> dict[str, int]:
        """The offsets that a runtime finds if it starts at the top of the plan in each subgraph."""
        sources = {id: self.misread.get(id, id) for id in self.planned.values()}
        return {id: fixed[source] for id, source in sources.items() if source and source in fixed}


def flatten(
    model: ModelFile, options: Options, *, as_held: bool = False, safe_on: Target | None = None
) -> FlatModel:
    """Make the graph, with only the sharing that is safe on the target, or with none on every chip.

    With `as_held`, the graph also has the overlaps and variables that a file's plan may use.
    `safe_on` stands in for the target of the options.
    """
    return _Flattener(model, options, as_held, safe_on).flat_model()


def given_state(options: Options) -> dict[str, int]:
    """The lasting bytes that the user gave for kernels of their own."""
    own = {id: needs for id, needs in options.scratch.items() if isinstance(needs, dict)}
    return {id: needs["state"] for id, needs in own.items() if "state" in needs}


class _Flattener:
    def __init__(
        self, model: ModelFile, options: Options, as_held: bool, safe_on: Target | None
    ) -> None:
        self._model = model
        self._options = options
        self._as_held = as_held
        self._target = safe_on or target_named(options.target)
        self._safe_on = self._target if safe_on or options.target else EVERY_CHIP
        variables = _variables_in_head(model) if as_held else {}
        self._sizes = dict(sorted((head_sizes(model, options.size) | variables).items()))
        self._requests = scratch_requests(model, options.scratch_sizes, self._target)
        self._ids = {
            index: tensor.id
            for index, tensor in enumerate(model.tensors)
            if index in self._sizes or (tensor.stored_bytes and not tensor.variable)
        }
        self._reached: set[int] = set()
        self._reach(0, ())
        self._operators = [
            operator
            for number in sorted(self._reached)
            for operator in model.subgraphs[number].operators
        ]
        self._scratch = self._scratch_ids()
        # This kernel shifts its own output of the run before.
        self._state = {
            index
            for operator in self._operators
            if operator.name == "CIRCULAR_BUFFER"
            for index in operator.outputs
            if index in self._sizes
        } | variables.keys()
        self._writes = Counter(index for operator in self._operators for index in operator.outputs)
        self._writes.update({i for number in self._reached for i in model.subgraphs[number].inputs})
        self._flowing = {
            index for index in self._sizes if self._writes[index] == 1 and index not in self._state
        }
        self._left_to_runtime = self._shadowed_by_variables()
        self._shareable = (
            {self._ids[index] for index in self._flowing if self._sizes[index]}
            - options.size.keys()
            - self._left_to_runtime
        )
        self._steps: list[Step] = []
        self._alive: set[int] = set()
        self._unfolded: set[int] = set()
        self._repeated_calls: list[tuple[int, int]] = []
        self._held_by: dict[str, list[str]] = {}

    def flat_model(self) -> FlatModel:
        main = self._model.subgraphs[0]
        sources = self._start()
        self._unfold(0, tuple(step.id for step in self._steps[-1:]))
        self._hold_repeated_subgraphs()
        kept = self._state | set(main.inputs if self._options.keep_inputs else ())
        tensors = self._tensors(sources, kept | set(main.outputs))
        return FlatModel(
            self._model,
            self._target,
            Graph(tensors, self._steps, place=self._model.place),
            {index: self._ids[index] for index in self._sizes},
            [index for index, size in self._sizes.items() if size is None],
            self._left_to_runtime,
            {operator: ids for operator, ids in self._scratch.items() if ids},
            frozenset(self._named(self._state)),
            {build: self._requests_of(build) for build in self._safe_on.distinct_builds},
            self._held_by,
        )

    def _requests_of(self, build: Build) -> Requests:
        requests = scratch_requests(self._model, self._options.scratch_sizes, build)
        return {each.id: requests[each.id] for each in self._operators if requests[each.id]}

    def _reach(self, number: int, callers: tuple[int, ...]) -> None:
        if number in callers:
            raise MemplanError("Cycle", f"{self._model.place}: subgraph {number} calls itself")
        if len(callers) > _MAX_CALL_DEPTH:
            raise MemplanError(
                "GraphLimit",
                f"{self._model.place}: subgraphs are nested more than {_MAX_CALL_DEPTH} deep",
            )
        if number not in self._reached:
            self._reached.add(number)
            for callee in self._callees(number):
                self._reach(callee, (*callers, number))

    def _callees(self, number: int) -> Iterator[int]:
        for operator in self._model.subgraphs[number].operators:
            yield from operator.calls.values()

    def _scratch_ids(self) -> dict[str, tuple[str, ...]]:
        taken = set(self._ids.values())
        scratch = {}
        for operator in self._operators:
            ids = [f"{operator.id}:scratch{n}" for n in range(len(self._requests[operator.id]))]
            if clash := taken.intersection(ids):
                raise MemplanError(
                    "TensorId",
                    f"{self._model.place}: tensor {quote(min(clash))} has the name that memplan"
                    " gives to that operator's scratch",
                )
            scratch[operator.id] = tuple(ids)
        return scratch

    def _shadowed_by_variables(self) -> frozenset[str]:
        """The runtime looks up a variable in the plan by its index within its own subgraph.

        If it finds an offset there, though it is another tensor's, the variable gets no memory.
        """
        return frozenset(
            self._ids[index]
            for subgraph in self._model.subgraphs[1:]
            for index, tensor in enumerate(subgraph.tensors)
            if self._model.tensors[tensor].variable
            and index in self._sizes
            and tensor not in self._sizes
        )

    def _start(self) -> set[int]:
        """Add the moments before the first operator where they matter, and return the sources."""
        main = self._model.subgraphs[0]
        read = {index for operator in self._operators for index in operator.inputs}
        read.update(*(self._model.subgraphs[each].outputs for each in self._reached))
        unwritten = {index for index in self._sizes if not self._writes[index]}
        inputs = set(main.inputs) & self._sizes.keys()
        sources = inputs | unwritten | self._state
        if unwritten - read:
            # Unused tensors conflict only with each other, so the inputs cannot be sources.
            self._steps.append(Step("UNUSED", outputs=self._born(sorted(unwritten)), op="UNUSED"))
            born = self._born(sorted(inputs - self._state))
            self._steps.append(Step("INPUTS", outputs=born, op="INPUTS", after=("UNUSED",)))
            sources = self._state
        elif inputs - read or not main.operators:
            self._steps.append(Step("INPUTS", op="INPUTS"))
        self._alive |= sources
        return sources

    def _born(self, indices: Iterable[int]) -> tuple[str, ...]:
        """The ids of the tensors in the head that come to life with this write."""
        born = [i for i in dict.fromkeys(indices) if i in self._sizes and i not in self._alive]
        self._alive.update(born)
        return tuple(self._ids[index] for index in born)

    def _named(self, indices: Iterable[int]) -> tuple[str, ...]:
        return tuple(self._ids[index] for index in indices if index in self._ids)

    def _unfold(self, number: int, entry: tuple[str, ...]) -> tuple[str, ...]:
        """Add a subgraph's operators after the `entry` step. Returns each one's last step."""
        self._unfolded.add(number)
        operators = self._model.subgraphs[number].operators
        ends: list[str] = []
        for operator, earlier in zip(
            operators, predecessors(operators, self._model.tensors, self._flowing), strict=True
        ):
            self._add_operator(operator, tuple(ends[each] for each in earlier) or entry)
            for role, callee in operator.calls.items():
                self._add_call(operator, role, callee)
            ends.append(self._steps[-1].id)
        return tuple(ends)

    def _add_operator(self, operator: OperatorRecord, after: tuple[str, ...]) -> None:
        for index in operator.inputs:
            if index in self._sizes and index not in self._alive:
                raise MemplanError(
                    "UnavailableInput",
                    f"{self._model.place}: operator {quote(operator.id)} reads tensor"
                    f" {quote(self._ids[index])} before it is made",
                )
        # A graph writes a tensor once. Reading it for each later write keeps it alive as well.
        rewritten = [index for index in operator.outputs if index in self._alive]
        aliases = OperatorAliases()
        tensors = self._model.tensors
        if self._options.in_place or is_keeper(operator, tensors):
            aliases = operator_aliases(operator, tensors, self._shareable, self._safe_on)
        alignment = self._options.alignment or ARENA_ALIGNMENT
        if not self._as_held and any(view.offset % alignment for view in aliases.views):
            aliases = OperatorAliases()
        attributes: dict[str, Any] = dict(operator.options)
        if operator.custom_options:
            attributes["custom_options"] = operator.custom_options.hex()
        step = Step(
            operator.id,
            self._named((*operator.inputs, *rewritten)),
            self._born(operator.outputs),
            self._scratch[operator.id],
            operator.name,
            attributes,
            after=after,
            overlaps=self._overlaps(operator) if self._as_held else (),
            **aliases._asdict(),
        )
        self._steps.append(_with_lasting_scratch(step) if operator.calls else step)

    def _overlaps(self, operator: OperatorRecord) -> tuple[Alias, ...]:
        if (lead := overlap_lead(operator, self._model.tensors, self._safe_on)) is None:
            return ()
        ids = self._named((operator.outputs[0], operator.inputs[0]))
        both_in_head = len(ids) == 2 and self._shareable.issuperset(ids)
        return (Alias(ids[0], ids[1], lead=lead),) if both_in_head else ()

    def _add_call(self, operator: OperatorRecord, role: str, callee: int) -> None:
        call_id, subgraph = f"{operator.id}:{role}", self._model.subgraphs[callee]
        after: tuple[str, ...] = (self._steps[-1].id,)
        held = [*operator.inputs, *operator.outputs]
        if callee in self._unfolded:
            self._repeated_calls.append((len(self._steps), callee))
            step_id, op = call_id, "CALL"
        else:
            born = self._born(subgraph.inputs)
            self._steps.append(Step(call_id, outputs=born, op="CALL", after=after))
            after = self._unfold(callee, (call_id,)) or (call_id,)
            held += subgraph.outputs
            step_id, op = f"{call_id}:end", "RETURN"
        inputs = (*self._named(dict.fromkeys(held)), *self._scratch[operator.id])
        self._steps.append(Step(step_id, inputs, op=op, after=after))
        self._held_by.setdefault(operator.id, []).append(step_id)

    def _hold_repeated_subgraphs(self) -> None:
        """A subgraph's tensors and scratch live from its first call to its last."""
        position = {step.id: index for index, step in enumerate(self._steps)}
        done: set[int] = set()
        for index, callee in reversed(self._repeated_calls):
            held: list[str] = []
            pending = [callee]
            while pending:
                if (number := pending.pop()) in done:
                    continue
                done.add(number)
                pending.extend(self._callees(number))
                subgraph = self._model.subgraphs[number]
                used = [*subgraph.inputs, *subgraph.outputs]
                for operator in subgraph.operators:
                    used += (*operator.inputs, *operator.outputs)
                    held += self._scratch[operator.id]
                    self._held_by.setdefault(operator.id, []).append(self._steps[index].id)
                    first = position[operator.id]
                    self._steps[first] = _with_lasting_scratch(self._steps[first])
                held += self._named(each for each in dict.fromkeys(used) if each in self._sizes)
            call = self._steps[index]
            self._steps[index] = replace(call, inputs=(*call.inputs, *held))

    def _tensors(self, sources: set[int], retained: set[int]) -> Iterator[Tensor]:
        alignment = self._options.alignment or ARENA_ALIGNMENT
        for index, tensor_id in self._ids.items():
            record = self._model.tensors[index]
            if index not in self._sizes:
                yield Tensor(tensor_id, record.stored_bytes, constant=True, alignment=alignment)
                continue
            described = self._sizes[index] is not None and tensor_id not in self._options.size
            yield Tensor(
                tensor_id,
                self._sizes[index],
                record.shape if described else None,
                record.dtype if described else None,
                source=index in sources,
                retain=index in retained,
                alignment=alignment,
            )
        for operator_id, ids in self._scratch.items():
            for tensor_id, size in zip(ids, self._requests[operator_id], strict=True):
                yield Tensor(tensor_id, size, alignment=alignment)


def _variables_in_head(model: ModelFile) -> dict[int, int | None]:
    """The sizes of the variables that the model's plan moves from the tail into the head."""
    return {
        index: rounded(exact_bytes(tensor, model.place) or 0)
        for index, (tensor, offset) in enumerate(
            zip(model.tensors, model.usable_plan or (), strict=False)
        )
        if tensor.variable and offset != NONE
    }


def _with_lasting_scratch(step: Step) -> Step:
    """Scratch that outlives its step is, to the graph, one more output."""
    return replace(step, outputs=step.outputs + step.scratch, scratch=())
