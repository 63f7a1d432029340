import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.reader import DESKTOP, Reader
from tests.support.chromium import QUIET, find_chromium

_PATIENCE_MS = 60_000


@pytest.fixture(scope="module")
def browser():
    """It closes with each module: Playwright's event loop would break others' asyncio tests."""
    program = find_chromium()
    if not program:
        pytest.skip("Chromium is not installed.")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=program, args=QUIET).new_context(
            reduced_motion="reduce"
        )
        context.set_default_timeout(_PATIENCE_MS)
        yield context


@pytest.fixture(scope="module")
def tab(browser, site):
    """One tab on the module's `site`, since loading Dash costs more than most tests do."""
    return Reader(browser.new_page(), site.url)


@pytest.fixture
def reader(tab):
    """A console error, or a request to another origin, fails the test."""
    tab.page.set_viewport_size(DESKTOP)
    yield tab
    faults = [*tab.errors, *tab.foreign_requests]
    tab.errors.clear()
    tab.foreign_requests.clear()
    assert faults == []
