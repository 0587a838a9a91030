"""The first bytes of each kind of file, which say what it is when its name does not."""

from __future__ import annotations

import re

TFLITE = rb"....TFL3"
JSON = rb"(\xef\xbb\xbf)?\s*[{\[]"
C_ARRAY = (
    rb"(.{0,65536}?\b(char|byte|u?int\d+_t)\s[\w\s*()]{1,200}\[\w*\][^;=\n]{0,200}=\s*[{\"]"
    rb"|\s*(0x\w\w,\s*){8})"
)

_KINDS = {
    TFLITE: "a TFLite model; give it the extension .tflite",
    JSON: "JSON; give it the extension .json",
    C_ARRAY: "C source; give it the extension .cc",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"....ORTM": "in ONNX Runtime's own .ort format; use the .onnx file that it was made from",
    rb"....ET\d\d": "an ExecuTorch program; plan it while it is exported, with memplan.executorch",
    rb"PK\x03\x04": "a ZIP archive, such as a Keras, PyTorch or MediaPipe task file",
    rb"\x89HDF": "a Keras HDF5 file; convert it first",
    rb"\x1f\x8b\x08": "compressed with gzip",
    rb"<": "HTML or XML, such as a download page saved in place of the model",
}


def kind_of_file(data: bytes) -> str | None:
    """Return the words that follow "it is" in the message, if the file's first bytes are known."""
    return next((text for mark, text in _KINDS.items() if re.match(mark, data, re.S)), None)
