"""The picture and the page of a compiled model's plan."""

from __future__ import annotations

from memplan.report.blocks import percent
from memplan.report.page import listed_rows, scene_data
from memplan.report.picture import side_by_side_svg
from memplan.report.scene import Scene
from memplan.report.templating import render
from memplan.tflite.compile.result import CompileResult


def report(result: CompileResult, name: str | None, suffix: str) -> str:
    """Return an `.svg` or an `.html` file, in which a step is one call of a kernel."""
    assert result._layout is not None
    scene, before = Scene.of(result._layout), result.arena_before
    saving = f"on {result.target}"
    if before and before > result.arena:
        saving = f"{percent(before - result.arena, before)} less than TFLite Micro {saving}"
    if suffix == ".svg":
        return side_by_side_svg({"compiled": scene}, name, f"{result.arena:,} bytes, {saving}")
    rows = listed_rows(scene.layout)
    return render(
        "compile_page.html",
        name=name,
        result=result,
        saving=saving,
        scene=scene,
        notes=result.notes,
        warnings=(),
        shown=len(rows),
        data={"plan": scene_data(scene, rows)},
    )
