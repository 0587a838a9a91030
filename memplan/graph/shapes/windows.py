"""Shape rules for operators that slide a window: convolution and pooling."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from memplan.graph.items import Tensor
from memplan.graph.shapes.arguments import Attributes, Output, number, same, shapes_of
from memplan.graph.sizes import Shape

_LAYOUTS = {
    **dict.fromkeys(("NCHW", "NCW", "NCDHW", "NCX"), "first"),
    **dict.fromkeys(("NHWC", "NWC", "NDHWC", "NXC"), "last"),
}
_WEIGHT_LAYOUTS = {
    **dict.fromkeys(("OIHW", "OIX"), "OIX"),
    **dict.fromkeys(("OHWI", "OXI"), "OXI"),
    **dict.fromkeys(("HWIO", "XIO"), "XIO"),
    **dict.fromkeys(("IOHW", "IOX"), "IOX"),
    **dict.fromkeys(("HWOI", "XOI"), "XOI"),
}
_PADDINGS = {
    **dict.fromkeys(("SAME", "SAME_UPPER", "SAME_LOWER"), "same"),
    "VALID": "valid",
    **dict.fromkeys(("NOTSET", "NONE"), "given"),
}


class _FeatureMap(NamedTuple):
    batch: int | str
    channels: int | str
    space: Shape
    channels_last: bool

    @classmethod
    def read(cls, shape: Shape, given: Attributes) -> _FeatureMap:
        if len(shape) < 3:
            raise ValueError("it needs a batch, channels and at least one more dimension")
        if given.choice("layout", "data_format", among=_LAYOUTS, default="first") == "last":
            return cls(shape[0], shape[-1], shape[1:-1], True)
        return cls(shape[0], shape[1], shape[2:], False)

    def shaped(self, channels: int | str, space: Sequence[int | str]) -> Shape:
        if self.channels_last:
            return (self.batch, *space, channels)
        return (self.batch, channels, *space)


class _Filter(NamedTuple):
    """How a window slides along one axis. `pads` is `None` for "same" padding."""

    span: int
    stride: int
    pads: tuple[int, int] | None

    def positions(self, size: int | str, round_up: bool = False) -> int | str:
        if self.stride == 1 and (self.pads is None or sum(self.pads) == self.span - 1):
            return size
        if self.pads is None:
            return -(-number(size) // self.stride)
        room = number(size) + sum(self.pads) - self.span
        steps = -(-room // self.stride) if round_up else room // self.stride
        if steps < 0:
            raise ValueError(f"a window of {self.span} does not fit in {size}")
        return steps + 1


def _per_axis(given: Attributes, rank: int, least: int, *names: str) -> list[int]:
    values = given.integers(*names, repeat=rank) or [least] * rank
    if len(values) != rank or min(values) < least:
        raise ValueError(f"the attribute {names[0]!r} needs {rank} numbers of at least {least}")
    return values


def _pads(given: Attributes, rank: int) -> Sequence[tuple[int, int] | None]:
    names = ("pads", "padding")
    worded = names if isinstance(given.get(*names), str) else ()
    mode = given.choice(*worded, "auto_pad", among=_PADDINGS, default="given")
    if mode == "same":
        return [None] * rank
    if mode == "valid" or worded:
        return [(0, 0)] * rank
    pads = given.integers(*names, repeat=rank) or [0] * rank
    if len(pads) not in (rank, 2 * rank):
        raise ValueError(f"the attribute 'pads' needs {rank} or {2 * rank} numbers")
    return list(zip(pads[:rank], pads[-rank:], strict=True))


def _windows(kernel: Sequence[int | str], given: Attributes) -> list[_Filter]:
    rank = len(kernel)
    strides = _per_axis(given, rank, 1, "strides", "stride")
    dilations = _per_axis(given, rank, 1, "dilations", "dilation")
    return [
        _Filter((number(size) - 1) * dilation + 1, stride, pads)
        for size, stride, dilation, pads in zip(
            kernel, strides, dilations, _pads(given, rank), strict=True
        )
    ]


def _filters(
    weights: Shape, image: _FeatureMap, given: Attributes, default: str
) -> tuple[int, int, list[_Filter]]:
    """The output channels and the input channels of the weights, and their windows."""
    same(len(image.space) + 2, len(weights), "the ranks of the input and the weights")
    layout = given.choice("weights_layout", among=_WEIGHT_LAYOUTS, default=default)
    axes = layout.replace("X", "X" * len(image.space))
    kernel = [size for size, axis in zip(weights, axes, strict=True) if axis == "X"]
    stated = given.integers("kernel_shape", "kernel", "kernel_size", repeat=len(kernel))
    if stated not in (None, kernel):
        raise ValueError(f"the kernel {stated} is not that of the weights, {kernel}")
    outputs, inputs = (number(weights[axes.index(axis)]) for axis in "OI")
    return outputs, inputs, _windows(kernel, given)


def _groups(given: Attributes, channels: int) -> int:
    groups = given.integer("groups", "group", default=1)
    if groups < 1 or channels % groups:
        raise ValueError(f"{channels} channels do not divide into {groups} groups")
    return groups


def convolution(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    shape, weights, *_ = shapes_of(inputs, 2, 3)
    given = Attributes(attributes)
    image = _FeatureMap.read(shape, given)
    made, taken, windows = _filters(weights, image, given, "OXI" if image.channels_last else "OIX")
    same(image.channels, taken * _groups(given, made), "the channels of the input and the weights")
    given.refuse_others()
    space = [window.positions(size) for window, size in zip(windows, image.space, strict=True)]
    return [(image.shaped(made, space), inputs[0].dtype)]


def transposed_convolution(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    shape, weights, *_ = shapes_of(inputs, 2, 3)
    given = Attributes(attributes)
    image = _FeatureMap.read(shape, given)
    made, taken, windows = _filters(weights, image, given, "OXI" if image.channels_last else "IOX")
    same(image.channels, taken, "the channels of the input and the weights")
    channels = made * _groups(given, taken)
    extras = _per_axis(given, len(windows), 0, "output_padding")
    given.refuse_others()
    space = [
        size * stride if pads is None else (size - 1) * stride + span - sum(pads) + extra
        for size, (span, stride, pads), extra in zip(
            map(number, image.space), windows, extras, strict=True
        )
    ]
    if min(space) < 0:
        raise ValueError("the pads are larger than the output")
    return [(image.shaped(channels, space), inputs[0].dtype)]


def pool(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    """With `ceil_mode`, a last window that holds only padding is counted: some runtimes make it."""
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    image = _FeatureMap.read(shape, given)
    names = ("kernel", "kernel_shape", "kernel_size")
    if given.get(*names) is None:
        raise ValueError("it needs the attribute 'kernel'")
    windows = _windows(_per_axis(given, len(image.space), 1, *names), given)
    round_up = given.flag("ceil_mode")
    given.refuse_others()
    space = [
        each.positions(size, round_up) for each, size in zip(windows, image.space, strict=True)
    ]
    return [(image.shaped(image.channels, space), inputs[0].dtype)]


def global_pool(inputs: Sequence[Tensor], attributes: Mapping[str, Any]) -> list[Output]:
    (shape,) = shapes_of(inputs, 1, 1)
    given = Attributes(attributes)
    image = _FeatureMap.read(shape, given)
    given.refuse_others()
    return [(image.shaped(image.channels, [1] * len(image.space)), inputs[0].dtype)]
