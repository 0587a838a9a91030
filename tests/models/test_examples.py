import runpy
from pathlib import Path

import memplan

MODELS = Path(__file__).parents[2] / "models"


def test_the_unet_is_what_its_script_makes():
    text = runpy.run_path(str(MODELS / "make_unet.py"))["text"]()
    assert (MODELS / "unet.json").read_text(encoding="utf-8") == text


def test_the_demo_is_proved_optimal_well_below_greedy():
    result = memplan.solve(MODELS / "unet.json", work_limit=1000, workers=1)
    assert (result.status, result.peak) == ("optimal", 393_216)
    assert result.stats.greedy_peaks == (491_520,)


def test_the_readme_lists_every_file():
    readme = (MODELS / "README.md").read_text(encoding="utf-8")
    names = [path.name for path in MODELS.iterdir() if path.is_file() and path.name != "README.md"]
    assert [name for name in names if f"`{name}`" not in readme] == []
