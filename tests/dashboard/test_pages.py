"""The dashboard in Chromium, on a real server, with its figures checked against the API."""

import csv
import re
import shlex
from datetime import timedelta
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from chainslo_storage.clock import utc_now
from tests.dashboard import scenes
from tests.dashboard.reader import PHONE
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = """
timezone: Etc/GMT{offset:+d}
evaluate_every: 2s
chains:
  checkout: {{slo: {{completion: 95%}}, runbook: "{runbook}"}}
  research: {{abandon_after: 1h, stall_after: 1d}}
  idle: {{slo: {{completion: 99%}}}}
"""


@pytest.fixture(scope="module")
def site(browser, start_server):
    now = utc_now()
    # It is about noon there, so no run of today falls into another day or week.
    server = start_server(CONFIG.format(offset=now.hour - 12, runbook="https://wiki.invalid/a"))
    lately = now - timedelta(minutes=2)
    server.named = {
        "approved": scenes.approved(now - timedelta(hours=4)),
        "looping": scenes.looping(lately),
        "wandering": scenes.wandering(lately),
        "markup": scenes.oddly_named(lately, scenes.MARKUP),
        "long": scenes.oddly_named(lately, scenes.LONG),
    }
    runs = [
        *server.named.values(),
        *(scenes.checkout(lately - timedelta(days=7, seconds=n)) for n in range(40)),
        *(
            scenes.checkout(lately - timedelta(seconds=n), fails=n % 3 == 0, version="2.0")
            for n in range(60)
        ),
        *scenes.fleet(lately),
    ]
    server.send([span for run in runs for span in run.spans])
    server.send(Run("any", lately, service="worker").health(dropped_spans=12).spans)

    def rolled_up():
        return server.get("/api/v1/runs", since="9d", limit=1)["total"] == len(runs)

    def paged():
        alerts = server.get("/api/v1/alerts", chain="checkout")["alerts"]
        return next((alert for alert in alerts if alert["kind"] == "completion"), None)

    wait_for(rolled_up, "the rollup", 180)
    server.alert = wait_for(paged, "the page", 120)
    return server


def test_three_clicks_lead_from_the_overview_to_the_failing_call(reader, site):
    page = reader.page
    (chain,) = site.get("/api/v1/chains", chain="checkout", since="1d")["chains"]
    assert (chain["runs"], chain["bad"]) == (60, 20)
    reader.go("/")
    expect(page.locator("h1")).to_have_text("1 of 207 chains is under target this week")
    expect(page.locator("#chains tbody tr").first).to_contain_text("checkout")
    for column, text in {
        "Completion": f"{chain['completion_rate']:.1%}target 95%",
        "Change": "\N{MINUS SIGN}33.3 pts",
        "Runs": "6020 bad",
        "Cost per success": f"${chain['cost_per_completed_run_usd']:.3g}",
        "Weakest step": "charge+33.3 pts if fixed",
    }.items():
        expect(reader.cell("chains", "checkout", column)).to_have_text(text)
    expect(reader.row("chains", "checkout").locator(".strip > *")).to_have_count(12)

    reader.click(page.locator("#chains").get_by_role("link", name="checkout", exact=True))
    expect(reader.figure("Completion")).to_have_text(f"{chain['completion_rate']:.1%}")
    expect(reader.figure("Spend")).to_have_text(f"${chain['cost_usd']:.3g}")
    expect(page.locator("#advice")).to_contain_text("Fix charge to gain 33.3 points")
    steps = site.get("/api/v1/steps", chain="checkout", since="1d")["steps"]
    assert len(steps) == 3
    for step in steps:
        for column, text in {
            "Own success": f"{step['success_rate']:.1%}",
            "End to end": f"{step['end_to_end_rate']:.1%}",
            "Entered": str(step["entered"]),
            "Stopped": str(step["stopped"]),
        }.items():
            expect(reader.cell("steps", step["step"], column)).to_have_text(text)

    reader.click(page.get_by_role("link", name="See 20 stopped runs"))
    expect(page.locator("#runs h2")).to_have_text("20 runs")
    reader.click(page.locator(".ag-row [col-id=cost]").first)
    newest = site.runs("checkout", outcome="failed")[0]
    assert page.url == f"{site.url}/runs/{newest['run_id']}"
    expect(page.locator("h1")).to_have_text("Failedincharge")
    expect(page.locator(".ag-row.selected")).to_contain_text("cardCardError")
    expect(page.locator("#inspector")).to_contain_text("The card was declined.")


