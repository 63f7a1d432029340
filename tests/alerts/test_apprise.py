"""Apprise's own plugins, with every request turned to an inbox on loopback."""

import json
from dataclasses import replace
from datetime import date
from urllib.parse import urlsplit

import pytest
from apprise.plugins import jira, opsgenie
from requests.adapters import HTTPAdapter

from chainslo_alerts.receivers.apprise import Apprise
from chainslo_alerts.receivers.base import Undelivered, Unsupported
from chainslo_alerts.receivers.messages import Digest
from chainslo_storage.alerting.digests import DigestRow
from tests.alerts.inboxes import Inbox
from tests.alerts.test_receivers import ESCALATED, HUGE, NOW, PAGE, TICKET, over
from tests.support.waiting import wait_for

KEY = "a" * 32
UUID = "11111111-2222-3333-4444-555555555555"
DISCORD = f"discord://{'1' * 18}/{'t' * 64}"
CHAINS = tuple(DigestRow(f"chain-{n:02}", 4180, 0.9, 0.95, -0.03, 212, 9, "a") for n in range(60))
DIGEST = Digest("digest", date(2026, 1, 5), CHAINS, "https://slo.test/")

# By URL: the field that holds an alert's key, and the field and value that resolve it.
KEEPERS = {
    f"splunk://route@{KEY}": ("entity_id", "message_type", "RECOVERY"),
    f"victorops://route@{KEY}/own?action=critical": ("entity_id", "message_type", "RECOVERY"),
    f"pagerduty://{KEY}@{KEY}": ("dedup_key", "event_action", "resolve"),
    "pagertree://int_abcdefghijk": ("id", "event_type", "resolve"),
    f"signl4://{KEY}": ("X-S4-ExternalID", "X-S4-Status", "resolved"),
    f"goalert://127.0.0.1/{UUID}": ("dedup", "action", "close"),
    f"firehydrant://{KEY}": ("idempotency_key", "status", "CLOSED"),
    f"ilert://{KEY}": ("alertKey", "eventType", "RESOLVE"),
    f"squadcast://{KEY}": ("event_id", "status", "resolve"),
    f"opsimate://{KEY}@127.0.0.1": ("id", "status", "resolved"),
    f"incidentio://{'0' * 26}/{KEY}": ("deduplication_key", "status", "resolved"),
    f"opsgenie://{KEY}": ("alias", None, None),
    f"jira://{KEY}?region=eu": ("alias", None, None),
}


class Service(Inbox):
    success = 200

    def _accept(self, request):
        return self.success, json.dumps({"requestId": "r"})


@pytest.fixture(autouse=True)
def service(inbox, monkeypatch):
    service, send = inbox(Service), HTTPAdapter.send

    def send_here(adapter, request, **options):
        request.url = service.url + urlsplit(request.url).path
        return send(adapter, request, **{**options, "proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_here)
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)
    for regions in (opsgenie.OPSGENIE_API_LOOKUP, jira.JIRA_API_LOOKUP):
        for region in regions:
            monkeypatch.setitem(regions, region, f"{service.url}/v2/alerts")
    return service


@pytest.mark.parametrize("url", KEEPERS)
def test_each_incident_resolves_its_own_alert(service, url):
    key, field, resolving = KEEPERS[url]
    service.success = 202 if url.startswith(("ilert", "incidentio")) else 200

    def open_after(*alerts):
        for alert in alerts:
            Apprise(url).send(alert, "key", NOW)
        opened = set()
        for request in service.taken:
            if request.path.endswith("/close?identifierType=alias"):
                assert request.headers["Authorization"] == f"GenieKey {KEY}"
                opened.remove(request.path.split("/")[3])
            elif field and request.json.get(field) == resolving:
                opened.remove(request.json[key])
            else:
                opened.add(request.json[key])
        return sorted(each.rpartition("chainslo-")[2] for each in opened)

    other = replace(HUGE, id="other")
    assert open_after(TICKET, ESCALATED, other) == ["abc", "abc-page", "other"]
    assert len(service.taken) == 3
    assert open_after(over(ESCALATED)) == ["other"]
    assert open_after(over(other)) == []


@pytest.mark.parametrize(
    "url", [f"spike://{KEY}", f"betterstack://{KEY}", f"xmatters://{KEY}@acme/{UUID}"]
)
def test_a_resolve_is_not_sent_where_it_would_page_again(service, url):
    with pytest.raises(Unsupported, match="Close it there"):
        Apprise(url).send(over(PAGE), "key", NOW)
    assert service.tried == []


def test_a_digest_that_opsgenie_would_drop_is_refused():
    with pytest.raises(Undelivered, match="takes only alerts"):
        Apprise(f"opsgenie://{KEY}").send(DIGEST, "key", NOW)


def test_discord_gets_a_long_digest_in_parts_with_every_line_whole(service):
    Apprise(DISCORD).send(DIGEST, "key", NOW)
    parts = [body["content"] for body in service.bodies]
    assert max(map(len, parts)) <= 2000
    assert [line for line in "\n".join(parts).splitlines() if "chain-" in line] == [*DIGEST.lines]


def test_discord_gets_a_long_alert_as_one_message_that_keeps_its_links(service):
    Apprise(DISCORD).send(replace(PAGE, details=HUGE.details), "key", NOW)
    [body] = service.bodies
    assert len(body["content"]) <= 2000
    assert body["content"].endswith(f"{PAGE.url}\nRunbook: {PAGE.runbook}")


def test_a_service_that_hangs_is_given_up(service, monkeypatch):
    monkeypatch.setattr("chainslo_alerts.receivers.apprise._ALERT_SECONDS", 0.2)
    service.gate.clear()
    with pytest.raises(Undelivered, match="No answer within"):
        Apprise("json://127.0.0.1?rto=60").send(PAGE, "key", NOW)
    # Lest the request be made after this test has stopped turning requests here.
    wait_for(lambda: service.tried, "the request")
