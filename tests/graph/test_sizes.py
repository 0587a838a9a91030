import pytest

from memplan.core.errors import MemplanError
from memplan.graph.sizes import known_dtype, shape_bytes


@pytest.mark.parametrize(
    ("shape", "dtype", "strides", "expected"),
    [
        ([2, 3], "float32", None, 24),
        ([], "int64", None, 8),
        ([], "int4", None, 1),
        ([3, 3], "u4", None, 5),
        ([5], "int2", None, 2),
        ([4, 0, 2**60], "f32", None, 0),
        ([4, 0], "f32", [8, 1], 0),
        ([4, 6], "f16", [8, 1], 64),
        ([4, 6], "f16", [1, 4], 48),
        ([1, 6], "int8", [999, 1], 6),
        ([4, 6], "int8", [0, 0], 1),
        ([3, 3], "int8", [1, 1], 5),
    ],
)
def test_bytes(shape, dtype, strides, expected):
    assert shape_bytes(shape, dtype, strides) == expected


def test_each_tool_spells_types_its_own_way():
    assert {known_dtype(name) for name in ("FLOAT", "f32", "Float32", "fp32")} == {"float32"}
    assert known_dtype("FLOAT8E4M3FN") == known_dtype("f8_e4m3")
    assert known_dtype("string") is None


@pytest.mark.parametrize(
    ("shape", "dtype", "strides", "message"),
    [
        ([2], "flaot32", None, "did you mean 'float32'"),
        ([-2], "int8", None, "negative dimension"),
        ([2], "int8", [-1], "negative stride"),
        ([2, 2], "int8", [1], "1 strides for 2 dimensions"),
        ([2**31] * 10_000, "int2", None, "limit"),
    ],
)
def test_refusals(shape, dtype, strides, message):
    with pytest.raises(MemplanError, match=f"tensor 'x' .*{message}"):
        shape_bytes(shape, dtype, strides, where="tensor 'x'")
