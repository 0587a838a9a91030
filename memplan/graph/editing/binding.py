"""Giving every tensor its bytes, from its shape and from what the options add."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from memplan.core.checked import suggestion
from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_TOTAL_SIZE
from memplan.core.options import Options
from memplan.core.problem import Ints
from memplan.core.units import quote
from memplan.graph.alias_kinds import PART, VIEW
from memplan.graph.columns import Records, column
from memplan.graph.editing.graph import Graph, check_structure
from memplan.graph.editing.item_checks import ItemError, check_tensor, describe
from memplan.graph.editing.store import ItemStore, free_id
from memplan.graph.items import Tensor
from memplan.graph.sizes import shape_bytes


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
    _check_known("--size", options.size, store.tensor_table, "TensorId", prefix)
    _check_known("--scratch", options.scratch, store.step_table, "StepId", prefix)
    tensors = store.tensor_table
    with store.located():
        if options.size or options.dim or None in tensors.column("bytes"):
            tensors = _sized_all(tensors, options, prefix)
        sizes = tensors.column("bytes")
        _check_windows(store, np.array(sizes, dtype=np.int64))
    if sum(sizes) > MAX_TOTAL_SIZE:
        raise MemplanError("BufferSize", f"{prefix}all sizes together are past the limit of 2^61")
    if options.scratch:
        return _with_scratch(graph, tensors.copy(), options.scratch_sizes)
    if tensors is not store.tensor_table:
        graph = graph.copy()  # the copy remembers its checks, which new sizes do not affect
        graph._store.tensor_table, graph._store.edited = tensors, True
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
    shapes = filter(None, graph.tensor_column("shape"))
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


def _sized_all(tensors: Records[Tensor], options: Options, prefix: str) -> Records[Tensor]:
    """A large graph has few different shapes, so the size of each is worked out once."""
    fields = map(tensors.column, ("bytes", "shape", "dtype", "strides"))
    keys = zip(*fields, map(options.size.get, tensors), strict=True)
    first: dict[object, int] = {}
    like = [first.setdefault(key, row) for row, key in enumerate(keys)]
    rows = list(first.values())
    distinct = tensors.at(rows)
    _check_dimensions(distinct, options, prefix)
    sized = [_sized(tensor, options, prefix) for tensor in distinct]
    if sized == distinct:
        return tensors
    by_row = list(map(dict(zip(rows, sized, strict=True)).__getitem__, like))
    return tensors.with_columns(bytes=column(by_row, "bytes"), shape=column(by_row, "shape"))


def _sized(tensor: Tensor, options: Options, prefix: str) -> Tensor:
    given = options.size.get(tensor.id, tensor.bytes)
    named = not options.dim.keys().isdisjoint(tensor.shape or ())
    if given is not None and given == tensor.bytes and not named:
        return tensor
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


def _check_windows(store: ItemStore, size: Ints) -> None:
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
