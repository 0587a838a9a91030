"""A replay of the allocations that `AllocateTensors` makes, all but the head's.

Lasting allocations grow down from the arena's end, as its tail. Set-up borrows memory from the
start, where the head will be. So the arena must hold the tail so far and what is borrowed, at
each moment.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from memplan.core.errors import MemplanError
from memplan.tflite.arena.sizes import rounded
from memplan.tflite.file.records import ARENA_ALIGNMENT, ModelFile, OperatorRecord, TensorRecord
from memplan.tflite.targets.kernels.rule import Needs, Node, element_bytes, elements
from memplan.tflite.targets.structures import options_structure, structures
from memplan.tflite.targets.target import Build, Target

# What the tail's bytes are for, in words for the user.
VARIABLES = "variables"
KERNELS = "kernels' state"
TENSORS = "tensor records"
OPERATORS = "operator records"
ALLOCATOR = "allocator"

_SPARE_REQUESTS = 12  # the list of scratch requests always has room for this many more


class Allocator:
    """One arena in one build. Models are loaded into it in turn."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._pointer = build.pointer
        self._sizes = structures(build)
        self._tail = 0
        self.tail_parts: Counter[str] = Counter()
        self.set_up = 0
        self.borrowed = 0
        self.above_head = 0
        self._keep(ALLOCATOR, self._sizes.allocator, self._pointer)

    def load(
        self,
        model: ModelFile,
        scratch: Mapping[str, Sequence[int]],
        order: Sequence[str],
        plan: Sequence[int] | None,
        state: Mapping[str, int],
    ) -> None:
        rank = {step_id: number for number, step_id in enumerate(order)}
        operators = [
            operator
            for subgraph in model.subgraphs
            for operator in sorted(subgraph.operators, key=lambda each: rank.get(each.id, 0))
        ]
        needs = [
            self._needs(model, each, scratch.get(each.id), state.get(each.id)) for each in operators
        ]
        self._make_records(model, operators)
        self._keep_each(KERNELS, (size for each in needs for size in each.state))
        requests = self._prepare(model, operators, needs)
        self._plan_head(model, requests, plan if len(plan or ()) == len(model.tensors) else None)
        for ports in model.subgraphs[0].inputs, model.subgraphs[0].outputs:
            self._keep(TENSORS, self._pointer * len(ports))
            for index in ports:
                for size, alignment in self._full_record(model.tensors[index]):
                    self._keep(TENSORS, size, alignment)

    def _needs(
        self,
        model: ModelFile,
        operator: OperatorRecord,
        scratch: Sequence[int] | None,
        state: int | None,
    ) -> Needs:
        needs = None
        # Scratch is given where a rule cannot tell it, so the rule may fail there.
        with suppress(*(() if scratch is None else (MemplanError,))):
            needs = self._build.needs(operator, model.tensors, model.place)
        needs = needs or Needs()
        if state is not None:
            needs = needs._replace(state=[state], lasting=())
        return needs if scratch is None else needs._replace(scratch=scratch)

    def _make_records(self, model: ModelFile, operators: Sequence[OperatorRecord]) -> None:
        pointer, sizes = self._pointer, self._sizes
        if names := set(_handles(model).values()):
            # Firmware may make this table with an allocator of its own, and then has it to spare.
            self._keep_each(
                VARIABLES, (8 + pointer, 5 * pointer * len({name for _, name in names}))
            )
        self._keep(ALLOCATOR, 2 * pointer + sizes.subgraph * len(model.subgraphs), pointer)
        self._keep(TENSORS, sizes.tensor * len(model.tensors), pointer)
        self._keep(OPERATORS, sizes.operator * len(operators), pointer)
        for operator in operators:
            if not operator.custom:
                self._keep(OPERATORS, *options_structure(operator.name, self._build))

    def _prepare(
        self, model: ModelFile, operators: Sequence[OperatorRecord], needs: Sequence[Needs]
    ) -> int:
        """Replay each kernel's Prepare, and return the number of scratch requests."""
        requests, handles = 0, _handles(model)
        assigned: set[tuple[str, str]] = set()
        for operator, each in zip(operators, needs, strict=True):
            node = Node(operator, model.tensors, self._pointer)
            self._keep_each(KERNELS, each.lasting)
            # A resource variable gets its memory at its first assignment.
            if operator.name == "ASSIGN_VARIABLE" and node.has_input(1):
                name = handles.get(operator.inputs[0])
                if name is not None and name not in assigned:
                    assigned.add(name)
                    self._keep(VARIABLES, _bytes(node.input(1)))
            tensors = node.inputs() + node.outputs if each.borrowed is None else each.borrowed
            borrowed = self._with_records(self._request_list(requests), tensors)
            self.above_head = max(self.above_head, self._with_records(0, each.borrowed_to_run))
            self._borrow(borrowed + each.borrowed_bytes, self._tail)
            requests += len(each.scratch)
        return requests

    def _plan_head(self, model: ModelFile, requests: int, plan: Sequence[int] | None) -> None:
        self._keep(KERNELS, self._pointer * requests, self._pointer)
        handles, buffers = _handles(model), requests
        for subgraph in model.subgraphs:
            for local_index, index in enumerate(subgraph.tensors):
                tensor = model.tensors[index]
                if tensor.variable:
                    # The runtime reads the plan at the wrong index here, as `flatten` explains.
                    if plan is None or plan[local_index] == -1:
                        self._keep(VARIABLES, _bytes(tensor))
                    buffers += plan is not None and plan[index] != -1
                elif not (tensor.stored_bytes or index in handles or 0 in tensor.shape):
                    buffers += 1
        lifetimes = self._sizes.lifetime * (len(model.tensors) + requests)
        borrowed = self._request_list(requests) + self._pointer * len(model.subgraphs) + lifetimes
        placements = self._sizes.placement * buffers
        self._borrow(rounded(borrowed) + placements, rounded(self._tail))

    def _borrow(self, size: int, beside: int) -> None:
        self.borrowed = max(self.borrowed, size)
        self.set_up = max(self.set_up, beside + size)

    def _request_list(self, requests: int) -> int:
        return self._sizes.scratch_request * (requests + _SPARE_REQUESTS)

    def _with_records(self, used: int, tensors: Sequence[TensorRecord]) -> int:
        """Add the parts of `_full_record`. All but the last are a whole number of pointers."""
        pointer, sizes = self._pointer, self._sizes
        for tensor in tensors:
            used += -used % pointer + sizes.full_tensor
            if channels := tensor.channels:
                used += sizes.quantization + 4 + 4 * channels
        return used

    def _full_record(self, tensor: TensorRecord) -> list[tuple[int, int]]:
        """The size and the alignment of each part of a tensor's long record."""
        parts = [(self._sizes.full_tensor, self._pointer)]
        if channels := tensor.channels:
            parts += (self._sizes.quantization, self._pointer), (4 + 4 * channels, 4)
        return parts

    def _keep(self, purpose: str, size: int, alignment: int = ARENA_ALIGNMENT) -> None:
        if taken := rounded(self._tail + max(size, 0), alignment) - self._tail:
            self._tail += taken
            self.tail_parts[purpose] += taken

    def _keep_each(self, purpose: str, sizes: Iterable[int]) -> None:
        for size in sizes:
            self._keep(purpose, size)


def operator_tail(operator: OperatorRecord, tensors: Sequence[TensorRecord], target: Target) -> int:
    """The bytes of tail that one more such operator costs, but for the padding of its options."""
    return max(_operator_tail(operator, tensors, build) for build in target.distinct_builds)


def _operator_tail(operator: OperatorRecord, tensors: Sequence[TensorRecord], build: Build) -> int:
    needs = build.needs(operator, tensors) or Needs()
    record = structures(build).operator
    options, _ = options_structure(operator.name, build)
    lasting = sum(map(rounded, (*needs.state, *needs.lasting)))
    return record + options + lasting + build.pointer * len(needs.scratch)


def tensor_tail(target: Target) -> int:
    """The bytes of tail that one more tensor costs."""
    return structures(target).tensor


def _bytes(tensor: TensorRecord) -> int:
    return elements(tensor) * element_bytes(tensor)


def _handles(model: ModelFile) -> dict[int, tuple[str, str]]:
    """The container and the name of the resource variable that each handle tensor stands for."""
    return {
        index: (operator.options.get("container") or "", operator.options.get("shared_name") or "")
        for operator in model.operators
        if operator.name == "VAR_HANDLE"
        for index in operator.outputs
    }
