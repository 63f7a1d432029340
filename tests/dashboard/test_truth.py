"""Figures equal the API's and their lists' lengths; dates and the keyboard work as expected."""

import itertools
import json
import random
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from chainslo._judging.vocabulary import Attribute
from chainslo_analysis.text import wording
from chainslo_storage.clock import utc_now
from tests.dashboard import scenes
from tests.dashboard.reader import DESKTOP, PHONE
from tests.support.spans import Run
from tests.support.waiting import wait_for

ZONE = ZoneInfo("Europe/Berlin")
NOW = utc_now().astimezone(ZONE)
MONDAY = (NOW - timedelta(days=NOW.weekday() + 7)).replace(
    hour=0, minute=0, second=0, microsecond=0
)
WEEK = {"since": f"{MONDAY:%F}", "until": f"{MONDAY + timedelta(days=7):%F}"}
NEW_YEAR = datetime(NOW.year, 1, 1, tzinfo=ZONE)
WEDNESDAY = NEW_YEAR - timedelta(days=NEW_YEAR.weekday() + 5, hours=-12)
# The last Sunday of October had 25 hours.
_FIRST_OF_NOVEMBER = datetime(NOW.year - (NOW.month < 11), 11, 1, tzinfo=ZONE)
LONG_DAY = _FIRST_OF_NOVEMBER - timedelta(days=_FIRST_OF_NOVEMBER.weekday() + 1)
CHAINS = ("ash", "birch", "cedar")


def points(change):
    return wording.points(change).replace("-", "\N{MINUS SIGN}")


def seeded(rng):
    for _ in range(240):
        at = MONDAY + timedelta(days=rng.uniform(-7, 7))
        options = {"version": "1.0" if at < MONDAY + timedelta(days=3) else "2.0"}
        chain, luck = rng.choice(CHAINS), rng.random()
        if luck < 0.85:
            yield scenes.checkout(at, luck < 0.2, chain, **options)
        else:
            ending = rng.choice(("cancelled", "limited"))
            yield Run(chain, at, **options).model(step="read").end(ending, stopped_at="read")


@pytest.fixture(scope="module")
def site(browser, start_server):
    config = {"timezone": ZONE.key, "retention": {"spans": "400d", "runs": "400d"}}
    server = start_server(json.dumps(config))
    retried = Run("retried", run_id="twice").end(
        "failed", attributes={Attribute.REASON: "no stock"}
    )
    retried.resume(seconds=1).end("waiting", attributes={Attribute.REASON: "ask finance"})
    runs = [
        *seeded(random.Random(15)),
        retried.resume(seconds=1).step("pay").end(),
        Run("winter", WEDNESDAY - timedelta(days=14), version="1").end(),
        Run("winter", WEDNESDAY, version="2").end(),
        *(Run("autumn", LONG_DAY + timedelta(hours=at)).end() for at in (-0.5, 0.5, 23.5, 24.5)),
        Run("slow", NOW - timedelta(days=9)).end("waiting", stopped_at="approve"),
        Run("slow").end(),
    ]
    server.send([span for run in runs for span in run.spans])
    wait_for(lambda: server.get("/api/v1/runs", since="400d")["total"] == len(runs), "the rollup")
    return server


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_overview_and_each_chain_s_page_say_what_the_api_does(reader, site, size):
    reader.page.set_viewport_size(size)
    told = {name: site.get("/api/v1/chains", chain=name, **WEEK)["chains"][0] for name in CHAINS}
    reader.open(f"/?week={MONDAY:%F}")
    for name, chain in told.items():
        for column, text in {
            "Completion": wording.percent(chain["completion_rate"]),
            "Change": points(chain["change"]),
            "Runs": f"{chain['runs']}{chain['bad']} bad",
            "Cost per success": wording.dollars(chain["cost_per_completed_run_usd"]),
        }.items():
            expect(reader.cell("chains", name, column)).to_contain_text(text)
    reader.check_counts(site, at_least=6)

    for name, chain in told.items():
        reader.go(f"/chain?chain={name}&since={WEEK['since']}&until={WEEK['until']}")
        tiles = reader.page.locator(".tile[data-figure='Completion']")
        expect(tiles).to_contain_text(wording.percent(chain["completion_rate"]))
        expect(tiles).to_contain_text(points(chain["change"]))
        expect(reader.figure("Spend")).to_have_text(wording.dollars(chain["cost_usd"]))
        for step in site.get("/api/v1/steps", chain=name, **WEEK)["steps"]:
            for column, field in {
                "Own success": "success_rate",
                "End to end": "end_to_end_rate",
            }.items():
                expect(reader.cell("steps", step["step"], column)).to_have_text(
                    wording.percent(step[field])
                )
        reader.check_counts(site, at_least=8)


