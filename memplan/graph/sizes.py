"""Element types, and the bytes that a shape takes. Every format sizes its tensors here."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence

from memplan.core.errors import MemplanError
from memplan.core.limits import MAX_SIZE

Shape = tuple[int | str, ...]
"""A dimension is a number, or a name that `--dim` binds."""

# memplan's name: the bits of one element, and the names that other tools use.
_DTYPES: dict[str, tuple[int, str]] = {
    "bool": (8, "boolean"),
    "int2": (2, "i2 s2"),
    "uint2": (2, "u2 ui2"),
    "int4": (4, "i4 s4"),
    "uint4": (4, "u4 ui4"),
    "int8": (8, "i8 s8"),
    "uint8": (8, "u8 ui8"),
    "int16": (16, "i16 s16"),
    "uint16": (16, "u16 ui16"),
    "int32": (32, "i32 s32"),
    "uint32": (32, "u32 ui32"),
    "int64": (64, "i64 s64"),
    "uint64": (64, "u64 ui64"),
    "float4_e2m1": (4, "f4_e2m1 float4_e2m1fn fp4"),
    "float4_e3m0": (4, "f4_e3m0"),
    "float6_e2m3": (6, "float6_e2m3fn"),
    "float6_e3m2": (6, "float6_e3m2fn"),
    "float8_e4m3": (8, "f8_e4m3 float8_e4m3fn float8 fp8 f8"),
    "float8_e4m3fnuz": (8, ""),
    "float8_e5m2": (8, "f8_e5m2"),
    "float8_e5m2fnuz": (8, ""),
    "float8_e8m0": (8, "e8m0 f8_e8m0 float8_e8m0fnu"),
    "float16": (16, "f16 fp16 half"),
    "bfloat16": (16, "bf16"),
    "float32": (32, "f32 fp32 float"),
    "float64": (64, "f64 fp64 double"),
    "complex64": (64, ""),
    "complex128": (128, ""),
}


def _spelling(name: str) -> str:
    return name.strip().lower().replace("_", "")


_NAMES = {
    _spelling(other): name
    for name, (_, others) in _DTYPES.items()
    for other in (name, *others.split())
}


def known_dtype(name: str) -> str | None:
    """memplan's name for a type as TFLite, ONNX, oneDNN or NumPy spells it, if it has one."""
    return name if name in _DTYPES else _NAMES.get(_spelling(name))


def dtype_bits(name: str, where: str = "a tensor") -> int:
    """The bits of one element. `where` names the tensor in an error."""
    known = known_dtype(name)
    if known is None:
        nearest = difflib.get_close_matches(name.lower(), _DTYPES, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else "use one such as 'float32' or 'int8'"
        raise MemplanError("Schema", f"{where} has the unknown dtype {name!r}; {hint}")
    return _DTYPES[known][0]


def element_count(shape: Iterable[int]) -> int:
    """The product of the dimensions. It stops growing once it is past every size limit."""
    count = 1
    for dimension in shape:
        count = min(count * dimension, 16 * MAX_SIZE)
    return count


def shape_bytes(
    shape: Sequence[int],
    dtype: str,
    strides: Sequence[int] | None = None,
    *,
    where: str = "a tensor",
    padded: bool = True,
) -> int:
    """The bytes of a tensor. Strides count elements, and types of less than a byte are packed.

    Without `padded`, the padding that the strides leave after the last element is not counted.
    """
    bits = dtype_bits(dtype, where)
    if min(shape, default=0) < 0:
        raise MemplanError("BufferSize", f"{where} has a negative dimension in {list(shape)}")
    elements = element_count(shape)
    if strides is not None:
        check_strides(strides, len(shape), where)
        if elements:
            elements = _strided_elements(shape, strides, padded)
    size = -(-elements * bits // 8)
    if size > MAX_SIZE:
        raise MemplanError("BufferSize", f"{where} is larger than the limit of 2^50 bytes")
    return size


def check_strides(strides: Sequence[int], rank: int, where: str) -> None:
    if len(strides) != rank:
        raise MemplanError("Schema", f"{where} has {len(strides)} strides for {rank} dimensions")
    if min(strides, default=0) < 0:
        raise MemplanError("BufferSize", f"{where} has a negative stride in {list(strides)}")


def _strided_elements(shape: Sequence[int], strides: Sequence[int], padded: bool) -> int:
    axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size > 1]
    # Where windows overlap, the last element lies beyond every size x stride.
    reach = 1 + sum((size - 1) * stride for size, stride in axes)
    return max([reach, *(size * stride for size, stride in axes)]) if padded else reach
