"""Real ONNX models, for the tests of any area."""

from pathlib import Path

import pytest


def download(repository, file):
    hub = pytest.importorskip("huggingface_hub")
    try:
        return Path(
            hub.try_to_load_from_cache(repository, file) or hub.hf_hub_download(repository, file)
        )
    except Exception as error:
        pytest.skip(f"{repository} cannot be downloaded: {type(error).__name__}")


@pytest.fixture(scope="session")
def minilm():
    """Its dimensions are `batch_size` and `sequence_length`."""
    return download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


@pytest.fixture(scope="session")
def light_networks():
    """The folder of `light_*.onnx` in the onnx wheel."""
    return Path(pytest.importorskip("onnx").__file__).parent / "backend/test/data/light"
