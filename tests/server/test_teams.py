"""A team sees and writes only its own chains."""

import asyncio
import json
import re
from contextlib import closing
from datetime import timedelta

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chainslo_collector import limits
from chainslo_collector.errors import Overloaded
from chainslo_collector.in_flight import InFlight
from chainslo_dashboard import routing
from chainslo_server.access.gate import Gate
from chainslo_server.access.people import People
from chainslo_server.access.provider import Identity
from chainslo_server.access.throttle import Throttle
from chainslo_server.config import ConfigError, ConfigFile, parse_config
from chainslo_storage.clock import utc_now
from chainslo_storage.team_view import Sight, TeamView
from tests.alerts.inboxes import Inbox
from tests.support.pages import draw
from tests.support.pipeline import FakeClock
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = """
evaluate_every: 1s
auth:
  admin_token: boss
  oidc: {issuer: "http://127.0.0.1:9", client_id: chainslo, client_secret: client secret}
teams:
  payments: {groups: [pay], chains: ["refund*"], read_token: pay-reads, ingest_token: pay-sends,
    receivers: [pay]}
  people: {chains: [secret-hiring], read_token: hr-reads, ingest_token: hr-sends,
    receivers: [secret-pager]}
defaults: {page_after_failures: 2, approval_required: [pay, secret-pay]}
chains:
  secret-hiring: {slo: {completion: 95%}}
  refunds: {slo: {completion: 95%}}
receivers:
  pay: {type: webhook, url: "HOOK"}
  secret-pager: {type: webhook, url: "HOOK/other"}
"""
ADMINS_ONLY = {"/api/v1/audit", "/api/v1/backup"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def eventful(chain, mark):
    """Everything that a report can show has `mark` in its name."""
    made = []
    for number in range(5):
        run = Run(
            chain,
            run_id=f"{mark}{number}",
            conversation_id=f"{mark}talk",
            version=f"{mark}{number % 2}",
            environment="live",
            service=f"{mark}service",
            labels={f"{mark}key": mark},
        )
        run.model(f"{mark}unknown", step=f"{mark}step").approval(f"{mark}other")
        for _ in range(4):
            run.tool(f"{mark}pay", step=f"{mark}step", fingerprint=1, effect=1)
        run.step(f"{mark}step", "failed").end("failed", stopped_at=f"{mark}step", error="Boom")
        made.append(run.feedback(f"{mark}grader", passed=False).health(dropped_spans=1))
    return made


@pytest.fixture(scope="module")
def site(start_server):
    with closing(Inbox()) as hook, closing(Inbox()) as other:
        config = CONFIG.replace("HOOK/other", other.url).replace("HOOK", hook.url)
        server = start_server(config, token="boss")
        server.hook, server.own, server.theirs = (
            hook,
            eventful("refunds", ""),
            eventful("secret-hiring", "secret-"),
        )
        for runs, token in ((server.theirs, "hr-sends"), (server.own, "pay-sends")):
            assert server.post([s for run in runs for s in run.spans], **bearer(token)).is_success
        server.wait_for_runs("refunds", 5, lambda run: run["feedback"])
        server.pages = wait_for(
            lambda: (
                len(
                    found := {
                        each["chain"]: each["id"]
                        for each in server.get("/api/v1/alerts")["alerts"]
                        if each["kind"] == "completion"
                    }
                )
                == 2
                and found
            ),
            server.log,
        )
        for chain in ({"chain": "secret-hiring"}, {"kind": "spend"}):
            silence = {"duration": "1h", "reason": "secret", **chain}
            server.http.post(f"{server.url}/api/v1/silences", json=silence).raise_for_status()
        yield server


def session(site, groups, clock=utc_now):
    """As another web process would have made it."""
    people = People(Gate(ConfigFile(site.config_path), "", loopback=True), None, clock)
    return {
        "chainslo_person": people.start_session(Identity("member", groups), timedelta(hours=12))
    }


class As:
    """The site, for another caller."""

    def __init__(self, site, **how):
        self.url, self.http = site.url, httpx.Client(base_url=site.url, timeout=60, **how)

    def get(self, path):
        return self.http.get(path).json()


@pytest.fixture(scope="module")
def member(site):
    return As(site, cookies=session(site, ["pay"]))


def test_no_route_shows_another_teams_chain(site):
    team = As(site, headers=bearer("pay-reads"))
    paths = site.get("/api/v1/openapi.json")["paths"]
    seen_by_admin = set()
    for route in {route for route, methods in paths.items() if "get" in methods} - ADMINS_ONLY:
        path = route.replace("{run_id}", site.own[0].id)
        needs_chain = route.endswith(("/burn-down", "/check"))
        query = {"chain": "refunds"} if needs_chain else {}
        answer = team.http.get(path, params=query)
        assert (answer.status_code, "secret" in answer.text) == (200, False), (route, answer.text)
        asked_for = team.http.get(path, params={"chain": "secret-hiring"}).text
        assert "secret" not in asked_for.replace("secret-hiring", ""), route
        if "secret" in site.http.get(site.url + path, params=query).text:
            seen_by_admin.add(route)
    assert len(seen_by_admin) > 15
    assert {each["chain"] for each in team.get("/api/v1/chains")["chains"]} == {"refunds"}
    for name in (site.theirs[0].id, "secret-0"):
        assert team.http.get(f"/api/v1/runs/{name}").status_code == 404
        assert team.get(f"/api/v1/runs?search={name}")["total"] == 0


def test_every_other_route_is_refused_to_a_teams_token_and_most_to_a_member(site, member):
    team, of_members = As(site, headers=bearer("pay-reads")), set()
    for route, methods in site.get("/api/v1/openapi.json")["paths"].items():
        for method in methods.keys() - ({"get"} if route not in ADMINS_ONLY else set()):
            path = re.sub(r"\{\w+\}", "none", route)
            assert team.http.request(method, path).status_code == 403, route
            if member.http.request(method, path).status_code != 403:
                of_members.add(route.removeprefix("/api/v1"))
    assert of_members == {
        *("/feedback", "/silences", "/silences/{silence_id}"),
        *("/alerts/{alert_id}/resolve", "/alerts/{alert_id}/send-again"),
    }


def test_no_page_or_menu_shows_another_teams_chain(site, member):
    pages = [f"{path or '/'}{'?chain=refunds' * (path == '/chain')}" for path in routing._PAGES]
    for address in [*pages, f"/runs/{site.own[0].id}", f"/alerts/{site.pages['refunds']}"]:
        drawn = json.dumps(draw(member, address))
        assert ("secret" in drawn, "refunds" in drawn) == (False, address != "/audit"), address
    for address in (
        f"/runs/{site.theirs[0].id}",
        f"/alerts/{site.pages['secret-hiring']}",
        "/chain?chain=secret-hiring",
    ):
        assert "secret-step" in json.dumps(draw(site, address))
        assert "secret" not in json.dumps(draw(member, address)).replace(
            "=secret-hiring", ""
        ).replace('"secret-hiring"', "")


def test_no_callback_acts_on_another_teams_chain(site, member):
    def click(status, button, state=()):
        output = {"status": status}
        call = {
            "output": f"{json.dumps(output, separators=(',', ':'))}.children",
            "outputs": {"id": output, "property": "children"},
            "inputs": [[{"id": button, "property": "n_clicks", "value": 1}]],
            "state": list(state),
            "changedPropIds": [f"{json.dumps(button, separators=(',', ':'))}.n_clicks"],
        }
        return member.http.post("/_dash-update-component", json=call).text

    on_server = [
        each for each in site.get("/_dash-dependencies") if not each["clientside_function"]
    ]
    assert len(on_server) == 3  # The page, and the two below.
    silences = [each["id"] for each in site.get("/api/v1/silences")["silences"]]
    acts = [(act, site.pages["secret-hiring"]) for act in ("resolve", "silence-1h", "send-again")]
    for act, on in [*acts, *(("end-silence", each) for each in silences), ("test", "secret-pager")]:
        assert "Not done" in click("on-call", {"act": act, "on": on}), act
    note = [{"id": {"review": "note"}, "property": "value", "value": ""}]
    assert "Not marked" in click("review", {"mark": "right", "run": site.theirs[0].id}, note)
    assert "Marked right" in click("review", {"mark": "right", "run": site.own[0].id}, note)


def test_a_teams_view_refuses_a_table_that_it_cannot_narrow(database):
    with pytest.raises(RuntimeError, match="sent_feedback"):
        TeamView(database, Sight(("a",), ("*",))).rows("SELECT * FROM sent_feedback")


def test_a_teams_receiver_and_its_pages_hear_of_no_other_chain(site):
    wait_for(lambda: any(each["kind"] == "completion" for each in site.hook.bodies), "the page")

    assert "secret" not in json.dumps(site.hook.bodies)


def test_a_member_acts_on_their_own_chains_and_admins_see_who_did_what(site, member):
    def silence(**matchers):
        return member.http.post(
            "/api/v1/silences", json={"duration": "1h", "reason": "Mine", **matchers}
        )

    refused = [
        silence(),
        silence(chain="secret-hiring"),
        member.http.post(f"/api/v1/alerts/{site.pages['secret-hiring']}/resolve"),
    ]
    assert [each.status_code for each in refused] == [403, 403, 404]
    assert silence(chain="refund-eu").status_code == 201
    site.http.delete(f"{site.url}/api/v1/runs", params={"label": "email:someone@example.com"})
    site.http.post(
        f"{site.url}/api/v1/restore", content=site.http.get(f"{site.url}/api/v1/backup").content
    )
    site.config_path.write_text(site.config_path.read_text().replace("hr-reads", "hr-reads-anew"))

    def listed():
        actions = site.get("/api/v1/audit")["actions"]
        return actions[0]["kind"] == "changed_config" and actions[:5]

    admin = "the admin token, at 127.0.0.1"
    edit, *done = wait_for(listed, "the edit")
    assert edit["detail"] == "teams.people.read_token"
    assert [(each["kind"], each["done_by"]) for each in done] == [
        ("restored", admin),
        ("backed_up", admin),
        ("deleted", admin),
        ("silenced", "member"),
    ]
    assert done[2]["detail"] == "0 runs, by the label email"


def test_a_session_expires_and_needs_a_group(site):
    stale = FakeClock(utc_now() - timedelta(hours=13))
    statuses = [
        httpx.get(f"{site.url}/api/v1/chains", cookies=cookies).status_code
        for cookies in (session(site, ["pay"]), session(site, ["pay"], stale), session(site, ["x"]))
    ]
    assert statuses == [200, 401, 401]


def test_a_team_cannot_write_to_another_teams_chain_or_run(site):
    victim, intruder = (
        Run("secret-hiring", run_id="victim").model().end(),
        Run("secret-hiring").end(),
    )
    site.post(victim.spans, **bearer("hr-sends"))
    [before] = site.wait_for_runs("secret-hiring", search="victim")
    for sent in victim.spans:  # The same ids, to replace them.
        sent.span.end_time_unix_nano += 10**9
    victim.resume(seconds=1).model().end("failed").feedback("forged", passed=False)
    site.post(victim.spans + intruder.spans, **bearer("pay-sends"))
    forged = {"run_id": victim.id, "name": "forged", "passed": False}
    site.http.post(f"{site.url}/api/v1/feedback", json=forged, headers=bearer("pay-sends"))

    team = As(site, headers=bearer("pay-reads"))
    wait_for(
        lambda: all(
            cause in str(team.get("/api/v1/notices"))
            for cause in ("not the team payments's", "run of another team")
        ),
        "the refusals to be shown",
    )
    detail = site.get(f"/api/v1/runs/{victim.id}")
    assert (detail["run"], len(detail["spans"])) == (before, 2)
    assert site.runs("secret-hiring", search=intruder.id) == []


def test_two_teams_in_one_trace_each_keep_their_run(site):
    first, second = Run("refund-shared").model().end(), Run("secret-hiring", run_id="shared")
    second.trace_id = first.trace_id
    site.post(first.spans, **bearer("pay-sends"))
    site.wait_for_runs("refund-shared")
    site.post(second.tool("secret-tool").end("failed").spans, **bearer("hr-sends"))

    [theirs], [own] = (
        site.wait_for_runs("secret-hiring", search="shared"),
        site.runs("refund-shared"),
    )
    assert (own["outcome"], own["tool_calls"], theirs["outcome"]) == ("completed", 0, "failed")
    for run, kinds in ((own, ["attempt", "model"]), (theirs, ["attempt", "tool"])):
        assert [
            span["kind"] for span in site.get(f"/api/v1/runs/{run['run_id']}")["spans"]
        ] == kinds


def test_a_team_that_floods_leaves_room_for_another():
    room = InFlight(lambda: None)
    room.resize("quiet", 0, 0)
    with pytest.raises(Overloaded):  # noqa: PT012
        for _ in range(limits.MAX_BYTES_IN_FLIGHT // limits.MIB):
            room.resize("flood", 0, limits.MIB)

    room.resize("quiet", 0, limits.MIB)
    assert room._bytes.total() < limits.MAX_BYTES_IN_FLIGHT


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        (
            "teams: {a: {chains: x, read_token: t}, b: {chains: y, ingest_token: t}}",
            "also another token",
        ),
        ("teams: {'a,b': {chains: x}}", "no name for a team"),
        ("teams: {a: {groups: g}}", "chains"),
        (
            "auth: {oidc: {issuer: 'http://id.example.com', client_id: c, client_secret: s}}",
            "not https",
        ),
    ],
)
def test_a_mistake_in_teams_or_sign_in_is_named(config, problem):
    with pytest.raises(ConfigError, match=problem):
        parse_config(config)


