"""Random nodes whose output sizes involve rounding, padding or broadcasting."""

import numpy as np
import onnx
from onnx import TensorProto, helper

MAKERS = {}
AUTO_PADS = ("NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


class Case:
    """One random model: its dice, its operator set, and the nodes and tensors so far."""

    def __init__(self, op, dice):
        make, opsets = MAKERS[op]
        self.op, self.dice, self.opset = op, dice, dice.choice(opsets)
        self.nodes, self.weights, self.feeds = [], [], {}
        make(self)

    def ints(self, count, low, high):
        return [self.dice.randint(low, high) for _ in range(count)]

    def maybe(self, value, since=1):
        return value if self.opset >= since and self.dice.random() < 0.5 else None

    def axes(self, rank, since=11):
        axes = self.dice.sample(range(rank), self.dice.randint(1, rank))
        return [axis - (self.maybe(rank, since) or 0) for axis in axes]

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [self.maybe(1) or size for size in shape[self.dice.randint(0, len(shape)) :]]

    def input(self, shape, dtype="f4"):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = np.ones(shape, dtype)
        return name

    def constant(self, value, dtype="i8"):
        if value is None:
            return ""
        name = f"c{len(self.weights)}"
        self.weights.append(onnx.numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def node(self, *inputs, op=None, outputs=1, **attributes):
        domain, _, op = (op or self.op).rpartition(".")
        made = [f"t{len(self.nodes)}_{port}" for port in range(outputs)]
        while not inputs[-1]:
            inputs = inputs[:-1]
        self.nodes.append(helper.make_node(op, inputs, made, domain=domain, **attributes))
        return made[0]

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feeds.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def makes(ops, *opsets):
    def register(make):
        MAKERS.update(dict.fromkeys(ops.split(), (make, opsets)))
        return make

    return register


def window(c, dilated_since=1, rank=None):
    """The sides of an image, and the attributes of a window that slides over it."""
    rank = rank or c.dice.choice([1, 2, 2, 3])
    kernel, auto_pad = c.ints(rank, 1, 4), c.dice.choice(AUTO_PADS)
    pads = [c.dice.randrange(side) for side in kernel * 2]
    return c.ints(rank, 1, 12), {
        "kernel_shape": kernel,
        "auto_pad": auto_pad,
        "pads": c.maybe(pads) if auto_pad == "NOTSET" else None,
        "strides": c.maybe(c.ints(rank, 1, 4)),
        "dilations": c.maybe(c.ints(rank, 1, 3), dilated_since),
    }


@makes("Conv ConvInteger QLinearConv com.microsoft.FusedConv", 10, 11, 22)
def convolution(c):
    sides, attributes = window(c)
    group, dtype = c.dice.randint(1, 2), "u1" if c.op in ("ConvInteger", "QLinearConv") else "f4"
    x = c.input([2, 2 * group, *sides], dtype)
    w = c.input([3 * group, 2, *attributes["kernel_shape"]], dtype)
    attributes["kernel_shape"] = c.maybe(attributes["kernel_shape"])
    scale = c.constant(1, "f4"), c.constant(0, "u1")
    inputs = (x, *scale, w, *scale, *scale) if c.op == "QLinearConv" else (x, w)
    c.node(*inputs, group=group, activation="Relu" if "Fused" in c.op else None, **attributes)


@makes("ConvTranspose", 7, 11, 22)
def transposed_convolution(c):
    sides, attributes = window(c)
    strides, group = attributes["strides"] or [1] * len(sides), c.dice.randint(1, 2)
    x, w = c.input([1, 2, *sides]), c.input([2, 3, *attributes["kernel_shape"]])
    wanted = [
        side * stride + c.dice.randint(-1, 1) for side, stride in zip(sides, strides, strict=True)
    ]
    wanted = c.maybe([1, 3 * group, *wanted]) or wanted
    extra = c.maybe([c.dice.randrange(stride) for stride in strides])
    c.node(
        x, w, group=group, output_padding=extra, output_shape=c.maybe(c.maybe(wanted)), **attributes
    )


@makes("MaxPool AveragePool LpPool", 8, 10, 11, 12, 18, 19, 21, 22)
def pool(c):
    dilated, ceiled = {"MaxPool": (10, 10), "AveragePool": (19, 10), "LpPool": (18, 18)}[c.op]
    sides, attributes = window(c, dilated)
    if attributes["auto_pad"].startswith("SAME"):
        attributes["dilations"] = None  # ONNX Runtime then makes less than the standard says
    attributes["pads"] = attributes["pads"] or c.maybe([0] * 2 * len(sides))  # beside auto_pad too
    outputs = c.dice.randint(1, 2) if c.op == "MaxPool" else 1
    c.node(c.input([1, 2, *sides]), outputs=outputs, ceil_mode=c.maybe(1, ceiled), **attributes)


@makes("com.microsoft.QLinearAveragePool com.microsoft.NhwcMaxPool", 17)
def quantized_pool(c):
    sides, attributes = window(c, dilated_since=99)
    sides = [side + 3 for side in sides]  # the kernel crashes if its output is empty
    scales = (c.constant(1, "f4"), c.constant(0, "u1")) * 2 if "Average" in c.op else ()
    last = c.maybe(1) if scales else None
    x = c.input([1, *sides, 2] if last or not scales else [1, 2, *sides], "u1")
    c.node(x, *scales, ceil_mode=c.maybe(1), channels_last=last, **attributes)


@makes("com.microsoft.QLinearGlobalAveragePool", 17)
def quantized_global_pool(c):
    scales = (c.constant(1, "f4"), c.constant(0, "u1")) * 2
    c.node(c.input(c.ints(4, 1, 5), "u1"), *scales, channels_last=c.dice.randint(0, 1))


@makes("MaxUnpool", 9, 11, 22)
def unpool(c):
    sides, attributes = window(c, dilated_since=99)
    del attributes["auto_pad"]
    shape = [1, 2, *sides]
    wanted = c.maybe([1, 2, *(4 * side + c.dice.randint(0, 3) for side in sides)])
    c.node(c.input(shape), c.constant(np.zeros(shape)), c.constant(wanted), **attributes)


@makes("DeformConv", 19, 22)
def deformable_convolution(c):
    side, kernel, stride, pad = c.dice.randint(4, 9), *c.ints(2, 1, 3), c.dice.randint(0, 1)
    out = (side + 2 * pad - kernel) // stride + 1
    x, w = c.input([1, 2, side, side]), c.input([3, 2, kernel, kernel])
    c.node(x, w, c.input([1, 2 * kernel**2, out, out]), strides=[stride] * 2, pads=[pad] * 4)


@makes("RoiAlign MaxRoiPool", 10, 16, 22)
def region_pool(c):
    x, (count, height, width) = c.input([1, 2, 8, 8]), c.ints(3, 1, 4)
    if c.op == "MaxRoiPool":
        c.node(x, c.constant(np.zeros((count, 5)), "f4"), pooled_shape=[height, width])
    else:
        rois = c.input([count, 4]), c.constant([0] * count)
        c.node(x, *rois, output_height=height, output_width=width)


def scale(c, side, least):
    """Often one whose product with the side is a whole number, but for rounding."""
    wanted = c.dice.choice([c.dice.randint(1, 30) / 10, c.dice.randint(1, 3 * side) / side])
    return max(least, wanted)


@makes("Upsample", 7, 9)
def upsample(c):
    shape = [1, 2, *(c.dice.choice([10, 20, c.dice.randint(1, 40)]) for _ in "hw")]
    scales = [1.0, 1.0, *(scale(c, side, 1.0) for side in shape[2:])]
    if c.opset < 9:
        c.node(c.input(shape), scales=scales)
    else:
        c.node(c.input(shape), c.constant(scales, "f4"))


@makes("Resize", 10, 11, 13, 18, 19)
def resize(c):
    shape = [1, 2, *(c.dice.choice([10, 20, c.dice.randint(1, 40)]) for _ in "hw")]
    axes = c.maybe(c.dice.choice([[2, 3], [3, 2], [-1], [-2, -1]]), 18)
    x, chosen = c.input(shape), axes or range(4)
    if c.maybe(True, 11):
        sizes = [c.dice.randint(1, 40) if axis % 4 > 1 else shape[axis] for axis in chosen]
        # Along a negative axis, ONNX Runtime's policy is not the standard's.
        policy = axes and c.dice.choice(["not_larger", "not_smaller"] * (axes[0] > 0) + ["stretch"])
        none = c.constant([] if c.opset < 13 else c.maybe([]), "f4")
        c.node(x, none, none, c.constant(sizes), axes=axes, keep_aspect_ratio_policy=policy)
        return
    scales = c.constant([scale(c, shape[a], 0.1) if a % 4 > 1 else 1 for a in chosen], "f4")
    mode = c.maybe(c.dice.choice(["align_corners", "tf_crop_and_resize"]), 11)
    region = [end if a % 4 > 1 else round(end) for end in (0.25, 0.75) for a in chosen]
    roi = [c.constant(region, "f4")] * (c.opset >= 11)
    c.node(x, *roi, scales, axes=axes, mode="linear", coordinate_transformation_mode=mode)


@makes("Pad", 7, 11, 13, 18, 19, 21)
def pad(c):
    shape = c.ints(c.dice.randint(1, 4), 2, 7)
    axes = c.maybe(c.axes(len(shape)), 18)
    x, pads = c.input(shape), c.ints(2 * len(axes or shape), -1, 3)
    mode = c.maybe(c.dice.choice(["edge", "reflect"]))
    if c.opset < 11:
        c.node(x, pads=pads, mode=mode)
    else:
        c.node(x, c.constant(pads), "", c.constant(axes), mode=mode)


@makes("CenterCropPad", 18)
def center_crop(c):
    axes = c.maybe(c.axes(3))
    c.node(c.input(c.ints(3, 1, 7)), c.constant(c.ints(len(axes or "hwc"), 1, 9)), axes=axes)


@makes("Slice", 9, 10, 11, 13)
def slice_(c):
    shape = c.ints(c.dice.randint(1, 3), 0, 9)
    axes = c.maybe(c.axes(len(shape)))
    ends = [*range(-11, 12), *[2**63 - 1, -(2**63), 2**31 - 1, -(2**31)] * 2]
    starts, ends = (c.dice.choices(ends, k=len(axes or shape)) for _ in "se")
    steps = c.maybe(c.dice.choices([-3, -2, -1, -1, 1, 2, 3, 20], k=len(ends)))
    if c.opset < 10:
        c.node(c.input(shape), starts=starts, ends=ends, axes=axes)
    else:
        c.node(c.input(shape), *map(c.constant, (starts, ends, axes, steps)))


@makes("Split", 7, 11, 13, 18)
def split(c):
    parts = c.ints(c.dice.randint(1, 4), 0, 4)
    x, given = c.input([2, sum(parts)]), c.maybe(parts)
    if c.opset < 13:
        c.node(x, outputs=len(parts), axis=1, split=given)
    else:
        count = len(parts) if c.opset >= 18 and not given else None
        c.node(x, c.constant(given), outputs=len(parts), axis=-1, num_outputs=count)


@makes("SplitToSequence", 11, 24)
def split_to_sequence(c):
    x, part = c.input([c.dice.randint(1, 9), 3]), c.constant(c.maybe(c.dice.randint(1, 4)))
    parts = c.node(x, part, keepdims=c.maybe(0))
    if c.maybe(True):
        c.node(parts, c.constant(c.dice.choice([0, -1])), op="SequenceAt")
    else:
        c.node(parts, op="ConcatFromSequence", axis=0, new_axis=c.maybe(1))


@makes("Range", 11)
def range_(c):
    dtype = c.dice.choice(["f4", "f4", "f8", "i4", "i8", "i2"])
    unit = c.dice.choice([0.1, 0.3, 1 / 3]) if "f" in dtype else 1
    start, count, step = c.dice.randint(-9, 9), c.dice.randint(-2, 30), c.dice.choice([-2, 1, 3])
    limit = start + count * step + c.dice.choice([0, 0, 1])
    numbers = c.node(*(c.constant(each * unit, dtype) for each in (start, limit, step)))
    c.node(c.input([1]), c.node(numbers, op="Cast", to=TensorProto.FLOAT), op="Add")


@makes("Div Mod Round Ceil Floor Pow Sqrt", 11, 14, 21)
def computed_shape(c):
    """A size that the model works out from another, as exporters write `x.shape[0] // 2`."""
    x = c.input([c.dice.randint(1, 30)])
    whole = c.op in ("Div", "Mod", "Pow") and c.maybe(True)
    size = c.node(c.node(x, op="Shape"), c.constant([c.dice.choice([0, 15])]), op="Sub")
    if not whole:
        size = c.node(size, op="Cast", to=TensorProto.FLOAT)
        size = c.node(size, c.constant(c.dice.choice([0.5, 0.7, 1.3]), "f4"), op="Mul")
    if c.op in ("Div", "Mod", "Pow"):
        other = c.constant(
            2 if c.op == "Pow" else c.dice.choice([-4, 2, 3]), "i8" if whole else "f4"
        )
        size = c.node(size, other, fmod=(c.maybe(1) if whole else 1) if c.op == "Mod" else None)
    else:
        size = c.node(c.node(size, op="Abs") if c.op == "Sqrt" else size)
    size = c.node(c.node(size, op="Cast", to=TensorProto.INT64), c.constant([20]), op="Add")
    c.node(c.input([1]), size, op="Expand")


@makes("Add Sub Mul Less Equal GreaterOrEqual Max Min Sum Mean Where PRelu", 8, 12, 13, 16, 21)
def elementwise(c):
    shape = c.ints(c.dice.randint(0, 4), 0, 4)
    count = c.dice.randint(1, 3) if c.op in ("Max", "Min", "Sum", "Mean") else 2
    condition = [c.input(c.narrowed(shape), "?")] if c.op == "Where" else []
    c.node(*condition, *(c.input(c.narrowed(shape)) for _ in range(count)))


@makes("And Or Xor BitwiseAnd BitwiseOr BitwiseXor BitShift", 18)
def logical(c):
    shape, dtype = c.ints(3, 0, 4), "u4" if "Bit" in c.op else "?"
    inputs = (c.input(c.narrowed(shape), dtype) for _ in "ab")
    c.node(*inputs, direction="LEFT" if c.op == "BitShift" else None)


@makes("com.microsoft.QLinearAdd com.microsoft.QLinearMul com.microsoft.QLinearWhere", 17)
def quantized_elementwise(c):
    shape, scale = c.ints(3, 1, 4), (c.constant(1, "f4"), c.constant(0, "u1"))
    a, b = (c.input(c.narrowed(shape), "u1") for _ in "ab")
    condition = [c.input(c.narrowed(shape), "?")] if "Where" in c.op else []
    c.node(*condition, a, *scale, b, *scale, *scale)


@makes("Expand Tile", 8, 13)
def expand(c):
    shape = c.ints(c.dice.randint(1, 4), 0, 4)
    if c.op == "Tile":
        c.node(c.input(shape), c.constant(c.ints(len(shape), 0, 3)))
    else:
        c.node(c.input(c.narrowed(shape)), c.constant(c.narrowed(shape)))


@makes("MatMul MatMulInteger QLinearMatMul com.microsoft.FusedMatMul", 10, 13, 21)
def product(c):
    batch, (m, k, n) = c.ints(2, 1, 3), c.ints(3, 1, 4)
    dtype = "u1" if c.op in ("MatMulInteger", "QLinearMatMul") else "f4"
    a, b = (
        c.input(c.maybe(c.maybe([k])) or c.narrowed(batch) + s, dtype) for s in ([m, k], [k, n])
    )
    scale = c.constant(1, "f4"), c.constant(0, "u1")
    c.node(*((a, *scale, b, *scale, *scale) if c.op == "QLinearMatMul" else (a, b)))


@makes("Gemm", 7, 11, 13)
def gemm(c):
    (m, k, n), (turn_a, turn_b) = c.ints(3, 1, 4), c.ints(2, 0, 1)
    a, b = c.input([k, m] if turn_a else [m, k]), c.input([n, k] if turn_b else [k, n])
    c.node(a, b, c.input(c.narrowed([m, n])), transA=turn_a, transB=turn_b)


@makes("Einsum", 12, 21)
def einsum(c):
    sizes, batch = dict(zip("ijkB", c.ints(4, 2, 5), strict=True)), c.maybe(c.ints(2, 2, 3))
    terms = [
        "".join(c.dice.choices("ijkB", k=c.dice.randint(1, 3))) for _ in range(c.dice.randint(1, 3))
    ]
    inputs = []
    for term in terms:
        own = {letter: c.maybe(c.maybe(1)) or size for letter, size in sizes.items()}
        inputs.append(c.input([c.maybe(1) or n for n in batch or ()] + [own[x] for x in term]))
    letters, dots = sorted(set("".join(terms))), "..." if batch else ""
    result = " -> " + dots + "".join(c.dice.sample(letters, c.dice.randint(0, len(letters))))
    c.node(*inputs, equation=", ".join(dots + term for term in terms) + (c.maybe(result) or ""))


@makes("ReduceSum ReduceMean ReduceMax ReduceL2 ReduceLogSumExp", 7, 11, 13, 18, 20)
def reduction(c):
    x, axes, keep = c.input(c.ints(3, 1, 4)), c.maybe(c.axes(3)), c.maybe(0)
    if c.opset < (13 if c.op == "ReduceSum" else 18):
        c.node(x, axes=axes, keepdims=keep)
    else:
        c.node(x, c.constant(axes or c.maybe([])), keepdims=keep, noop_with_empty_axes=c.maybe(1))


@makes("Reshape Squeeze", 13, 14, 21)
def reshape(c):
    shape = c.ints(3, 1, 3)
    if c.op == "Reshape":
        wanted = c.dice.choice([[0, -1], [-1], [0, 0, -1, 1], [-1, shape[2]]])
    else:
        wanted = c.maybe([axis for axis, size in enumerate(shape) if size == 1 and c.maybe(True)])
    c.node(c.input(shape), c.constant(wanted))


@makes("DepthToSpace SpaceToDepth", 7, 11, 13)
def blocks(c):
    block, sides = c.dice.randint(1, 3), c.ints(3, 1, 3)
    factors = [block**2, 1, 1] if c.op == "DepthToSpace" else [1, block, block]
    c.node(c.input([1, *np.multiply(sides, factors)]), blocksize=block)


@makes("Col2Im", 18)
def columns_to_image(c):
    image, block, strides, pad = c.ints(2, 4, 9), c.ints(2, 1, 3), c.ints(2, 1, 3), c.maybe(1) or 0
    count = np.prod((np.array(image) + 2 * pad - block) // strides + 1)
    x = c.input([1, 2 * np.prod(block), count])
    c.node(x, c.constant(image), c.constant(block), strides=strides, pads=[pad] * 4)


@makes("GridSample AffineGrid", 20, 22)
def grid(c):
    sides = c.ints(c.dice.randint(2, 3), 1, 5)
    if c.op == "AffineGrid":
        c.node(c.input([2, len(sides), len(sides) + 1]), c.constant([2, 3, *sides]))
    else:
        c.node(c.input([2, 3, *c.ints(len(sides), 1, 4)]), c.input([2, *sides, len(sides)]))


@makes("STFT", 17)
def short_time_transform(c):
    length, step = c.dice.randint(2, 9), c.dice.randint(1, 5)
    x, window = c.input([2, c.dice.randint(9, 40), 1]), c.maybe(c.constant([1] * length, "f4"))
    frame = c.constant(c.maybe(length) if window else length)
    c.node(x, c.constant(step), window or "", frame, onesided=c.maybe(c.dice.randint(0, 1)))


@makes("DFT", 17, 20)
def transform(c):
    x, length = c.input([2, *c.ints(2, 2, 9), c.dice.randint(1, 2)]), c.maybe(c.dice.randint(2, 12))
    axis, options = (
        c.maybe(c.dice.choice([1, 2, -2])),
        {"onesided": c.maybe(1), "inverse": c.maybe(1)},
    )
    if c.opset < 20:
        c.node(x, c.constant(length), axis=axis, **options)
    else:
        c.node(x, c.constant(length), c.constant(axis), **options)


@makes("HannWindow HammingWindow BlackmanWindow MelWeightMatrix", 17)
def signal_table(c):
    inputs = [c.constant(c.dice.randint(2, 9))]
    if c.op == "MelWeightMatrix":
        inputs += [c.constant(c.dice.randint(8, 17)), c.constant(8000)]
        inputs += [c.constant(hertz, "f4") for hertz in (0, 3000)]
    c.node(c.input([1]), c.node(*inputs), op="Add")


@makes("OneHot", 9, 11)
def one_hot(c):
    depth = c.constant(c.dice.choice([3, [4], 2.7]), c.dice.choice(["f4", "i8"]))
    c.node(c.input([2, 5], "i8"), depth, c.constant([0, 1], "f4"), axis=c.dice.randint(-2, 2))


@makes("GatherND", 11, 12, 13)
def gather(c):
    batch, indices = c.maybe(1, 12), np.zeros((2, 3, c.dice.randint(1, 2)))
    c.node(c.input([2, *c.ints(3, 1, 4)]), c.constant(indices), batch_dims=batch)


@makes("RNN GRU LSTM", 7, 14, 22)
def recurrence(c):
    hidden, ways, gates = (
        c.dice.randint(1, 4),
        c.dice.randint(1, 2),
        {"RNN": 1, "GRU": 3}.get(c.op, 4),
    )
    inputs = [[*c.ints(2, 1, 4), 3], [ways, gates * hidden, 3], [ways, gates * hidden, hidden]]
    direction = "bidirectional" if ways == 2 else None
    c.node(*map(c.input, inputs), outputs=2 + (gates == 4), hidden_size=hidden, direction=direction)


@makes("LayerNormalization SimplifiedLayerNormalization", 14, 17)
def normalization(c):
    shape, axis = c.ints(3, 1, 4), c.dice.randint(-3, 2)
    outputs = c.dice.randint(1, 2 if "Simplified" in c.op else 3)
    x = c.input(shape, "f2" if c.opset < 17 and outputs == 1 else "f4")
    c.node(x, c.input(shape[axis:]), axis=axis, outputs=outputs)


@makes("BatchNormalization", 9, 15)
def batch_normalization(c):
    x, each = c.input([2, 3, c.dice.randint(1, 4)]), [c.input([3]) for _ in range(4)]
    c.node(x, *each, outputs=5 if c.opset < 14 else 3, training_mode=1 if c.opset >= 14 else None)


@makes("Attention", 23, 24)
def attention(c):
    (length, new, past), (size, width), heads = (
        c.ints(3, 1, 4),
        c.ints(2, 2, 4),
        c.dice.choice([2, 4]),
    )
    shapes = [[1, heads, length, size], [1, 2, new, size], [1, 2, new, width]]
    counts = c.maybe({"q_num_heads": heads, "kv_num_heads": 2}) or {}
    inputs = [c.input([1, s[2], s[1] * s[3]] if counts else s) for s in shapes]
    cache = c.maybe(True) and ["", c.input([1, 2, past, size]), c.input([1, 2, past, width])]
    c.node(*inputs, *(cache or ()), outputs=c.dice.choice([1, 3, 4]), **counts)


@makes("com.microsoft.Attention", 17)
def fused_attention(c):
    (batch, length), past = c.ints(2, 1, 3), c.maybe(c.dice.randint(1, 5))
    inputs = [c.input(shape) for shape in ([batch, length, 8], [8, 48], [48])]
    cache = c.input([2, batch, 2, past, 8]) if past else ""
    c.node(*inputs, "", cache, outputs=2 if past else c.dice.randint(1, 2), num_heads=2)


@makes("com.microsoft.MultiHeadAttention", 17)
def multi_head_attention(c):
    (length, new, past), width = c.ints(3, 1, 4), c.dice.choice([4, 8])
    split = c.maybe(True)
    shapes = ([1, 2, new, size] if split else [1, new, 2 * size] for size in (8, width))
    cache = not split and c.maybe(True) and [c.input([1, 2, past, size]) for size in (8, width)]
    inputs = c.input([1, length, 16]), *map(c.input, shapes), "", "", "", *(cache or ())
    c.node(*inputs, outputs=c.dice.choice([1, 3, 4] if split else [3, 4]), num_heads=2)


@makes("com.microsoft.GroupQueryAttention", 17)
def group_query_attention(c):
    length, seen, spare = c.dice.randint(1, 3), c.dice.randint(0, 4), c.maybe(9) or 0
    widths = c.maybe([64, 0, 0]) or [32, 16, 16]
    inputs = [c.input([1, length, width]) if width else "" for width in widths]
    past, total = c.input([1, 2, seen + spare, 8]), seen + length
    inputs += [past, past, c.constant([total - 1], "i4"), c.constant(total, "i4")]
    scores = c.maybe(1)
    c.node(*inputs, outputs=3 + (scores or 0), num_heads=4, kv_num_heads=2, qk_output=scores)


@makes("com.microsoft.GatherBlockQuantized", 21)
def quantized_gather(c):
    bits, blocks = c.dice.choice([4, 8]), c.dice.randint(1, 3)
    table, scales = c.input([5, blocks * 2 * bits], "u1"), c.input([5, blocks])
    indices = c.input(c.ints(c.dice.randint(1, 2), 1, 4), "i8")
    c.node(table, indices, scales, bits=bits, block_size=16, quantize_axis=1)
