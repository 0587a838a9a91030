"""Bringing weights that are stored after the flatbuffer into it, where TFLite Micro reads them."""

from __future__ import annotations

from memplan.tflite.file.patch import behind_new_root
from memplan.tflite.file.records import ModelFile

_MOST_PADDING = 64


def with_weights_inline(model: ModelFile) -> bytes:
    """The model with a copy of each tensor's appended buffer, less the old ones if they end it."""
    appended, data = model.appended_buffers, model.data
    used = appended.keys() & {tensor.buffer for tensor in model.tensors}
    weights = {index: data[appended[index].start : appended[index].stop] for index in sorted(used)}
    written = behind_new_root(model, bytearray(data), buffers=weights)
    start = min(appended[index].start for index in used)
    only_weights = len(used) == len(model.absolute_offsets) and len(data) - start <= sum(
        len(each) + _MOST_PADDING for each in weights.values()
    )
    return written[: start - len(data)] if only_weights else written
