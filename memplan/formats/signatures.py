"""What a file really is, for the message when it is not the model that its name says."""

from __future__ import annotations

# Where the mark starts, the mark, and what it means.
_SIGNATURES = (
    (0, b"version https://git-lfs", "a Git LFS pointer; fetch the model with `git lfs pull`"),
    (4, b"TFL3", "a TFLite model; give it the extension .tflite"),
    (4, b"ORTM", "in ONNX Runtime's own .ort format; use the .onnx file that it was made from"),
    (0, b"PK\x03\x04", "a ZIP archive, such as a Keras, PyTorch or MediaPipe task file"),
    (0, b"\x89HDF", "a Keras HDF5 file; convert it first"),
    (0, b"\x1f\x8b\x08", "compressed with gzip"),
    (0, b"{", "JSON; give it the extension .json"),
    (0, b"<", "HTML or XML, such as a download page saved in place of the model"),
)


def kind_of_file(data: bytes) -> str | None:
    """Words to follow "it is"."""
    return next((kind for start, mark, kind in _SIGNATURES if data.startswith(mark, start)), None)
