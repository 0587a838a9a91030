"""What one tensor or step must satisfy, whatever graph it is in."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_ACCESSES, MAX_ALIGNMENT, MAX_SIZE, id_fault
from memplan.core.rules import PAIR_KINDS
from memplan.graph.alias_kinds import VIEW, AliasKind
from memplan.graph.items import ALIAS_LISTS, ID_LISTS, Alias, Step, Tensor
from memplan.graph.sizes import Shape, check_strides, dtype_bits, known_dtype, shape_bytes


class ItemError(MemplanError):
    """A fault in one tensor or step. The graph that holds it can add the place."""

    def __init__(self, code: str, item: Tensor | Step, fault: str) -> None:
        super().__init__(code, f"{describe(item)} {fault}")
        self.item = item

    def __reduce__(self) -> tuple[Any, ...]:
        return MemplanError, (self.code, self.message)


def describe(item: Tensor | Step) -> str:
    return f"{'tensor' if isinstance(item, Tensor) else 'step'} {item.id!r:.200}"


def check_id(item: Tensor | Step) -> None:
    if fault := id_fault(item.id):
        raise ItemError(f"{type(item).__name__}Id", item, f"cannot be named so: {fault}")


def _check_range(tensor: Tensor, key: str, least: int, most: int, code: str) -> None:
    value = getattr(tensor, key)
    if type(value) is not int or not least <= value <= most:
        allowed = f"a whole number from {least} to 2^{most.bit_length() - 1}"
        raise ItemError(code, tensor, f"has {key} {value!r:.40}, which must be {allowed}")


def _is_tuple_of(values: object, *kinds: type) -> bool:
    if type(values) is not tuple:
        return False
    found = set(map(type, values))
    return found.issubset(kinds) or all(issubclass(t, kinds) and t is not bool for t in found)


def check_tensor(tensor: Tensor) -> None:
    check_id(tensor)
    if tensor.bytes is not None:
        _check_range(tensor, "bytes", 0, MAX_SIZE, "BufferSize")
    _check_range(tensor, "alignment", 1, MAX_ALIGNMENT, "Alignment")
    if tensor.accesses is not None:
        _check_range(tensor, "accesses", 0, MAX_ACCESSES, "Accesses")
    if not bool is type(tensor.source) is type(tensor.retain) is type(tensor.constant):
        raise ItemError("Schema", tensor, "needs true or false for source, retain and constant")
    if tensor.dtype is not None and not isinstance(tensor.dtype, str):
        raise ItemError("Schema", tensor, "needs its dtype as text, such as 'float32'")
    if tensor.shape is not None:
        try:
            _check_shape(tensor, tensor.shape)
        except MemplanError as error:
            raise ItemError(error.code, tensor, error.message.lstrip()) from None
    elif tensor.strides is not None:
        raise ItemError("Schema", tensor, "has strides but no shape")
    if (tensor.banks, tensor.fixed_bank, tensor.fixed_offset) != (None, None, None):
        _check_placement(tensor)
    if tensor.states_rules:
        if tensor.boundary is not None:
            _check_range(tensor, "boundary", 1, MAX_SIZE, "Rule")
        for kind in PAIR_KINDS:
            if not _is_tuple_of(getattr(tensor, kind), str):
                raise ItemError("Rule", tensor, f"needs a list of ids as {kind}")


def _check_shape(tensor: Tensor, shape: Shape) -> None:
    if not _is_tuple_of(shape, int, str) or "" in shape:
        raise MemplanError("Schema", "needs a shape that is a list of whole numbers and names")
    if tensor.strides is not None and not _is_tuple_of(tensor.strides, int):
        raise MemplanError("Schema", "needs strides that are a list of whole numbers")
    _check_size(shape, tensor.dtype, tensor.strides, tensor.bytes)


@lru_cache(maxsize=1024)  # a large graph has few different shapes
def _check_size(
    shape: Shape, dtype: str | None, strides: tuple[int, ...] | None, size: int | None
) -> None:
    numbers = [dimension for dimension in shape if isinstance(dimension, int)]
    if min(numbers, default=0) < 0:
        fault = f"has a negative dimension in {list(shape)}; give an unknown one a name"
        raise MemplanError("BufferSize", fault)
    if strides is not None:
        check_strides(strides, len(shape), "")
    if size is None:
        if dtype is None:
            raise MemplanError("UnknownShape", "has a shape but no dtype; add one, or give bytes")
        dtype_bits(dtype, "")
    if len(numbers) == len(shape) and dtype and known_dtype(dtype):
        needed = shape_bytes(numbers, dtype, strides, where="", padded=size is None)
        if size is not None and size < needed:
            fault = f"has {size} bytes, but its shape and dtype need {needed}"
            raise MemplanError("BufferSize", fault)


def _check_placement(tensor: Tensor) -> None:
    if tensor.banks is not None and not (tensor.banks and _is_tuple_of(tensor.banks, str)):
        raise ItemError("AllowedBanks", tensor, "needs banks to list at least one bank's id")
    if tensor.fixed_bank is not None and not isinstance(tensor.fixed_bank, str):
        raise ItemError("Schema", tensor, "needs fixed_bank to be a bank's id")
    if tensor.fixed_offset is not None:
        _check_range(tensor, "fixed_offset", 0, MAX_SIZE, "FixedOffset")
        if tensor.fixed_offset % tensor.alignment:
            fault = f"is pinned at {tensor.fixed_offset}, but aligned to {tensor.alignment}"
            raise ItemError("FixedOffset", tensor, fault)


def check_step(step: Step) -> None:
    check_fields(step)
    for key in ALIAS_LISTS:
        if (listed := getattr(step, key)) != () and not _is_tuple_of(listed, Alias):
            raise ItemError("Schema", step, f"needs a list of Alias as {key}")
    for name in step.updates:
        if name not in step.inputs:
            raise ItemError("Updates", step, f"updates {name!r}, but does not read it")
    if step.aliases:
        _check_aliases(step)


def check_fields(step: Step) -> None:
    """Check all of a step but its aliases, which may name outputs that it has yet to get."""
    check_id(step)
    for key in ID_LISTS:
        ids = getattr(step, key)
        if ids != () and not _is_tuple_of(ids, str):
            raise ItemError("Schema", step, f"needs a list of ids as {key}, not {ids!r:.80}")
    if step.op is not None and not isinstance(step.op, str):
        raise ItemError("Schema", step, "needs its op as text")
    value = step.value
    if type(value) is bool or not isinstance(value, int | float) or not 0 <= value <= MAX_SIZE:
        raise ItemError("Schema", step, f"has the value {value!r:.40}; give a number, 0 to 2^50")


def _distance_fault(kind: AliasKind, alias: Alias) -> str | None:
    for key, value in ("offset", alias.offset), ("lead", alias.lead):
        if type(value) is not int or not 0 <= value <= MAX_SIZE:
            return f"the {key} {value!r}; use 0 to 2^50"
        if value and key != kind.distance:
            takes = f"take a {kind.distance!r}" if kind.distance else "starts with its input"
            return f"the {key} {value}, but {kind.key} {takes}"
    return None


def _check_aliases(step: Step) -> None:
    inputs, outputs = set(step.inputs), set(step.outputs)
    views: set[str] = set()
    for kind, alias in step.aliases:
        if not isinstance(alias.input, str) or alias.input not in inputs:
            fault = f"names {alias.input!r} in {kind.key}, but does not read it"
        elif not isinstance(alias.output, str) or alias.output not in outputs:
            fault = f"names {alias.output!r} in {kind.key}, but does not make it"
        elif wrong := _distance_fault(kind, alias):
            fault = f"gives {alias.output!r} {wrong}"
        elif alias.output in views:
            fault = f"makes {alias.output!r} a view, so it can share no other storage ({kind.key})"
        else:
            if kind is VIEW:
                views.add(alias.output)
            continue
        raise ItemError("Alias", step, fault)
