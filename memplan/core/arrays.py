"""The columns of a problem, read from a caller's lists or arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from memplan.core.errors import MemplanError
from memplan.core.fields import ACCESSES, ALIGNMENT, SIZE, TIME
from memplan.core.limits import check_buffer_count
from memplan.core.units import quote

PLACE = "from_arrays"
_RULES = {
    "lower": ("Lifetime", TIME),
    "upper": ("Lifetime", TIME),
    "size": ("BufferSize", SIZE),
    "alignment": ("Alignment", ALIGNMENT),
    "accesses": ("Accesses", ACCESSES),
}


def read_arrays(
    lower: ArrayLike,
    upper: ArrayLike,
    size: ArrayLike,
    ids: Sequence[str] | None,
    alignment: ArrayLike | None,
    banks: Sequence[object] | None,
    accesses: ArrayLike | None,
) -> dict[str, Any]:
    given = {"lower": _vector("lower", lower), "upper": _vector("upper", upper)}
    given["size"] = _vector("size", size)
    count = len(given["size"])
    check_buffer_count(count, PLACE)
    for name, values in (("alignment", alignment), ("accesses", accesses)):
        if values is not None:
            given[name] = _vector(name, np.full(count, values) if np.isscalar(values) else values)
    names = list(map(str, range(count))) if ids is None else _vector("ids", ids).tolist()
    for name, length in [*((name, len(each)) for name, each in given.items()), ("ids", len(names))]:
        if length != count:
            raise MemplanError(
                "BufferCount", f"{PLACE}: {name} has {length} entries, but size has {count}"
            )
    columns = {name: _column(name, values, names) for name, values in given.items()}
    listed = {} if banks is None else {"banks": _vector("banks", banks).tolist()}
    return {"ids": names, **listed, **columns}


def _vector(name: str, values: object) -> np.ndarray:
    # NumPy would turn a list's True into 1, and its large ints into floats.
    vector = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
    if vector.ndim != 1:
        raise MemplanError("Schema", f"{PLACE}: {name} must be a list or a one-dimensional array")
    return vector


def _column(name: str, values: np.ndarray, ids: Sequence[str]) -> NDArray[np.int64]:
    """Check and copy the values, so that the caller's array cannot change the problem later."""
    code, rule = _RULES[name]
    plain = values.dtype.kind in "iu" or set(map(type, values)) <= {int}
    if plain and ((values >= rule.low) & (values <= rule.high)).all():
        return values.astype(np.int64)
    column = np.empty(len(values), dtype=np.int64)
    for row, value in enumerate(values.tolist()):
        try:
            column[row] = rule.convert(value)
        except ValueError as error:
            where = f"{PLACE}: {name}[{row}] (id {quote(ids[row])})"
            raise MemplanError(code, f"{where}: {quote(value)} {error}") from None
    return column