async def test_guesses_are_slowed_whether_right_or_wrong_and_known_senders_are_not(monkeypatch):
    waits, throttle = [], Throttle(lambda: 1000)

    async def sleep(seconds):
        waits.append(seconds)

    async def status(offered, address="10.0.0.1", is_right=False):
        try:
            await throttle.check(address, offered, is_right=is_right)
        except Overloaded:
            return 429
        return 200 if is_right else 401

    monkeypatch.setattr(asyncio, "sleep", sleep)
    assert await status("good", is_right=True) == 200
    assert {await status("an old token") for _ in range(100)} == {401}
    assert [await status(f"guess {number}") for number in range(40)] == [401] * 19 + [429] * 21
    assert 0 < max(waits) <= 2
    assert await status("a lucky guess", is_right=True) == 429
    assert [await status("good", is_right=True), await status("new", "10.0.0.2", True)] == [
        200,
        200,
    ]


@settings(max_examples=60)
@given(st.binary(min_size=1, max_size=40).map(lambda raw: re.sub(rb"[\x00-\x20\x7f]", b".", raw)))
def test_any_cookie_token_or_callback_is_refused_cleanly(site, member, noise):
    elsewhere = {b"x-forwarded-for": b"10.1.%d.%d" % (noise[0], noise[-1])}
    for path, headers in [
        (
            "/api/v1/chains",
            {b"cookie": b"chainslo_person=%b.%b; chainslo_session=%b" % (noise, noise, noise)},
        ),
        ("/api/v1/chains", {b"authorization": b"Bearer " + noise, b"cookie": b"a=b"}),
        (f"/sign-in/callback?state=s&code={noise.hex()}", {b"cookie": b"chainslo_flow_s=" + noise}),
    ]:
        assert member.http.get(path, headers=headers | elsewhere).status_code in (400, 401), noise


def test_a_guesser_gets_429_and_a_good_sender_at_its_address_goes_on(site):
    def ask(token):
        headers = bearer(token) | {"X-Forwarded-For": "10.2.0.1"}
        return site.post(Run("refunds-beside").end().spans, **headers).status_code

    assert [ask(f"guess-{number}") for number in range(22)][-3:] == [401, 429, 429]
    assert ask("pay-sends") == 200
