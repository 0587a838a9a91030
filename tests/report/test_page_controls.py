"""The HTML report as people use it: by real keys alone, by the wheel, and by touch on a phone."""

import pytest
from playwright.sync_api import expect

import memplan
from tests.report.inputs import layer_ids, needs_emulation

PHONE = {"width": 390, "height": 844}
LAPTOP = {"width": 1280, "height": 640}
IDS = layer_ids("model/encoder/transformer/layer.{}/attention/self/{}/MatMul_output_0")
WANTED = IDS[7]
FACTS = [WANTED, "7,000,008 bytes in arena", "offset 50,000,000", "steps 7 to 8"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    buffers = [
        {"id": name, "bytes": 1_000_000 * step + 8, "first": step, "last": step + 1}
        for step, name in enumerate(IDS)
    ]
    plan = {name: 50_000_000 * (step % 2) for step, name in enumerate(IDS)}
    path = tmp_path_factory.mktemp("report") / "report.html"
    memplan.export({"buffers": buffers}, plan, path, workers=1, work_limit=50)
    return path


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.tagName")


def tab_to(page, name):
    for _ in range(30):
        page.keyboard.press("Tab")
        if focused(page) == name:
            return
    pytest.fail(f"Tab never reaches {name}")


def position(page, step, offset):
    script = """([step, offset]) => {
        const {left, top} = charts[0].canvas.getBoundingClientRect();
        return [left + charts[0].across(step + 0.5), top + charts[0].down(offset)];
    }"""
    return page.evaluate(script, [step, offset])


def expect_row_in_sight(page, name):
    row = page.locator("tr[aria-current]")
    expect(row.locator("code")).to_have_text(name)
    expect(row).to_be_in_viewport(ratio=0.99)
    box = row.bounding_box()
    assert box["y"] + box["height"] <= page.locator("#chosen").bounding_box()["y"]


def touch(page, *frames):
    """Put a finger on each point of the first frame, move them through the rest, and lift them."""
    session = page.context.new_cdp_session(page)
    for number, frame in enumerate([*frames, []]):
        kind = "touchEnd" if not frame else "touchMove" if number else "touchStart"
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(frame)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def test_keys_alone_find_a_tensor_and_read_it(visit, path):
    page = visit(path, LAPTOP)
    tab_to(page, "search")
    page.keyboard.type("layer.2/attention/self/keyx")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect(page.locator("#facts > *")).to_have_text(FACTS)
    expect_row_in_sight(page, WANTED)
    assert focused(page) == "search"


def test_tab_passes_every_control_and_is_never_trapped(visit, path):
    page = visit(path)
    stops = []
    for _ in range(20):
        page.keyboard.press("Tab")
        stops.append(focused(page))
    assert stops == ["CANVAS", "search", *["BUTTON"] * 14, "previous", "next", "CANVAS", "CANVAS"]
    for stop in reversed(stops[:-1]):
        page.keyboard.press("Shift+Tab")
        assert focused(page) == stop


def test_the_focus_stays_on_a_row_and_on_the_pager(visit, path):
    page = visit(path)
    tab_to(page, "next")
    for _ in range(7):
        page.keyboard.press("Enter")
    expect(page.locator("#page")).to_have_text("41 to 42 of 42")
    assert focused(page) == "next"

    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("tr[aria-current] button")).to_be_focused()
    tab_to(page, "dismiss")
    page.keyboard.press("Enter")
    expect(page.locator("#chosen")).to_be_hidden()
    expect(page.locator("#buffers tbody button").last).to_be_focused()


