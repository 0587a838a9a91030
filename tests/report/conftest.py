import shutil

import pytest

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
DESKTOP = {"viewport": {"width": 1200, "height": 1000}}


@pytest.fixture(scope="package")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip(f"no browser on PATH: looked for {', '.join(BROWSERS)}")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Open a report. The test fails on any error, warning, dialog or request."""
    contexts, trouble = [], []

    def visit(path, screen=DESKTOP):
        contexts.append(browser.new_context(**screen, offline=True))
        page = contexts[-1].new_page()
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", trouble.append)
        page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda each: each.url == path.as_uri() or trouble.append(each.url))
        page.goto(path.as_uri())
        page.wait_for_selector("body[aria-busy=false]", timeout=60_000)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert trouble == []
