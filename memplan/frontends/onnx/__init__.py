"""Reading ONNX models. Importing this package does not import `onnx`."""

from __future__ import annotations

from memplan.core.errors import MemplanError
from memplan.core.extras import require
from memplan.core.options import Options
from memplan.graph import Graph


def read_onnx(data: bytes, place: str, options: Options) -> Graph:
    """Read a model. A size may stay unknown here, since a later solve can still supply it."""
    require("onnx", f"{place}: reading an ONNX model")
    from memplan.frontends.onnx.model import OnnxModel

    return OnnxModel(data, place, options).draft(options)


def read_proto(proto: object, options: Options) -> Graph:
    """Read a copy of an `onnx.ModelProto`, so that later changes to it do not reach the graph."""
    place = "the ONNX model"
    if not isinstance(proto, require("onnx", f"reading {place}").ModelProto):
        raise MemplanError("Format", f"an onnx.ModelProto is needed, not a {type(proto).__name__}")
    try:
        data = proto.SerializeToString()
    except Exception as error:  # its class differs between the versions of protobuf
        advice = "if it is above 2 GiB, load it with load_external_data=False"
        raise MemplanError("Model", f"{place} cannot be copied ({error}); {advice}") from None
    return read_onnx(data, place, options)
