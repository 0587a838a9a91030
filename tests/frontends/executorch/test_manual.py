"""The manual's examples that need PyTorch. tests/docs runs those before them."""

import re
from pathlib import Path

import torch
from executorch.runtime import Runtime


def test_the_examples_run_and_their_program_gives_pytorchs_outputs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/models.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall(r"(?<!not tested -->\n)```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    loaded = Runtime.get().load_program("network.pte")
    (output,) = loaded.load_method("forward").execute(names["inputs"])
    torch.testing.assert_close(output, names["network"](*names["inputs"]))
