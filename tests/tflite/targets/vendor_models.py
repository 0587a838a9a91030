"""Models of one operator, for each operator that a vendor's library replaces.

A `kind` is the type of the activations, or "int4" for int8 activations with int4 weights.
"""

import numpy as np

from models.tflite_builder import Operator, Subgraph, build

BIAS_TYPES = {"float32": "float32", "int8": "int32", "int4": "int32", "int16": "int64"}


class Model(Subgraph):
    """A subgraph whose tensors get the types and the scales that suit its kind."""

    def __init__(self, kind):
        super().__init__()
        self.kind, self.dtype = kind, "int8" if kind == "int4" else kind
        self.random = np.random.default_rng(0)

    def add(self, shape, dtype, scale, zero=0, channels=1, **rest):
        if self.kind not in ("float32", "int32"):
            rest["quantization"] = [scale] * channels, [zero] * channels
        return self.tensor(f"t{len(self.tensors)}", shape, dtype, **rest)

    def source(self, shape, zero=0):
        self.inputs.append(self.add(shape, self.dtype, 1 / 64, zero))
        return self.inputs[-1]

    def weights(self, shape, channel_axis=None, dtype=None):
        dtype = dtype or {"int16": "int8"}.get(self.kind, self.kind)
        data = self.random.integers(-7, 8, shape).astype("int8" if dtype == "int4" else dtype)
        if dtype == "int4":
            data = data.ravel()[: (data.size + 1) // 2]
        channels = 1 if channel_axis is None else shape[channel_axis]
        return self.add(
            shape, dtype, 1 / 16, 0, channels, data=data, quantized_dimension=channel_axis or 0
        )

    def bias(self, size, per_channel=False):
        data = self.random.integers(-99, 99, size).astype(BIAS_TYPES[self.kind])
        return self.add([size], data.dtype.name, 1 / 1024, 0, size if per_channel else 1, data=data)

    def integers(self, values):
        return self.constant(f"t{len(self.tensors)}", np.array(values, np.int32))

    def finish(self, name, inputs, shape, table=None, scale=1 / 64, zero=0, **fields):
        self.outputs.append(self.add(shape, self.dtype, scale, zero))
        self.operators.append(Operator(name, inputs, self.outputs, table and (table, fields)))
        return build(self)


def slide(shape, size, stride, same, dilation=(1, 1)):
    """The batch, height and width of the output of a filter, and the options that give them."""
    spans = [1 if same else (k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    lengths = [(n - k) // s + 1 for n, k, s in zip(shape[1:3], spans, stride, strict=True)]
    fields = {"Padding": int(not same), "StrideH": stride[0], "StrideW": stride[1]}
    return [shape[0], *lengths], fields


def conv(kind, shape, size, filters, stride=(1, 1), same=True, dilation=(1, 1), groups=1):
    model = Model(kind)
    weights = model.weights([filters, *size, shape[3] // groups], 0)
    inputs = [model.source(shape), weights, model.bias(filters, per_channel=True)]
    output, fields = slide(shape, size, stride, same, dilation)
    fields |= {"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
    return model.finish("CONV_2D", inputs, [*output, filters], "Conv2DOptions", **fields)


def depthwise(kind, shape, size, multiplier=1, stride=(1, 1), same=True, dilation=(1, 1), zero=0):
    model, filters = Model(kind), shape[3] * multiplier
    weights = model.weights([1, *size, filters], 3)
    inputs = [model.source(shape, zero), weights, model.bias(filters, per_channel=True)]
    output, fields = slide(shape, size, stride, same, dilation)
    fields |= {"DilationHFactor": dilation[0], "DilationWFactor": dilation[1]}
    fields["DepthMultiplier"] = multiplier
    table = "DepthwiseConv2DOptions"
    return model.finish("DEPTHWISE_CONV_2D", inputs, [*output, filters], table, **fields)


def transpose_conv(kind, shape, size, filters, stride=(1, 1)):
    model = Model(kind)
    output = [shape[0], shape[1] * stride[0], shape[2] * stride[1], filters]
    inputs = [model.integers(output), model.weights([filters, *size, shape[3]], 0)]
    inputs += model.source(shape), model.bias(filters, per_channel=True)
    _, fields = slide(output, size, stride, same=True)
    return model.finish("TRANSPOSE_CONV", inputs, output, "TransposeConvOptions", **fields)


def pool(kind, name, shape, size, stride=(1, 1), same=True):
    model = Model(kind)
    output, fields = slide(shape, size, stride, same)
    fields |= {"FilterHeight": size[0], "FilterWidth": size[1]}
    return model.finish(name, [model.source(shape)], [*output, shape[3]], "Pool2DOptions", **fields)


def dense(kind, shape, units, per_channel=False, bias=True, constant=True):
    model, matrix = Model(kind), [units, shape[-1]]
    inputs = [
        model.source(shape),
        model.weights(matrix, 0 if per_channel else None) if constant else model.source(matrix),
        model.bias(units, per_channel) if bias and constant else -1,
    ]
    output = [*shape[:-1], units]
    return model.finish("FULLY_CONNECTED", inputs, output, "FullyConnectedOptions")


def batch_matmul(kind, batch, rows, depth, columns, adj_x=False, adj_y=False):
    model = Model(kind)
    left = model.source([*batch, *([depth, rows] if adj_x else [rows, depth])])
    right = model.source([*batch, *([columns, depth] if adj_y else [depth, columns])])
    output, table = [*batch, rows, columns], "BatchMatMulOptions"
    return model.finish("BATCH_MATMUL", [left, right], output, table, AdjX=adj_x, AdjY=adj_y)


def svdf(kind, batch, features, units, rank, memory):
    model, filters = Model(kind), units * rank
    state_type = "int16" if kind == "int8" else kind
    inputs = [
        model.source([batch, features]),
        model.weights([filters, features]),
        model.weights([filters, memory], dtype=state_type),
        model.bias(units),
        model.add([batch, filters * memory], state_type, 1 / 64, variable=True),
    ]
    return model.finish("SVDF", inputs, [batch, units], "SVDFOptions", Rank=rank)


def lstm(kind, shape, units, time_major=False):
    model, state = Model(kind), [shape[time_major], units]
    inputs = [
        model.source(shape),
        *(model.weights([units, width]) for width in [shape[2]] * 4 + [units] * 4),
        *[-1] * 3,
        *(model.bias(units) for _ in range(4)),
        *[-1] * 2,
        model.add(state, kind, 1 / 64, variable=True),
        model.add(state, kind if kind == "float32" else "int16", 2**-11, variable=True),
        *[-1] * 4,
    ]
    name, table = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
    fields = {"TimeMajor": time_major, "FusedActivationFunction": 4}
    return model.finish(name, inputs, [*shape[:2], units], table, **fields)


def softmax(kind, shape):
    model = Model(kind)
    scale, zero = (1 / 256, -128) if kind == "int8" else (2**-15, 0)
    inputs = [model.source(shape)]
    return model.finish("SOFTMAX", inputs, shape, "SoftmaxOptions", scale, zero, Beta=1.0)


def binary(kind, name, left, right):
    model = Model(kind)
    table = {"ADD": "AddOptions", "MUL": "MulOptions"}.get(name)
    inputs = [model.source(left), model.source(right)]
    return model.finish(name, inputs, np.broadcast_shapes(left, right), table)


def pad(kind, shape):
    model = Model(kind)
    inputs = [model.source(shape), model.integers([[1, 0]] * len(shape))]
    return model.finish("PAD", inputs, [size + 1 for size in shape])


def rows(kind, name, shape, first, count):
    """Some rows of an image, as `shrink` cuts a band."""
    model, band = Model(kind), [shape[0], count, *shape[2:]]
    begin, end = [0, first, 0, 0], [shape[0], first + count, *shape[2:]]
    arguments = {
        "GATHER": [range(first, first + count)],
        "SLICE": [begin, band],
        "STRIDED_SLICE": [begin, end, [1] * 4],
    }
    inputs = [model.source(shape), *map(model.integers, arguments[name])]
    if name == "GATHER":
        return model.finish(name, inputs, band, "GatherOptions", Axis=1)
    return model.finish(name, inputs, band)


def concatenation(kind, shape, count, axis):
    model = Model(kind)
    inputs = [model.source(shape) for _ in range(count)]
    whole = [size * (count if index == axis else 1) for index, size in enumerate(shape)]
    return model.finish("CONCATENATION", inputs, whole, "ConcatenationOptions", Axis=axis)


def transpose(kind, shape):
    model = Model(kind)
    inputs = [model.source(shape), model.integers(range(len(shape))[::-1])]
    return model.finish("TRANSPOSE", inputs, shape[::-1])
