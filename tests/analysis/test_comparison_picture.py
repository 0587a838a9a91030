from xml.etree import ElementTree

import pytest

import memplan
from memplan.analysis.compare.picture import comparison_chart
from memplan.analysis.compare.result import Comparison, ComparisonRow, summarise
from tests.analysis.documents import buffer, problem

SVG = "{http://www.w3.org/2000/svg}"


def chart(peaks, bound=100):
    """`peaks` maps an input to each method's peak."""
    rows = [
        ComparisonRow(name, method, "unknown", None, bound, 0.1)
        if peak is None
        else ComparisonRow(
            name, method, "feasible", peak, bound, 0.1, peak - bound, (peak,), (peak,)
        )
        for name, methods in peaks.items()
        for method, peak in methods.items()
    ]
    return ElementTree.fromstring(comparison_chart(Comparison(tuple(rows), summarise(rows))))


def lines(root):
    return [" ".join(" ".join(group.itertext()).split()) for group in root.iter(f"{SVG}g")]


def test_one_input_gets_bars_from_the_least_peak_up():
    root = chart({"a.csv": {"memplan": 100, "none": None, "huge": 9000, "<b>&": 150}})
    assert lines(root) == [
        "memplan 100 B 0%",
        "<b>& 150 B +50.0%",
        "huge 9,000 B +8,900%",
        "none no plan",
    ]
    bars = [float(bar.get("width")) for bar in root.iterfind(f"{SVG}g/{SVG}rect[1]")]
    assert [bar / bars[0] for bar in bars] == pytest.approx([1, 1.5, 3], abs=0.01)


def test_several_inputs_get_a_grid_with_the_means():
    root = chart(
        {"in/a": {"memplan": 100, "greedy": 130}, "in/<b>": {"memplan": 102, "greedy": None}}
    )
    assert lines(root)[1:] == ["a 0% +30.0%", "<b> +2.0% no plan", "mean +1.0% -"]


@pytest.mark.parametrize("peak", [None, 0])
def test_bars_need_no_plan_and_no_bytes(peak):
    assert len(lines(chart({"a": {"memplan": peak}}, bound=0))) == 1


def test_under_a_capacity_the_grid_keeps_each_gap_and_counts_it_in_the_mean():
    tight = problem(buffer("a", 8, 0, 0), buffer("b", 8, 1, 1))
    comparison = memplan.compare([tight, problem(buffer("a", 8, 0, 0))], capacity=8)
    first, second, mean = lines(ElementTree.fromstring(comparison_chart(comparison)))[1:]
    assert [line.split()[-1] for line in (first, second, mean)] == ["+100%*", "0%", "+50.0%"]
    assert "no plan" not in first
