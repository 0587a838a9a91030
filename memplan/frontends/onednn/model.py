"""Turns a oneDNN Graph file into a graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeGuard

from memplan.core.errors import MemplanError
from memplan.core.options import Options
from memplan.frontends.onednn.document import Dimensions, LogicalTensor, read_document, show
from memplan.frontends.onednn.operators import output_shapes, with_aliases
from memplan.graph import Graph, bind_graph, check_dim_names, check_structure
from memplan.graph.editing.item_checks import ItemError
from memplan.graph.items import Step, Tensor
from memplan.graph.sizes import shape_bytes

_ALIGNMENT = 64
_MOST_LISTED = 20


def read_onednn(document: Mapping[str, Any], place: str, options: Options) -> Graph:
    """Read a graph. A size may stay unknown here, since a later solve can still supply it."""
    logical, listed = read_document(document, place)
    with _located(place):
        wiring = Graph(_roles(logical, listed), listed)
        check_structure(wiring)
        wiring.sort()  # oneDNN takes operators in any order
        steps = list(wiring.steps.values())
        causes = _infer_shapes(logical, steps)
        tensors = [_sized(tensor, logical[tensor.id]) for tensor in wiring.tensors.values()]
    model = _OneDnnModel(place, tensors, steps, causes, options)
    unsized = any(each.bytes is None and each.id not in options.size for each in tensors)
    graph = Graph(tensors, steps) if unsized else model.graph(options)
    graph.model = model
    return graph


@contextmanager
def _located(place: str) -> Iterator[None]:
    try:
        yield
    except MemplanError as error:
        raise MemplanError(error.code, f"{place}: {error.message}") from None


def _roles(logical: Mapping[str, LogicalTensor], steps: Sequence[Step]) -> Iterator[Tensor]:
    """Find inputs and outputs from the wiring, as the file's lists of ports are often stale."""
    made = {each for step in steps for each in step.outputs}
    read = {each for step in steps for each in step.inputs}
    ended = {each for step in steps if step.op == "End" for each in step.inputs}
    for tensor_id, tensor in logical.items():
        constant = tensor.property_type == "constant" and tensor_id not in made
        yield Tensor(
            tensor_id,
            source=tensor_id not in made and not constant,
            retain=tensor_id in ended or tensor_id not in read,
            constant=constant,
            alignment=_ALIGNMENT,
        )


def _is_known(dimensions: Dimensions | None) -> TypeGuard[tuple[int, ...]]:
    return dimensions is not None and None not in dimensions


def _infer_shapes(logical: Mapping[str, LogicalTensor], steps: Sequence[Step]) -> dict[str, str]:
    """Fill in the shapes that can be inferred, and return the reason for each that cannot."""
    causes: dict[str, str] = {}
    for step in steps:
        name = f"step {step.id!r} ({step.op})"
        inputs = []
        for tensor_id in step.inputs:
            tensor = logical[tensor_id]
            if _is_known(tensor.shape):
                inputs.append(Tensor(tensor_id, shape=tensor.shape, dtype=tensor.dtype))
            else:
                causes.setdefault(tensor_id, f"it is an input of {name} with no known shape")
        ready = len(inputs) == len(step.inputs)
        wanted = not all(_is_known(logical[each].shape) for each in step.outputs)
        inferred = output_shapes(step, inputs) if ready and wanted else []
        for tensor_id, (shape, _) in zip(step.outputs, inferred, strict=False):
            if not logical[tensor_id].learn("shape", tuple(shape)):
                stated = show(logical[tensor_id].shape)
                fault = f"gives {tensor_id!r} the shape {list(shape)}, but the file says {stated}"
                raise ItemError("ShapeMismatch", step, fault)
        for tensor_id in (*step.inputs, *step.outputs):
            tensor = logical[tensor_id]
            if not _is_known(tensor.shape):
                causes.setdefault(tensor_id, f"its shape does not follow from the inputs of {name}")
            elif tensor.may_be_padded:
                layout = f"the layout {tensor.layout_type or 'any'!r}, not 'strided'"
                causes.setdefault(tensor_id, f"{name} has it in {layout}, so oneDNN may pad it")
            elif tensor.dtype is None:
                causes.setdefault(tensor_id, f"{name} gives it no dtype")
    return causes


def _sized(tensor: Tensor, logical: LogicalTensor) -> Tensor:
    shape, dtype = logical.shape, logical.dtype
    if not _is_known(shape) or dtype is None or logical.may_be_padded:
        return tensor
    strides = logical.stride if _is_known(logical.stride) and shape else None
    size = shape_bytes(shape, dtype, strides, where=f"tensor {tensor.id!r}")
    if strides is not None and _is_dense(shape, strides):
        strides = None
    return replace(tensor, bytes=size, shape=shape, dtype=dtype, strides=strides)


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return all(size <= 1 or strides[at] == prod(shape[at + 1 :]) for at, size in enumerate(shape))


@dataclass(frozen=True)
class _OneDnnModel:
    place: str
    tensors: Sequence[Tensor]
    steps: Sequence[Step]
    causes: Mapping[str, str]
    defaults: Options  # those given when the file was read

    def graph(self, options: Options) -> Graph:
        check_dim_names(options, (), self.place)
        options = options.sized_over(self.defaults)
        alignment = options.alignment or _ALIGNMENT
        tensors = [replace(tensor, alignment=alignment) for tensor in self.tensors]
        with _located(self.place):
            self._refuse_unknown_sizes(options.size)
            graph = bind_graph(Graph(tensors, self.steps), options)
        if options.in_place:
            graph = graph.copy(steps=[with_aliases(s, graph.tensors) for s in graph.steps.values()])
        return graph

    def _refuse_unknown_sizes(self, given: Mapping[str, int]) -> None:
        unknown = [each for each in self.causes if each not in given]
        if unknown:
            flags = " ".join(f"--size {each}=SIZE" for each in unknown[:_MOST_LISTED])
            more = f" and {len(unknown) - _MOST_LISTED} more" * (len(unknown) > _MOST_LISTED)
            fault = f"the size of tensor {unknown[0]!r} is unknown: {self.causes[unknown[0]]}"
            raise MemplanError("UnknownShape", f"{fault}; add {flags}{more}")
