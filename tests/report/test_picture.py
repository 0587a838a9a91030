import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import memplan
from memplan.report.axes import byte_ticks, decimal_ticks
from memplan.report.escape import one_line
from memplan.report.labels import Abbreviator, fitted
from tests.report.inputs import (
    AWKWARD_IDS,
    SHORTENED,
    TWO_BANKS,
    TWO_BANKS_PLAN,
    awkward_graph,
    chain,
    layer_ids,
)

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def draw(tmp_path):
    def draw(source, plan, **options):
        memplan.export(source, plan, tmp_path / "plan.svg", **options)
        return ElementTree.parse(tmp_path / "plan.svg").getroot()

    return draw


def boxes(root):
    named = (each for each in root.iter(f"{SVG}rect") if len(each))
    return {each[0].text.split("\n")[0]: each for each in named}


def sides(rect):
    return [float(rect.get(key)) for key in ("x", "y", "width", "height")]


def words(root):
    return " ".join(root.itertext())


def levels(root, kind):
    """The heights of the lines of one kind that span a panel."""
    paths = (each.get("d") for each in root.iterfind(f".//{SVG}path[@class='{kind}']"))
    return [float(found[1]) for each in paths if (found := re.fullmatch(r"M\d+ (\S+)H\d+", each))]


def test_boxes_lines_and_curve_are_to_one_scale(draw):
    root = draw(TWO_BANKS, TWO_BANKS_PLAN)
    left, top, width, height = sides(boxes(root)["state"])
    per_step, per_byte = width / 4, height / 40
    floor = top + 136 * per_byte

    hidden = [left + per_step, floor - 96 * per_byte, 2 * per_step, 96 * per_byte]
    assert sides(boxes(root)["hidden"]) == pytest.approx(hidden, abs=0.5)
    assert levels(root, "high")[1] == top
    assert levels(root, "limit")[1] == pytest.approx(floor - 256 * per_byte, abs=0.5)
    curve = root.findall(f".//{SVG}path[@class='live']")[-1].get("d")
    live = [round((floor - float(y)) / per_byte) for y in re.findall(r"V([\d.]+)", curve)]
    assert live == [40, 136, 40, 0]


def test_the_peak_is_marked_and_its_buffers_stand_out(draw):
    root = draw(TWO_BANKS, TWO_BANKS_PLAN)
    assert "136 B at step 1" in words(root)
    marked = {name for name, box in boxes(root).items() if box.get("class").startswith("peak")}
    assert marked == {"image", "hidden", "state"}


def test_a_far_capacity_is_named_and_not_drawn(draw):
    source = {"buffers": [{"id": "a", "bytes": 8, "first": 0, "last": 0}]}
    root = draw(source, {"a": 0}, capacity="1MiB")
    assert "capacity 1,048,576 B (off the scale)" in words(root)
    assert not levels(root, "limit")


def test_ids_stay_text(draw):
    graph = awkward_graph()
    root = draw(graph, memplan.solve(graph, workers=1), title="<b>&")
    assert set(boxes(root)) == {one_line(each) for each in AWKWARD_IDS}
    assert "<b>&" in words(root)
    tags = {each.tag.removeprefix(SVG) for each in root.iter()}
    assert tags == {"svg", "title", "style", "g", "rect", "path", "circle", "text"}


@pytest.mark.parametrize(("start", "forever"), [(0, 2**31), (2**61, 2**61 + 4)])
def test_short_lives_stay_visible_beside_huge_times(draw, start, forever):
    source = memplan.Problem.from_arrays([start, start + 1], [forever, start + 2], [8, 8])
    root = draw(source, {"0": 0, "1": 8})
    assert sides(boxes(root)["1"])[2] > 100
    assert "not to scale" in words(root)
    assert f"{start + 2:,}" in words(root)


def test_a_crowd_of_tiny_buffers_is_merged(draw):
    count = 30_000
    steps = np.arange(count)
    source = memplan.Problem.from_arrays(steps, steps + 1, np.full(count, 8))
    root = draw(source, dict.fromkeys(source.ids, 0))
    assert len(ElementTree.tostring(root)) < 600_000
    assert "30,000 buffers" in words(root)


def test_nothing_to_draw_is_still_a_picture(draw):
    assert "0 buffers in" in words(draw({"buffers": []}, {}))


def test_a_result_shows_its_picture_in_a_notebook():
    result = pickle.loads(pickle.dumps(memplan.solve(TWO_BANKS, workers=1)))
    assert set(boxes(ElementTree.fromstring(result._repr_svg_()))) == set(TWO_BANKS_PLAN)


def test_a_result_with_no_plan_has_no_picture():
    assert memplan.solve(TWO_BANKS, bank={"sram": 8}, workers=1)._repr_svg_() is None


def test_ticks_are_round():
    assert list(decimal_ticks(3, 47, 5)) == [10, 20, 30, 40]
    assert [label for _, label in byte_ticks(1_100_000, 3)] == ["0", "512 KiB", "1024 KiB"]


@pytest.mark.parametrize(("pattern", "cells", "label"), SHORTENED)
def test_a_label_keeps_the_words_that_tell_layers_apart(pattern, cells, label):
    ids = layer_ids(pattern)
    assert Abbreviator(ids).shorten(ids[-1], cells) == label


def test_boxes_of_similar_layers_get_different_labels(draw):
    ids = layer_ids("MobilenetV1/MobilenetV1/Conv2d_{}_{}/BatchNorm/FusedBatchNormV3/Relu6")[:8]
    root = draw(chain(ids), dict.fromkeys(ids, 0))
    labels = [each.text for each in root.iterfind(f".//{SVG}g[@class='label id']/{SVG}text")]
    assert len(set(labels)) == len(ids) and not set(labels) & set(ids)


def test_a_title_keeps_its_end():
    assert [fitted("model/conv_12", width, 10) for width in (90, 65, 50)] == [
        "model/conv_12",
        "…l/conv_12",
        "",
    ]
