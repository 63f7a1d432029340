"""One server's life in one tab: sign-in, no data, the first run, then storage and itself down."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from chainslo_storage.clock import utc_now
from tests.dashboard import scenes
from tests.support.clickhouse_front import Front

READ, INGEST = "r" * 32, "i" * 32


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    with closing(Front(tmp_path_factory.mktemp("clickhouse"))) as storage:
        yield storage.start()


@pytest.fixture(scope="module")
def site(browser, front, start_server):
    config = f"auth: {{read_token: {READ}, ingest_token: {INGEST}}}"
    return start_server(config, env={"CHAINSLO_CLICKHOUSE_URL": front.url("site")}, token=INGEST)


def test_the_page_follows_the_server_from_no_data_through_outages(reader, site, front):
    page = reader.page
    page.goto(site.url)
    page.get_by_label("Token").fill(READ)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("link", name="Sign out")).to_be_visible()
    lines = page.locator("#welcome .copyable code")
    expect(lines).to_have_text(f'import chainslo\nchainslo.instrument(endpoint="{site.url}")')
    expect(page.locator("#welcome")).to_contain_text("CHAINSLO_TOKEN")
    assert INGEST not in page.content()
    reader.click(page.get_by_role("link", name="OpenTelemetry"))
    expect(lines).to_contain_text(f"OTEL_EXPORTER_OTLP_ENDPOINT={site.url}")
    for address, text in {
        "/runs": "No run matches",
        "/runaways": "None in this time range",
        "/alerts": "No objectives",
        "/": "Send your first run",
    }.items():
        reader.go(address)
        expect(page.locator("#body")).to_contain_text(text)

    site.send(scenes.checkout(utc_now()).spans)
    expect(reader.row("chains", "checkout")).to_be_visible()
    expect(page.get_by_placeholder("Find a chain")).to_be_visible()

    front.close()
    reader.wait_for_refresh()
    expect(page.locator("#body")).to_contain_text("Storage is unavailable")
    expect(page.locator(".tile")).to_have_count(0)
    front.start()
    expect(reader.row("chains", "checkout")).to_be_visible()
    assert [error for error in reader.errors if "401" not in error] == []

    site.kill()
    page.get_by_role("link", name="Alerts", exact=True).click()
    expect(page.get_by_text("The server is not answering")).to_be_visible()
    page.close()
    reader.errors.clear()
