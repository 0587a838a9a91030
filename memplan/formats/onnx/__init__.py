"""Reading ONNX models. Importing this package does not import `onnx`."""

from __future__ import annotations

from memplan.core.extras import require
from memplan.core.options import Options
from memplan.graph import Graph


def read_onnx(data: bytes, place: str, options: Options) -> Graph:
    """Read a model. A size may stay unknown here, since a later solve can still supply it."""
    require("onnx", f"{place}: reading an ONNX model")
    from memplan.formats.onnx.model import OnnxModel

    return OnnxModel(data, place, options).draft(options)