def test_the_charts_show_the_api_s_buckets_and_lead_to_their_runs(reader, site):
    page = reader.page
    reader.go("/chain?chain=checkout&since=28d")
    buckets = site.get("/api/v1/completion", chain="checkout", since="12w")["buckets"][-12:]
    (*_, line), layout = reader.plotted("completion")
    assert line["y"] == [bucket["completion_rate"] for bucket in buckets]
    assert line["y"][:10] == [None] * 10
    assert [note["text"] for note in layout["annotations"]] == ["target 95%", "1.0", "2.0"]
    bars, _ = reader.plotted("outcomes")
    assert {bar["name"]: bar["y"][-1] for bar in bars} == {"failed": 20, "completed": 40}
    (slo,) = site.get("/api/v1/slos", chain="checkout")["slos"]
    assert reader.plotted("burn-down")[0][0]["y"][-1] == pytest.approx(slo["budget_remaining"])
    expect(reader.cell("compare", re.compile(r"^2\.0"), "Verdict")).to_contain_text("Worse")

    reader.click(page.get_by_role("link", name="Daily"))
    page.wait_for_function("document.querySelector('.outcomes .js-plotly-plot').data[0].x[27]")
    bar = page.locator(".chart.outcomes .trace").first.locator(".point path").last
    bar.hover(force=True)
    expect(page.locator(".chart.outcomes .hovertext")).to_contain_text("20 failed")
    with reader.redrawn():
        bar.click(force=True)
    expect(page.locator("#runs h2")).to_have_text("20 runs")


@pytest.mark.parametrize("chain", ["checkout", "refunds"])
def test_every_count_on_a_chain_s_page_leads_to_that_many_runs(reader, site, chain):
    reader.go(f"/chain?chain={chain}&since=28d&by=model")
    reader.check_counts(site, at_least=8)


def test_an_alert_s_link_opens_its_runs_on_a_phone(reader, site):
    reader.page.set_viewport_size(PHONE)
    reader.open(site.alert["runs_url"].removeprefix(site.url) + "&step=charge")
    expect(reader.page.locator("#runs h2")).to_have_text("20 runs")
    first = reader.page.locator(".ag-row").first
    expect(first).to_contain_text("charge · CardError")
    expect(first).to_be_in_viewport()


def test_the_alerts_page_shows_incidents_objectives_and_silences(reader, site):
    page = reader.page
    silence = {"chain": "idle", "duration": "2h", "reason": "Moving house"}
    admin = {"Authorization": f"Bearer {site.admin_token}"}
    site.http.post(f"{site.url}/api/v1/silences", json=silence, headers=admin).raise_for_status()
    reader.go("/alerts")
    incident = page.locator(f"#incident-{site.alert['id']}")
    expect(incident).to_contain_text(site.alert["summary"])
    expect(incident).to_contain_text("nobody was told")
    expect(incident.get_by_text("Runbook")).to_have_attribute("href", "https://wiki.invalid/a")
    expect(reader.cell("objectives", "checkout", "Attained")).to_have_text("80.0%")
    expect(reader.cell("objectives", "idle", "State")).to_have_text("No data")
    expect(page.locator("#silences")).to_contain_text("Moving house")

    incident.get_by_text("Silence", exact=True).click()
    command = incident.locator(".copyable code").inner_text()
    expect(incident.locator(".copyable")).to_be_visible()
    done = site.cli(*shlex.split(command)[1:])
    assert done.returncode == 0, done.stderr
    reader.wait_for_refresh()
    expect(incident).to_contain_text("Silenced")


