"""The HTML report, driven in Chromium and in Firefox."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import memplan
from memplan.report import page as page_module
from memplan.report.escape import one_line
from memplan.report.palette import DARK, LIGHT
from tests.analysis.documents import recorded
from tests.cli.run import run
from tests.report.inputs import (
    AWKWARD_IDS,
    SHORTENED,
    TWO_BANKS,
    TWO_BANKS_PLAN,
    awkward_graph,
    layer_ids,
    needs_emulation,
)

MODELS = Path(__file__).parents[2] / "models"

POSITION = """([bank, step, offset]) => {
    const chart = charts[bank];
    const {left, top} = chart.canvas.getBoundingClientRect();
    return [left + chart.across(step + 0.5), top + chart.down(offset)];
}"""
PIXEL = """([bank, step, offset]) => {
    const chart = charts[bank];
    const copy = new OffscreenCanvas(1, 1).getContext("2d");
    const [x, y] = [chart.across(step + 0.5), chart.down(offset)];
    copy.drawImage(chart.canvas, -Math.round(x), -Math.round(y));
    return "#" + [...copy.getImageData(0, 0, 1, 1).data.slice(0, 3)]
        .map((part) => part.toString(16).padStart(2, "0")).join("");
}"""
BROKEN_NUMBERS = r"""() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const broken = [];
    for (let node; (node = walker.nextNode()); ) {
        for (const {0: text, index} of node.data.matchAll(/\d[\d,.]+\d/g)) {
            const range = document.createRange();
            range.setStart(node, index);
            range.setEnd(node, index + text.length);
            const lines = new Set([...range.getClientRects()].map(({top}) => top));
            if (lines.size > 1) broken.push(text);
        }
    }
    return broken;
}"""


@pytest.fixture(scope="module")
def large_report(tmp_path_factory):
    """The report of a problem whose every figure has many digits."""
    scale, path = 123_456_789, tmp_path_factory.mktemp("large") / "report.html"
    buffers = [
        each | {key: each[key] * scale for key in ("bytes", "first", "last")}
        for each in TWO_BANKS["buffers"]
    ]
    source = {"banks": [{"id": "dram", "capacity": 256 * scale}], "buffers": buffers}
    memplan.export(source, memplan.solve(source, workers=1), path, workers=1)
    return path


@pytest.fixture
def report(visit, tmp_path):
    def report(source=TWO_BANKS, plan=TWO_BANKS_PLAN, **options):
        options = {"workers": 1, "work_limit": 200} | options
        memplan.export(source, plan, tmp_path / "report.html", **options)
        return visit(tmp_path / "report.html")

    return report


def point_at(page, bank, step, offset):
    page.mouse.move(*page.evaluate(POSITION, [bank, step, offset]))


def wait_for_pixel(page, place, colour):
    page.wait_for_function(f"(place) => ({PIXEL})(place) === '{colour}'", arg=place)


def listed(page):
    return page.locator("#buffers tbody td:first-child")


def shown_steps(page):
    return page.evaluate("charts[0].x.end - charts[0].x.start")


def test_hover_names_the_buffer_under_the_pointer_at_any_zoom(report):
    page = report()
    tooltip = page.get_by_role("tooltip")
    for place, name in [((0, 0, 30), "image"), ((0, 3, 9), "logits"), ((1, 1, 90), "hidden")]:
        point_at(page, *place)
        expect(tooltip.locator("code")).to_have_text(name)
    point_at(page, 1, 0, 50)
    expect(tooltip).to_be_hidden()

    point_at(page, 1, 2, 100)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.wait_for_function("charts[0].x.end - charts[0].x.start < 3")
    point_at(page, 1, 2, 104)
    expect(tooltip.locator("> *")).to_have_text(
        ["state", "40 bytes in sram", "offset 96", "steps 0 to 3"]
    )
    page.get_by_role("button", name="Reset zoom").first.click()
    assert shown_steps(page) == 4

    left, top = page.evaluate(POSITION, [0, -0.5, 30])
    page.mouse.move(left - 20, top)
    page.mouse.wheel(0, -300)
    page.wait_for_function("charts[0].y.start > 0")
    assert shown_steps(page) == 4


def test_search_finds_a_buffer_and_the_table_sorts(report):
    page = report()
    expect(listed(page)).to_have_text(["hidden", "image", "state", "logits"])
    page.get_by_role("button", name="id", exact=True).click()
    expect(listed(page)).to_have_text(["hidden", "image", "logits", "state"])
    page.get_by_role("button", name="bytes").click()
    expect(listed(page)).to_have_text(["logits", "state", "image", "hidden"])

    page.get_by_role("searchbox").press_sequentially("LOGI")
    expect(listed(page)).to_have_text(["logits"])
    assert page.evaluate("[...charts[0].matches].map((row) => plan.buffers.id[row])") == ["logits"]
    page.get_by_role("searchbox").press("Enter")
    expect(page.locator("tr[aria-current] code")).to_have_text("logits")
    page.get_by_role("searchbox").fill("absent")
    expect(page.locator("#matches")).to_have_text("No match")


@needs_emulation
def test_the_chart_follows_light_and_dark(visit, tmp_path):
    memplan.export(TWO_BANKS, TWO_BANKS_PLAN, tmp_path / "report.html", work_limit=0)
    page = visit(tmp_path / "report.html", color_scheme="light")
    wait_for_pixel(page, [0, 3, 9], LIGHT["buffer2"])
    page.emulate_media(color_scheme="dark")
    wait_for_pixel(page, [0, 3, 9], DARK["buffer2"])


def test_the_operator_that_the_page_names_can_be_searched_for(report):
    source = MODELS / "unet.json"
    result = memplan.solve(source, workers=1)
    page = report(source, result)
    named = re.search(r"at step \d+ \(('.*')\)", page.locator("#explanation").inner_text())[1]
    step = memplan.load(source).steps[named[1:-1]]
    page.get_by_role("searchbox").fill(named)
    expect(page.locator("#matches")).to_contain_text(f"by step {result.order.index(step.id)};")
    assert {*step.inputs, *step.outputs} <= set(listed(page).all_text_contents())


@pytest.mark.parametrize("width", [320, 390])
def test_at_phone_width_no_number_breaks_and_no_backtick_shows(visit, large_report, width):
    page = visit(large_report, {"width": width, "height": 800})
    assert page.evaluate(BROKEN_NUMBERS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "`" not in page.locator("main").inner_text()
    expect(page.locator("p code", has_text="memplan solve --proof")).to_be_visible()


def test_ids_stay_text(report):
    graph = awkward_graph()
    result = memplan.solve(graph, workers=1)
    page = report(graph, result, title="</title><script>alert(3)</script>")
    script = AWKWARD_IDS[0]
    point_at(page, 0, 0, result.plan[script].offset + 8)
    expect(page.locator("#tooltip code")).to_have_text(script)
    expect(page.locator("#explanation td code").first).to_have_text(script)
    expect(page.locator("h1")).to_have_text("</title><script>alert(3)</script>")

    seen = listed(page).all_text_contents()
    while page.locator("#next").is_enabled():
        page.locator("#next").click()
        seen += listed(page).all_text_contents()
    assert sorted(seen) == sorted(map(one_line, AWKWARD_IDS))
    page.get_by_role("searchbox").press_sequentially("<script>alert")
    expect(listed(page)).to_have_text([script])
    assert page.locator("img").count() == 0


def test_the_explanation_and_greedy_stand_beside_the_plan(report, cases):
    source = cases / "greedy_n8.csv"
    page = report(source, memplan.solve(source, workers=1))
    expect(page.locator(".tiles b")).to_have_text(["51 B", "optimal", "78 B", "8"])
    expect(page.locator("#explanation")).to_contain_text("arena reaches 51 bytes at step")
    expect(page.locator("#explanation")).to_contain_text("halve")
    expect(page.locator("#proof")).to_contain_text("no plan has a peak below 51 bytes")
    expect(page.locator("#greedy figcaption > span")).to_have_text(["51 B", "78 B · 52.9% more"])


def test_greedy_keeps_its_peak_when_it_does_not_fit(report, cases):
    source = cases / "greedy_n8.csv"
    page = report(source, memplan.solve(source, workers=1, capacity=60))
    expect(page.locator(".tiles div", has_text="Greedy")).to_contain_text("78 B")
    expect(page.locator("#greedy figcaption").last).to_contain_text("18 B over the capacity")


def test_a_recording_is_searched_and_explained_by_source_line(report):
    page = report(recorded(), memplan.solve(recorded()))
    expect(page.locator("#explanation td code").first).to_have_text("net.py:7 in forward")
    page.get_by_role("searchbox").fill("net.py:7")
    page.get_by_role("searchbox").press("Enter")
    expect(listed(page)).to_have_text(["1", "2"])
    expect(page.locator("#facts")).to_contain_text("net.py:7 in forward")


def test_an_infeasible_solve_gets_a_page_with_the_conflict_and_the_nearest_plan(visit, tmp_path):
    run("solve", MODELS / "lifetimes.csv", "--capacity", "8KiB", "-o", tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    expect(page.locator(".tiles b")).to_have_text(["infeasible", "8 KiB", "8.75 KiB"])
    expect(page.locator("#conflict li")).to_have_count(4)
    expect(page.locator("#layout figcaption")).to_contain_text("768 B over")
    expect(page.locator("#explanation")).to_contain_text("halve 'conv1'")


def test_a_saving_names_what_it_costs_in_another_bank(report):
    source = MODELS / "banks.json"
    page = report(source, memplan.solve(source, workers=1))
    row = page.locator("#explanation tr", has_text="halve 'camera'")
    expect(row.locator("td").nth(1)).to_have_text("9,216 in sram")
    expect(row.locator("td").nth(2)).to_have_text("2,304 more in dtcm")
    expect(page.locator("#layout figcaption > span").first).to_contain_text("70.3% full")


def test_under_traffic_each_bank_shows_its_share(report):
    page = report(objective="traffic")
    expect(page.locator("#layout figcaption > span")).to_contain_text(
        ["41.4% of the traffic", "58.6% of the traffic"]
    )
    expect(page.locator(".tiles div", has_text="Traffic cost").locator("b")).to_have_text("368")


def test_a_model_shows_its_head_and_the_notes_of_the_terminal(visit, tmp_path):
    flags = ["--in-place", "-o", tmp_path / "report.html", "--json"]
    notes = run("solve", MODELS / "gestures.tflite", *flags).json["notes"]
    page = visit(tmp_path / "report.html")
    expect(page.locator("#notes li")).to_have_text(notes)
    expect(page.locator("#layout figcaption b")).to_have_text("head")
    assert "arena" not in page.locator("#buffers").inner_text()


def test_a_shrunk_model_is_shown_before_and_after_on_one_scale(visit, tmp_path):
    path = tmp_path / "report.html"
    result = memplan.shrink(
        MODELS / "gestures.tflite", path, target="cortex-m7", work_limit=200, workers=1
    )
    page = visit(path)
    captions = page.locator("#before-and-after figcaption > span")
    expect(captions).to_contain_text([f"{result.arena_before:,}", f"{result.arena_after:,}"])
    assert page.evaluate("charts[0].y === charts[1].y")
    expect(page.locator("#trade circle title")).to_have_count(len(result.trade_offs))
    page.locator("canvas").first.press("ArrowRight")
    expect(page.locator("#facts code")).to_have_text(
        page.evaluate("scenes.before.buffers.id[charts[0].chosen]")
    )
    expect(page.get_by_role("button", name="Show in table")).to_be_hidden()


def test_labels_are_shortened_as_in_the_picture(report):
    page = report()
    for pattern, cells, label in SHORTENED:
        script = "([ids, cells]) => new Abbreviator(ids).shorten(ids.at(-1), cells)"
        assert page.evaluate(script, [layer_ids(pattern), cells]) == label


def test_numbers_too_large_for_javascript_stay_exact(report):
    first = 2**61 + 1
    page = report({"buffers": [{"id": "a", "bytes": 8, "first": first, "last": first}]}, {"a": 0})
    expect(page.locator("#buffers td").last).to_have_text(f"{first:,}")


def test_an_empty_plan_loads(report):
    expect(report({"buffers": []}, {}).locator("#page")).to_have_text("No buffers")


def test_past_its_limit_the_page_keeps_the_largest_and_says_so(report, monkeypatch):
    monkeypatch.setattr(page_module, "MAX_BUFFERS", 2)
    page = report()
    expect(listed(page)).to_have_text(["hidden", "image"])
    expect(page.locator("#layout")).to_contain_text("only the 2 largest buffers")
    point_at(page, 1, 1, 50)
    expect(page.locator("#tooltip code")).to_have_text("hidden")


def test_one_of_62185_buffers_can_be_found_and_hovered(report, corpus):
    source = memplan.load(corpus / "large/Y_1.csv")
    result = memplan.solve(source, solver="greedy", workers=1)
    page = report(source, result, solver="greedy")
    wanted = result.plan["32747"]
    page.get_by_role("searchbox").press_sequentially(wanted.id)
    page.get_by_role("searchbox").press("Enter")
    page.wait_for_function("charts[0].x.end < 100")
    point_at(page, 0, wanted.first, wanted.offset + wanted.bytes // 2)
    expect(page.locator("#tooltip code")).to_have_text(wanted.id)
