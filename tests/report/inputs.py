"""Inputs that the tests of several kinds of output share."""

import pytest

# Firefox cannot be told to act as a touch screen, or to turn dark, while it runs.
needs_emulation = pytest.mark.parametrize("browser", ["chromium"], indirect=True, scope="package")

AWKWARD_IDS = [
    "<script>alert(1)</script>",
    "</script><img src=x onerror=alert(2)>",
    "<!--<script>",
    "]]> &amp; \"quoted\" 'too'",
    "{{ 7 * 7 }}",
    "conv",
    "Conv",
    "CONV",
    "conv.1",
    "conv-1",
    "conv_1",
    "conv__1",
    "_conv",
    "1st",
    "*/ int broken; /*",
    "ends in \\",
    "trigraph ??/",
    "two\nlines",
    "escape \x1b7",
    "\u202ereversed",
    "重み",
    "偏り",
    "int",
    "COUNT",
    "x" * 1024,
]


def problem(ids, size=16):
    """Buffers that are all live at step 0."""
    return {"buffers": [{"id": each, "bytes": size, "first": 0, "last": 0} for each in ids]}


def chain(ids, size=16):
    """Buffers that are live one after the other."""
    rows = enumerate(ids)
    return {"buffers": [{"id": each, "bytes": size, "first": at, "last": at} for at, each in rows]}


def layer_ids(pattern):
    return [
        pattern.format(layer, part) for layer in range(14) for part in ("query", "key", "value")
    ]


# A pattern of ids, the room for a label, and the label of the last id.
SHORTENED = [
    ("net/{1}_1/Relu band#0.{0}", 8, "value_1"),
    ("MobilenetV1/MobilenetV1/Conv2d_{}_{}/Relu6", 18, "Conv2d_13_value"),
    ("MobilenetV1/MobilenetV1/Conv2d_{}_{}/Relu6", 10, "Conv2d_13"),
    ("MobilenetV1/MobilenetV1/Conv2d_{}_{}/Relu6", 13, "Conv2d_13_va…"),
    ("/encoder/layer.{}/attention/self/{}/MatMul_output_0", 15, "layer.13…value"),
    ("model/batch_normalization_{}/{}/FusedBatchNormV3", 9, "…ation_13"),
    ("重み/層の正規化_{}/{}", 9, "…規化_13"),
    ("a{}/{}", 9, "a13/value"),
    ("net/layer{}/{}", 6, ""),
]


def stacked(ids, size=16):
    return {each: size * index for index, each in enumerate(ids)}


def awkward_graph():
    """A chain whose bank, tensors and steps all have awkward ids."""
    first, *rest = AWKWARD_IDS
    return {
        "banks": [{"id": AWKWARD_IDS[1]}],
        "tensors": [{"id": first, "bytes": 64, "source": True}]
        + [{"id": each, "bytes": 16} for each in rest],
        "steps": [
            {"id": before, "inputs": [before], "outputs": [after]}
            for before, after in zip(AWKWARD_IDS, rest, strict=False)
        ],
    }


TWO_BANKS = {
    "banks": [{"id": "tcm", "capacity": 64}, {"id": "sram", "capacity": 256, "alignment": 4}],
    "buffers": [
        {"id": "image", "bytes": 64, "first": 0, "last": 1, "alignment": 16},
        {"id": "hidden", "bytes": 96, "first": 1, "last": 2, "alignment": 8},
        {"id": "logits", "bytes": 32, "first": 2, "last": 3},
        {"id": "state", "bytes": 40, "first": 0, "last": 3},
    ],
}
TWO_BANKS_PLAN = {
    "image": ("tcm", 0),
    "hidden": ("sram", 0),
    "logits": ("tcm", 0),
    "state": ("sram", 96),
}