def test_filters_live_in_the_address_so_back_and_reload_work(reader, site):
    page, total = reader.page, reader.page.locator("#runs h2")
    reader.go("/runs?chain=checkout")
    expect(total).to_have_text("60 runs")
    reader.choose("Time range", "Last 28 days")
    expect(total).to_have_text("100 runs")
    reader.choose("Outcome", "Any good outcome")
    reader.choose("Version", "2.0")
    expect(total).to_have_text("40 runs")
    assert reader.query == {
        "chain": ["checkout"],
        "since": ["28d"],
        "outcome": ["good"],
        "version": ["2.0"],
    }

    reader.back()
    expect(total).to_have_text("80 runs")
    expect(page.locator("input[aria-label=Version]")).to_have_value("")
    page.reload()
    expect(page.locator("input[aria-label=Outcome]")).to_have_value("Any good outcome")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig") as exported:
        assert [row["outcome"] for row in csv.DictReader(exported)] == ["completed"] * 80

    reader.click(page.locator("[aria-label='Clear Outcome']"))
    expect(total).to_have_text("100 runs")
    page.get_by_role("button", name="Custom").click()
    page.get_by_label("To", exact=True).fill("2d")
    reader.click(page.get_by_role("button", name="Apply"))
    expect(total).to_have_text("40 runs")
    reader.type("Run, thread or session id", "thread-77")
    expect(page.locator(".ag-row")).to_contain_text(["order/42"])


def test_runs_are_sorted_and_paged_on_the_server(reader, site):
    def listed():
        links = reader.page.locator(".ag-row a.row-link")
        return links.evaluate_all("links => links.map(link => link.pathname.slice(6))")

    ids = [run["run_id"] for run in site.get("/api/v1/runs", sort="duration")["runs"]]
    reader.go("/runs")
    reader.click(reader.page.get_by_role("link", name="Slowest"))
    wait_for(lambda: listed() == ids[:50], "the first page")
    reader.click(reader.page.get_by_role("link", name="Next"))
    wait_for(lambda: listed() == ids[50:], "the second page")


def test_two_hundred_chains_are_paged_and_found_and_no_data_is_not_zero(reader):
    rows = reader.page.locator("#chains tbody tr")
    reader.go("/?environment=fleet")
    expect(rows).to_have_count(25)
    expect(rows.first).to_contain_text("fleet-150")
    reader.click(reader.page.get_by_role("link", name="Next"))
    expect(rows.first).to_contain_text("fleet-175")
    reader.type("Find a chain", "IDLE")
    expect(rows).to_have_count(1)
    expect(reader.cell("chains", "idle", "Completion")).to_have_text("\N{EN DASH}target 99%")
    expect(rows.locator(".strip a")).to_have_count(0)


def test_a_run_of_five_thousand_spans_is_folded_and_unfolds(reader, site):
    page, rows = reader.page, reader.page.locator("#waterfall .ag-row")
    reader.go("/runaways?chain=research")
    expect(page.locator("#lately .loop").first).to_contain_text("1,666")
    reader.click(page.locator("#lately a.title"))
    expect(page.locator("#waterfall header")).to_contain_text("5,002 spans")
    expect(rows).to_have_count(5)
    expect(reader.figure("Tool calls")).to_have_text("3,333")
    reader.click(page.get_by_text("gpt-4o-mini → web_search → fetch_page"))
    reader.click(rows.get_by_role("link", name="web_search").first)
    expect(page.locator("#inspector h2")).to_have_text("web_search")
    assert rows.count() < 100

    reader.go(f"/runs/{site.named['wandering'].id}")
    expect(page.locator(".ag-row.stop")).to_contain_text("visit_150")
    expect(page.locator(".ag-row.selected")).to_be_in_viewport()


def test_a_run_that_is_looping_now_shows_whatever_the_time_range(reader, site):
    run = Run("research", utc_now() - timedelta(hours=2))
    for _ in range(6):
        run.tool("web_search", step="search", fingerprint=1)
    site.send(run.heartbeat("search").spans)
    site.wait_for_runs("research", where=lambda each: each["outcome"] == "running")
    reader.go("/runaways?since=1h")
    expect(reader.page.locator("h1")).to_have_text("1 run looping now")
    expect(reader.cell("looping", "research", "Outcome")).to_have_text("Running")


def test_a_paused_run_shows_its_wait_its_thread_and_its_content(reader):
    page = reader.page
    reader.go("/runs/order%2F42")
    expect(page.locator("#thread code")).to_have_text("thread-77")
    expect(page.locator("#waterfall")).to_contain_text("Paused for 3h")
    expect(reader.cell("attempts", "Attempt 1", "Outcome")).to_have_text("Waiting")
    reader.click(page.get_by_role("link", name="gpt-4o-mini"))
    expect(page.locator("#inspector pre").first).to_have_text("Refund order 42.")


