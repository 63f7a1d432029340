import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboard.reader import Reader

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
_PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    """One profile, so that scripts are fetched once.

    It closes with each module: Playwright's event loop would break other modules' asyncio tests.
    """
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not installed.")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=program, args=_QUIET).new_context()
        context.set_default_timeout(_PATIENCE_MS)
        yield context


@pytest.fixture
def reader(browser, site):
    """A tab on the module's `site`. A console error or a request elsewhere fails the test."""
    opened = Reader(browser.new_page(), site.url)
    yield opened
    opened.page.close()
    assert opened.errors == []
    assert opened.foreign_requests == []
