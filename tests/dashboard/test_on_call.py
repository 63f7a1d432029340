"""From a page's link to its incident, and what can be done there, on a phone."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.reader import PHONE
from tests.instrumentation.provider import provider
from tests.support.spans import Run
from tests.support.waiting import wait_for

READ = "read" * 8


@pytest.fixture(scope="module")
def site(browser, start_server):
    with provider(400, {}) as hook:
        config = {
            "evaluate_every": "1s",
            "chains": {"pay": {"slo": {"completion": "95%"}, "runbook": "https://wiki.invalid/a"}},
            "receivers": {"hook": {"type": "webhook", "url": hook.url}},
        }
        server = start_server(json.dumps(config))
        runs = [Run("pay").end("failed", stopped_at="charge", error="Boom") for _ in range(20)]
        runs += [Run("new", run_id=f"n{n}").step("a`b").end() for n in range(60)]
        server.send([span for run in runs for span in run.spans])
        wait_for(lambda: hook.requests, "a page")
        server.hook = hook
        yield server


def press(reader, name):
    reader.page.get_by_role("button", name=name).focus()
    reader.page.keyboard.press("Enter")


def test_an_incident_is_read_sent_again_silenced_and_resolved(reader, site, start_server):
    page, card = reader.page, reader.page.locator
    page.set_viewport_size(PHONE)
    site.send([s for _ in range(30) for s in Run("pay").end("failed", stopped_at="mail").spans])
    site.wait_for_runs("pay", 50)
    reader.open(site.hook.requests[0]["url"].removeprefix(site.url))

    expect(card("#opening")).to_contain_text("20 of 20 stopped at charge")
    expect(card("#now")).to_contain_text("30 of 50 stopped at mail")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    press(reader, "Send again")
    expect(card("#deliveries")).to_contain_text("The opening arrived")
    press(reader, "Silence for 1 hour")
    expect(card("#done")).to_contain_text("Silenced by the owner")
    with page.expect_request(lambda sent: "resolve" in (sent.post_data or "")) as resolving:
        press(reader, "Resolve")
    expect(card("#now")).to_contain_text("Resolved by hand.")
    expect(page.get_by_role("link", name="Its runs")).to_have_attribute(
        "href", re.compile("until=")
    )

    def replayed(server, **headers):
        url = f"{server.url}/_dash-update-component"
        return server.http.post(url, json=resolving.value.post_data_json, headers=headers)

    assert replayed(site, Origin="https://elsewhere.invalid").status_code == 403
    locked = start_server(json.dumps({"auth": {"read_token": READ}}))
    assert "needs the admin token" in replayed(locked, Authorization=f"Bearer {READ}").text


def test_a_test_page_shows_on_its_receiver(reader):
    reader.go("/alerts")
    press(reader, "Send a test page")
    expect(reader.row("receivers", "hook")).to_contain_text(re.compile("last test .*: arrived"))


def test_a_chain_with_no_objective_is_offered_one_that_validates(reader, site, tmp_path):
    reader.go("/chain?chain=new")
    offer = reader.page.locator("#first-objective")
    expect(offer).to_contain_text("support 90%, at which it would not have paged")

    (tmp_path / "pasted.yaml").write_text(offer.locator("code").inner_text())
    assert site.cli("validate", "--config", tmp_path / "pasted.yaml").returncode == 0


def test_a_run_is_copied_as_markdown(reader, browser):
    browser.grant_permissions(["clipboard-read", "clipboard-write"])
    reader.go("/runs/n1")
    press(reader, "Copy as Markdown")
    expect(reader.page.get_by_role("button", name="Copied")).to_be_visible()

    text = reader.page.evaluate("navigator.clipboard.readText()")
    assert text.startswith("## Completed run of `new`")
    assert "  - step `` a`b ``: completed" in text
