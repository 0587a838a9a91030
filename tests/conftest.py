import os
from pathlib import Path

import pytest

from tests.formats.onnx.fixtures import light_networks, minilm  # noqa: F401


@pytest.fixture(scope="session")
def cases():
    return Path(__file__).parent / "cases"


@pytest.fixture(scope="session")
def corpus():
    folder = os.environ.get("MEMPLAN_CORPUS")
    if not folder:
        pytest.skip("MEMPLAN_CORPUS is not set")
    return Path(folder)