def test_a_chart_takes_keys(visit, path):
    page = visit(path, LAPTOP)
    tab_to(page, "CANVAS")
    for key in ["ArrowRight"] * 10 + ["ArrowLeft", "ArrowUp"]:
        page.keyboard.press(key)
    expect(page.locator("#facts > *")).to_have_text(FACTS)
    expect_row_in_sight(page, WANTED)

    page.keyboard.press("+")
    start, span = page.evaluate("[charts[0].x.start, charts[0].x.span]")
    page.keyboard.press("Shift+ArrowRight")
    assert span < 43 and page.evaluate("charts[0].x.start") > start
    page.keyboard.press("0")
    assert page.evaluate("charts[0].x.span") == 43
    page.keyboard.press("Escape")
    expect(page.locator("#chosen")).to_be_hidden()


def in_view(page):
    script = "[...charts[0].boxes.row.keys()].filter((box) => charts[0].edges(box))"
    return page.evaluate(f"{script}.map((box) => plan.buffers.id[charts[0].boxes.row[box]])")


def test_zooming_never_loses_the_chosen_buffer_or_ends_in_an_empty_chart(visit, path):
    page = visit(path, LAPTOP)
    tab_to(page, "CANVAS")
    for _ in range(12):
        page.keyboard.press("+")
        assert in_view(page)
    page.keyboard.press("0")
    page.mouse.click(*position(page, 7, 53_000_000))
    for key in "++++++++--":
        page.keyboard.press(key)
        assert WANTED in in_view(page)
    assert page.evaluate("charts[0].x.span") < 5

    for _ in range(12):
        page.keyboard.press("Shift+ArrowRight")
    assert WANTED not in in_view(page)
    page.get_by_role("button", name="Show in chart").click()
    assert WANTED in in_view(page)


def test_a_new_search_starts_from_the_whole_chart(visit, path):
    page = visit(path, LAPTOP)
    page.get_by_role("searchbox").fill(WANTED)
    page.get_by_role("searchbox").press("Enter")
    assert IDS[-1] not in in_view(page)
    page.get_by_role("searchbox").fill("layer.13")
    assert sorted(in_view(page)) == sorted(IDS)


def test_a_click_shows_the_row_and_the_wheel_scrolls_the_page(visit, path):
    page = visit(path, LAPTOP)
    page.get_by_role("searchbox").press_sequentially("query")
    page.mouse.click(*position(page, 7, 53_000_000))
    expect_row_in_sight(page, WANTED)
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, 200)
    page.wait_for_function(f"scrollY > {before}")
    assert page.evaluate("charts[0].x.span") == 43


def test_on_a_phone_every_figure_is_on_the_screen(visit, path):
    page = visit(path, PHONE)
    widest = """() => Math.max(...[...document.querySelectorAll("td, th, button, canvas")]
        .map((each) => each.getBoundingClientRect().right))"""
    assert page.evaluate(widest) <= 390
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    figures = page.locator("#buffers td.number").all()
    assert max(each.bounding_box()["height"] for each in figures[:8]) < 30  # none wraps

    page.get_by_role("searchbox").click()
    page.keyboard.type("2/attention/self/key")
    page.locator("#buffers tbody tr", has_text=WANTED).click()
    expect(page.locator("#facts > *")).to_have_text(FACTS)
    expect_row_in_sight(page, WANTED)


@needs_emulation
def test_on_a_phone_a_tap_reads_a_pinch_zooms_and_a_swipe_scrolls(visit, path):
    page = visit(path, PHONE, has_touch=True, is_mobile=True)
    page.touchscreen.tap(*position(page, 7, 53_000_000))
    expect(page.locator("#facts > *")).to_have_text(FACTS)
    expect(page.locator("#chosen")).to_be_in_viewport(ratio=0.99)

    x, y = position(page, 21, 45_000_000)
    touch(page, *([(x - apart, y), (x + apart, y)] for apart in range(20, 100, 20)))
    page.wait_for_function("charts[0].x.span < 20")
    before = page.evaluate("scrollY")
    touch(page, *([(x, y - up)] for up in range(0, 120, 20)))
    page.wait_for_function(f"scrollY > {before} + 50")

    page.get_by_role("button", name="Show in table").tap()
    expect_row_in_sight(page, WANTED)
