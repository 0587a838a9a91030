"""Giving every tensor its bytes, from its shape and from what the options add."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from operator import attrgetter

import numpy as np

from memplan.core.alias_kinds import PART, VIEW
from memplan.core.checked import suggestion
from memplan.core.columns import column, instances
from memplan.core.graph import Tensor
from memplan.core.limits import MAX_TOTAL_SIZE
from memplan.core.options import Options
from memplan.core.problem import Ints
from memplan.core.sizes import shape_bytes
from memplan.core.units import quote
from memplan.errors import MemplanError
from memplan.graph.editing.graph import Graph, check_structure
from memplan.graph.editing.item_checks import ItemError, check_tensor, describe
from memplan.graph.editing.store import Store, free_id


class UnknownDimension(MemplanError):
    """`--dim` names a dimension that the input does not have."""

    name = ""


def bind_graph(graph: Graph, options: Options | None = None) -> Graph:
    """The graph under `dim`, `size` and `scratch`, with `bytes` set on every tensor."""
    check_structure(graph)
    if options is None:
        options = Options()
    store = graph._store
    prefix = f"{store.place}: " if store.place else ""
    _check_known("--size", options.size, store.tensors, "TensorId", prefix)
    _check_known("--scratch", options.scratch, store.steps, "StepId", prefix)
    tensors, sizes = store.tensors, store.tensor_table.column("bytes")
    unsized = []
    if options.size or options.dim or None in sizes:
        unsized = [
            tensor
            for tensor in tensors.values()
            if tensor.bytes is None
            or tensor.id in options.size
            or (tensor.shape and not options.dim.keys().isdisjoint(tensor.shape))
        ]
    with store.located():
        if unsized:
            tensors = tensors | _sized_all(unsized, options, prefix)
            sizes = column(tensors.values(), "bytes")
        _check_windows(store, np.array(sizes, dtype=np.int64))
    if sum(sizes) > MAX_TOTAL_SIZE:
        raise MemplanError("BufferSize", f"{prefix}all sizes together are past the limit of 2^61")
    if options.scratch:
        return _with_scratch(graph, dict(tensors), options.scratch)
    if unsized:
        graph = graph.copy()  # the copy remembers its checks, which new sizes do not affect
        graph._store.tensors, graph._store.edited = tensors, True
        graph._store.unused -= {"bytes"}
    return graph


def check_dim_names(options: Options, names: Collection[str], place: str) -> None:
    """Refuse a `--dim` that is not among the open dimensions `names`: it would go unnoticed."""
    for name in options.dim:
        if name not in names:
            fault = f"--dim names {quote(name)}, but no such dimension is open"
            fault += suggestion(name, names)
            error = UnknownDimension("UnknownShape", f"{place}: {fault}" if place else fault)
            error.name = name
            raise error


def open_dimensions(graph: Graph) -> set[str]:
    shapes = (tensor.shape or () for tensor in graph.tensors.values())
    return {each for shape in shapes for each in shape if isinstance(each, str)}


def _check_known(
    flag: str, names: Iterable[str], items: Mapping[str, object], code: str, prefix: str
) -> None:
    for name in names:
        if name not in items:
            kind = code.removesuffix("Id").lower()
            raise MemplanError(code, f"{prefix}{flag} names {name!r}, but there is no such {kind}")


def _check_dimensions(tensors: Iterable[Tensor], options: Options, prefix: str) -> None:
    unbound: dict[str, str] = {}
    for tensor in tensors:
        if tensor.bytes is not None or tensor.id in options.size:
            continue
        for dimension in tensor.shape or ():
            if isinstance(dimension, str) and dimension not in options.dim:
                unbound.setdefault(dimension, tensor.id)
    if unbound:
        names = ", ".join(f"{name!r} (in tensor {used!r})" for name, used in unbound.items())
        flags = " ".join(f"--dim {shlex.quote(f'{name}=N')}" for name in unbound)
        raise MemplanError("UnknownShape", f"{prefix}no value is given for {names}; add {flags}")


def _sized_all(tensors: list[Tensor], options: Options, prefix: str) -> dict[str, Tensor]:
    """A large graph has few different shapes, so the size of each is worked out once."""
    keys = list(map(attrgetter("bytes", "shape", "dtype", "strides"), tensors))
    keys = [(key, options.size.get(each.id)) for key, each in zip(keys, tensors, strict=True)]
    first: dict[object, Tensor] = {}
    for key, tensor in zip(keys, tensors, strict=True):
        first.setdefault(key, tensor)
    _check_dimensions(first.values(), options, prefix)
    sized = {key: _sized(tensor, options, prefix) for key, tensor in first.items()}
    fields = {key: {"bytes": each.bytes, "shape": each.shape} for key, each in sized.items()}
    rows = (vars(tensor) | fields[key] for key, tensor in zip(keys, tensors, strict=True))
    return {tensor.id: tensor for tensor in instances(Tensor, rows)}


def _sized(tensor: Tensor, options: Options, prefix: str) -> Tensor:
    given = options.size.get(tensor.id, tensor.bytes)
    if tensor.shape is None or tensor.dtype is None:
        if given is None:
            flag = shlex.quote(f"{tensor.id}=SIZE")
            advice = f"give it bytes, or a shape and a dtype, or add --size {flag}"
            raise ItemError("UnknownShape", tensor, f"has no size; {advice}")
        return replace(tensor, bytes=given)
    shape = tuple(options.dim.get(d, d) if isinstance(d, str) else d for d in tensor.shape)
    if given is None:
        numbers = [int(dimension) for dimension in shape]
        where = prefix + describe(tensor)
        return replace(
            tensor,
            shape=shape,
            bytes=shape_bytes(numbers, tensor.dtype, tensor.strides, where=where),
        )
    tensor = replace(tensor, shape=shape, bytes=given)
    check_tensor(tensor)
    return tensor


def _check_windows(store: Store, size: Ints) -> None:
    """Each view must lie within its input, and each part within its output."""
    for kind, noun in (VIEW, "view"), (PART, "part"):
        step, output, source, offset = store.numbering.aliases[kind]
        inner, outer = (output, source) if kind is VIEW else (source, output)
        end, room = offset + size[inner], size[outer]
        if (end > room).any():
            at, ids = (end > room).argmax(), list(store.tensors)
            fault = (
                f"puts the {noun} {ids[inner[at]]!r} at bytes {offset[at]} to {end[at]} "
                f"of {ids[outer[at]]!r}, which has only {room[at]}"
            )
            raise ItemError("Alias", list(store.steps.values())[step[at]], fault)


def _with_scratch(
    graph: Graph, tensors: dict[str, Tensor], scratch: Mapping[str, tuple[int, ...]]
) -> Graph:
    steps = dict(graph.steps)
    for step_id, sizes in scratch.items():
        step = steps[step_id]
        alignment = max((tensors[each].alignment for each in step.outputs), default=1)
        added = []
        for size in sizes:
            tensor_id = free_id(f"{step_id}:scratch", tensors)
            tensors[tensor_id] = Tensor(tensor_id, size, alignment=alignment)
            added.append(tensor_id)
        steps[step_id] = replace(step, scratch=(*step.scratch, *added))
    return graph.copy(tensors=tensors.values(), steps=steps.values())
