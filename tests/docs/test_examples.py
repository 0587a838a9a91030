import shutil
from pathlib import Path

import pytest

from tests.docs.examples import run_page

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("*/README.md"), *ROOT.glob("docs/*.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
RUNTIMES = ("tflite_micro", "torch", "executorch")  # not on every platform


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in ("models", "scenarios"):
        if (ROOT / folder).is_dir():
            shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    try:
        run_page(page)
    except ModuleNotFoundError as error:
        if error.name not in RUNTIMES:
            raise
        pytest.skip(f"the rest of the page needs {error.name}")


@pytest.mark.parametrize(
    "block",
    [
        "```sh\nmemplan solve missing.csv\n```",
        "```sh\nmemplan --version  # exit 1\n```",
        "```console\n$ memplan --version\nmemplan ... beta\n```",
        "```python\nassert False\n```",
    ],
)
def test_a_wrong_example_fails(block, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(block)
    with pytest.raises(AssertionError):
        run_page(page)
    page.write_text(f"<!-- not tested -->\n{block}")
    assert run_page(page) == 0