def test_names_from_spans_stay_text_and_what_is_missing_is_announced(reader, site):
    page, chain = reader.page, f"chain={quote(scenes.MARKUP)}"
    for address, place in {
        f"/?{chain}": "#chains tbody",
        f"/runs?{chain}": ".ag-row",
        f"/runs/{site.named['markup'].id}": ".ag-row.selected",
        f"/chain?{chain}": "h1",
    }.items():
        reader.go(address)
        expect(page.locator(place)).to_contain_text(scenes.MARKUP)
        assert page.locator("#injected, a[href='/x']").count() == 0
    marker = page.locator(".chart.completion .annotation")
    expect(marker).to_have_text('<b id="inje…')
    marker.hover(force=True)
    expect(page.locator(".chart.completion .hovertext")).to_contain_text('<b id="injected">bold')
    expect(page.locator("#notices")).to_contain_text("worker dropped 12 spans")
    expect(page.locator("#notices")).to_contain_text("Costs leave out 1 call")
    expect(reader.figure("Spend")).to_have_text("unpriced")


def test_nothing_is_wider_than_a_phone_even_with_long_names(reader, site):
    page, chain = reader.page, f"chain={quote(scenes.LONG)}"
    page.set_viewport_size(PHONE)
    run = f"/runs/{site.named['long'].id}"
    for address in (f"/?{chain}", f"/chain?{chain}", f"/runs?{chain}", run, "/runaways", "/alerts"):
        reader.go(address)
        expect(page.locator("#problem")).to_have_count(0)
        clipped = page.locator("html, .card, .scrolls").evaluate_all(
            "all => all.filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)"
        )
        assert clipped == [], address


def test_the_theme_follows_the_system_until_the_reader_chooses(reader):
    page = reader.page
    page.emulate_media(color_scheme="dark")
    reader.open("/runaways")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 20, 23)")
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(page.locator("h1")).to_be_visible()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_bad_address_gets_a_plain_message(reader, site):
    for address, message in {
        "/runs?since=yesterday": "since must be a time ago",
        "/runs?outcome=broken": "outcome must be one of",
        "/runs?sort=size": "sort must be one of newest",
        "/runs?page=0": "page must be a whole number",
        "/runs?page=999": "past the end",
        "/runs?label=x": "label must be key:value",
        "/runs?paused=maybe": "paused must be one of true, false",
        "/runs/nothing": "There is no run with the id nothing",
        "/chain": "Name a chain",
        "/chain?chain=nobody": "No run of this chain",
        "/chain?chain=checkout&bucket=year": "bucket must be one of week, day, hour",
        "/chain?chain=checkout&until=1970-01-02": "No run of this chain",
        "/?weeks_ago=-1": "weeks_ago must be a whole number",
    }.items():
        reader.go(address)
        expect(reader.page.locator("#body")).to_contain_text(message)

    assert reader.open("/nowhere").status == 404
    expect(reader.page.locator("#body")).to_contain_text("There is no such page")
    assert "404" in reader.errors.pop()
    for path in ("/nowhere", "/assets/none.js", "/_dash-component-suites/dash/none.js"):
        assert site.http.get(site.url + path).status_code == 404


def test_a_refresh_brings_new_runs_and_keeps_the_reader_s_place(reader, site):
    page = reader.page
    reader.go("/runs?chain=checkout&since=28d")
    reader.click(page.get_by_role("link", name="Next"))
    second_page = page.url.removeprefix(site.url)
    reader.back()
    page.get_by_placeholder("Run, thread or session id").fill("half-typ")
    page.locator(".ag-row").last.wait_for()
    page.evaluate("scrollTo(0, 900)")

    site.send(scenes.checkout(utc_now(), environment="late").spans)
    site.wait_for_runs("checkout", environment="late")
    reader.wait_for_refresh()
    expect(page.locator("#runs h2")).to_have_text("101 runs")
    expect(page.locator(".ag-row[row-index='0']")).to_contain_text("late")
    expect(page.get_by_placeholder("Run, thread or session id")).to_have_value("half-typ")
    assert page.evaluate("scrollY") == pytest.approx(900, abs=50)

    reader.go(second_page)
    expect(page.locator("#runs footer")).to_contain_text("51 to 100 of 100")
