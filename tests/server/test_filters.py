"""The API, the dashboard, the commands and storage take the same filters."""

from dataclasses import fields
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from chainslo_analysis.questions.filters import FILTERS, GROUP_FILTERS
from chainslo_analysis.questions.selections import select
from chainslo_analysis.reports import Selection
from chainslo_dashboard.address import Address
from chainslo_dashboard.visit import Visit
from chainslo_server.api.selections import SelectionDep
from chainslo_server.cli.client import Api
from chainslo_server.cli.main import app
from chainslo_storage.queries.selection import selected
from chainslo_storage.queries.totals import DIMENSIONS
from tests.analysis.history import CALENDAR

EXAMPLES = {name: "false" if each.type is bool else "x" for name, each in FILTERS.items()} | {
    "since": "3d",
    "until": "1d",
    "active_since": "2d",
    "label": "tenant:acme",
    "outcome": "bad",
}
UNFILTERED = select(CALENDAR, dict.fromkeys(FILTERS))


def by_the_api(query):
    api, seen = FastAPI(), []
    config = SimpleNamespace(current=SimpleNamespace(zone=CALENDAR.zone))
    api.state.services = SimpleNamespace(clock=lambda: CALENDAR.now, config=config)
    api.state.services.within = lambda sight: api.state.services

    @api.get("/")
    def route(selection: SelectionDep):
        seen.append(selection)

    TestClient(api).get(f"/?{urlencode(query)}").raise_for_status()
    return seen[0]


def by_the_dashboard(query):
    visit = Visit(None, Address.parse(f"/?{urlencode(query)}"), None, CALENDAR, "", False)
    assert visit.runs().query == visit.address.query
    return visit.selection()


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_reaches_the_sql_from_the_api_and_the_dashboard_alike(name):
    selection = by_the_api({name: EXAMPLES[name]})
    assert selection == by_the_dashboard({name: EXAMPLES[name]})
    assert selected(selection) != selected(UNFILTERED)


def test_storage_has_no_filter_that_nobody_can_ask_for():
    every = by_the_api(EXAMPLES)
    for each in (each for each in fields(Selection) if each.name != "only_in"):  # the overview's
        assert getattr(every, each.name) != getattr(UNFILTERED, each.name), each.name
    assert GROUP_FILTERS.keys() == DIMENSIONS.keys()


@pytest.mark.parametrize("command", ["report", "export", "check --min-completion 95%"])
def test_a_command_sends_each_of_its_filters(command, monkeypatch):
    names = ["chain", "since", "until", "environment", "version", "label"]
    names += [] if command.startswith("check") else ["outcome"]
    sent = {}

    def stream(self, method, path, params):
        sent.update(params)
        raise SystemExit

    monkeypatch.setattr(Api, "stream", stream)
    flags = [f"--{name}={EXAMPLES[name]}" for name in names]
    CliRunner().invoke(app, [*command.split(), *flags, "--token=t"], catch_exceptions=False)

    asked = {name: sent.get(name) for name in FILTERS}
    assert select(CALENDAR, asked) == by_the_api({name: EXAMPLES[name] for name in names})
