import shutil

import pytest

PROGRAMS = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
# With this channel, Playwright drives an ordinary Firefox, by WebDriver BiDi.
LAUNCH = {"chromium": {"args": ["--disable-gpu"]}, "firefox": {"channel": "moz-firefox"}}
DESKTOP = {"width": 1200, "height": 1000}


@pytest.fixture(scope="package", params=PROGRAMS)
def browser(request):
    name = request.param
    path = next(filter(None, map(shutil.which, PROGRAMS[name])), None)
    if path is None:
        pytest.skip(f"no browser on PATH: looked for {', '.join(PROGRAMS[name])}")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = getattr(playwright, name).launch(executable_path=path, **LAUNCH[name])
        yield launched
        launched.close()


@pytest.fixture(scope="package")
def shared_tab(browser):
    """A new tab costs more than most tests do."""
    return browser.new_page(offline=True)


@pytest.fixture
def visit(browser, shared_tab):
    """Open a report. The test fails on any error, warning, dialog or request."""
    trouble, addresses, tabs = [], set(), []
    listeners = {
        "console": lambda message: trouble.append(message.text),
        "pageerror": lambda error: trouble.append(error),
        "dialog": lambda dialog: (trouble.append(dialog.message), dialog.dismiss()),
        "request": lambda each: each.url in addresses or trouble.append(each.url),
    }

    def visit(path, size=DESKTOP, **emulated):
        page = browser.new_page(offline=True, **emulated) if emulated else shared_tab
        page.set_viewport_size(size)
        if page not in tabs:
            tabs.append(page)
            for event, listener in listeners.items():
                page.on(event, listener)
        addresses.update([path.as_uri(), "data:,"])
        page.goto(path.as_uri())
        page.wait_for_selector("body[aria-busy=false]", timeout=60_000)
        return page

    yield visit
    for page in tabs:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        if page is shared_tab:
            page.keyboard.up("Control")
            page.goto("about:blank")
        else:
            page.close()
    assert trouble == []
