import re
from pathlib import Path

import torch


def test_the_recipe_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/models.md").read_text()
    (recipe,) = re.findall(r"```python\n([^`]*executorch[^`]*)```", page)
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(recipe, names)
    torch.testing.assert_close(names["output"], names["network"](*names["inputs"]))
