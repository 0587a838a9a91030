"""Says what a file really is, when it is not the model that its name promises."""

from __future__ import annotations

import re

from memplan.formats import format_signed

_UNREADABLE = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"....ORTM": "in ONNX Runtime's own .ort format; use the .onnx file that it was made from",
    rb"....ET\d\d": "an ExecuTorch program; plan it while it is exported, with memplan.executorch",
    rb"PK\x03\x04": "a ZIP archive, such as a Keras, PyTorch or MediaPipe task file",
    rb"\x89HDF": "a Keras HDF5 file; convert it first",
    rb"\x1f\x8b\x08": "compressed with gzip",
    rb"<": "HTML or XML, such as a download page saved in place of the model",
}
_TITLES = {"tflite": "a TFLite model", "json": "JSON", "c": "C source"}


def kind_of_file(data: bytes) -> str | None:
    """Return the words that follow "it is" in the message, if the file's first bytes are known."""
    if (kind := format_signed(data)) and kind.name in _TITLES:
        return f"{_TITLES[kind.name]}; give it the extension {kind.reads[0]}"
    return next((text for mark, text in _UNREADABLE.items() if re.match(mark, data, re.S)), None)