@pytest.mark.parametrize("width", [900, PHONE["width"]])
def test_at_a_year_s_end_dates_stay_apart_and_a_release_is_in_its_week(reader, width):
    reader.page.set_viewport_size({"width": width, "height": 800})
    since, until = NEW_YEAR - timedelta(days=60), NEW_YEAR + timedelta(days=20)
    reader.open(f"/chain?chain=winter&bucket=week&since={since:%F}&until={until:%F}")
    _, layout = reader.plotted("completion")

    ticks = reader.page.locator(".chart.completion .xtick text").all()
    boxes = [tick.bounding_box() for tick in ticks]
    assert len(boxes) >= 4
    assert all(a["x"] + a["width"] < b["x"] for a, b in itertools.pairwise(boxes))
    # A date stands at its own midnight, so the Wednesday is to the right of its Monday.
    for at, text in zip(layout["xaxis"]["tickvals"], layout["xaxis"]["ticktext"], strict=True):
        day = datetime.fromisoformat(at)
        assert (day.weekday(), day.hour) == (0, 0)
        assert text.startswith(f"{day.day} {day:%b}")
    assert f"{WEDNESDAY:%F %T}" in [each["x"] for each in layout["annotations"]]


def test_a_day_of_25_hours_holds_its_own_runs(reader):
    reader.go(f"/runs?chain=autumn&since={LONG_DAY:%F}&until={LONG_DAY:%F}")
    expect(reader.page.locator("#runs h2")).to_have_text("2 runs")
    expect(reader.page.locator(".ag-row [col-id=started]")).to_contain_text(["23:30", "00:30"])


def test_a_mistyped_date_keeps_the_filters_and_is_explained_beside_its_field(reader):
    reader.go("/runs?chain=retried&since=21/12/2026")
    expect(reader.page.locator("#runs h2")).to_have_text("1 run")
    field = reader.page.get_by_label("From", exact=True)
    expect(field).to_have_value("21/12/2026")
    expect(field).to_have_accessible_description(re.compile("From must be a time ago"))

    field.fill("2d")
    with reader.redrawn():
        field.press("Enter")
    assert reader.query == {"chain": ["retried"], "since": ["2d"]}


@pytest.mark.parametrize(
    "address", ["/runs?chain=autumn&since=400d", "/runs/twice", "/", "/alerts"]
)
def test_tab_reaches_every_link_and_button(reader, address):
    reader.open(address)
    if address.startswith("/runs"):
        expect(reader.page.locator(".ag-row a").first).to_be_visible()
    targets = reader.page.locator(":is(a[href], button):not([tabindex='-1']):visible")
    count = targets.evaluate_all(
        "all => all.map(each => each.addEventListener('focus', () => each.reached = true)).length"
    )
    for _ in range(count + 60):
        reader.page.keyboard.press("Tab")

    assert count
    assert targets.evaluate_all("all => all.filter(e => !e.reached).map(e => e.outerHTML)") == []


def test_each_attempt_shows_its_own_reason(reader):
    reader.go("/runs/twice")
    expect(reader.row("attempts", "Attempt 1")).to_contain_text("no stock")
    expect(reader.row("attempts", "Attempt 2")).to_contain_text("ask finance")


def test_a_wait_that_began_before_the_range_is_on_the_chain_s_page(reader):
    reader.go("/chain?chain=slow")
    reader.click(reader.row("recovery", "Left waiting").get_by_role("link", name="1"))
    expect(reader.page.locator("#runs h2")).to_have_text("1 run")
