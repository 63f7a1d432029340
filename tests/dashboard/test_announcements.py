"""The reasons to doubt the figures, on a server whose jobs process is missing."""

from contextlib import closing

import pytest
from playwright.sync_api import expect

from chainslo_storage.database import Database
from chainslo_storage.expiring import HeldDeletion, announce
from tests.dashboard import scenes
from tests.support.clickhouse_front import Front
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_for

CONFIG = "defaults: {slo: {completion: 95%}}"


@pytest.fixture(scope="module")
def storage_url(tmp_path_factory):
    with closing(Front(tmp_path_factory.mktemp("clickhouse"))) as front:
        yield front.start().url("site")


@pytest.fixture(scope="module")
def site(browser, storage_url, start_server):
    env = {"CHAINSLO_CLICKHOUSE_URL": storage_url}
    return start_server(CONFIG, env=env, arguments=["--role", "web"])


def test_a_stalled_rollup_is_shown_until_it_catches_up(reader, storage_url):
    notices = reader.page.locator("#notices")
    with closing(Database.remote(storage_url)) as database:
        pipeline = Pipeline(database)
        pipeline.clock.advance(hours=-1)
        pipeline.send(scenes.checkout(pipeline.clock()).spans)
        for address in ("/", "/runs", "/runaways", "/alerts"):
            reader.go(address)
            expect(notices.locator(".bad")).to_contain_text("minutes behind")
        pipeline.clock.advance(hours=1)
        pipeline.roll()
    reader.go("/runs")
    expect(reader.page.locator("#body")).to_contain_text("checkout")
    expect(notices).not_to_contain_text("behind")


def test_a_deletion_that_is_held_is_shown(reader, storage_url):
    with closing(Database.remote(storage_url)) as database:
        announce(database, HeldDeletion(335, 120_000, 0, 30, 400, 3000))
        reader.go("/")
        expect(reader.page.locator("#notices")).to_contain_text(
            "In 50 minutes, retention will delete up to 120,000 spans and 0 runs, from 335 days."
        )
        announce(database, None)


def test_a_mistake_in_the_config_is_shown_until_it_is_mended(reader, site):
    def write(text, broken):
        site.config_path.write_text(text)
        wait_for(lambda: bool(site.get("/api/v1/receivers")["config_error"]) is broken, "a reload")

    notices = reader.page.locator("#notices")
    write(CONFIG.replace("95%", "high"), broken=True)
    reader.go("/alerts")
    expect(notices).to_contain_text("the last good one is in force")
    expect(notices).to_contain_text("defaults.slo.completion")
    write(CONFIG, broken=False)
    reader.go("/runaways")
    expect(notices).not_to_contain_text("config file")
