import email
import email.policy
import json
import logging
import shutil
import socket
import subprocess
import threading
from base64 import b64encode
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from email.utils import format_datetime

import httpx
import pytest
from aiosmtpd.controller import Controller

from chainslo_alerts.on_call import incidents, silences
from chainslo_alerts.receivers.alertmanager import Alertmanager
from chainslo_alerts.receivers.apprise import Apprise
from chainslo_alerts.receivers.base import Undelivered
from chainslo_alerts.receivers.messages import Alert, Digest
from chainslo_alerts.receivers.pagerduty import PagerDuty
from chainslo_alerts.receivers.slack import Slack
from chainslo_alerts.receivers.webhook import Webhook, sign
from chainslo_analysis.text import wording
from chainslo_server.config import parse_config
from chainslo_server.config.consistency import cautions
from chainslo_storage.alerting.digests import DigestRow
from chainslo_storage.clock import utc_now
from tests.alerts.inboxes import ROUTING_KEY, PagerDutyInbox, SlackInbox, VerifyingInbox, free_port
from tests.alerts.rig import COMPLETION
from tests.support.waiting import wait_for

NOW = utc_now().replace(microsecond=0)
MARKUP = "<!channel> <b>é&amp;</b> *x* @everyone"
PAGE = Alert(
    id="abc",
    chain=MARKUP,
    environment="",
    kind="no_data",
    rule="",
    severity="page",
    status="firing",
    summary=f"{MARKUP} is down.",
    details=(f"It stopped at {MARKUP}.",),
    opened_at=NOW,
    resolved_at=None,
    resolution=None,
    url="https://slo.test/runs?chain=a&outcome=bad",
    runbook="https://wiki.test/a|b>",
    escalated=False,
)
TICKET, ESCALATED = replace(PAGE, severity="ticket"), replace(PAGE, escalated=True)
HUGE = replace(PAGE, chain="&" * 9000, summary="&" * 9000, details=("<" * 9000,) * 80)


def over(alert):
    return replace(alert, status="resolved", resolved_at=utc_now(), resolution="All is well.")


def test_pagerduty_triggers_escalates_and_resolves(inbox):
    service = inbox(PagerDutyInbox)
    receiver = PagerDuty(service.url, ROUTING_KEY)
    for alert in (TICKET, TICKET, ESCALATED):
        receiver.send(alert, "key", NOW)
    assert [payload["severity"] for payload in service.open.values()] == ["warning", "critical"]
    assert service.bodies[0]["payload"]["summary"] == PAGE.summary
    assert [link["href"] for link in service.bodies[0]["links"]] == [PAGE.url, PAGE.runbook]

    for alert in (over(ESCALATED), HUGE, over(HUGE), replace(PAGE, chain=""), over(PAGE)):
        receiver.send(alert, "key", NOW)
    assert (service.open, len(service.taken)) == ({}, 9)


def test_slack_gets_text_from_runs_as_plain_text(inbox):
    service = inbox(SlackInbox)
    Slack(service.url).send(PAGE, "key", NOW)
    escaped = "&lt;!channel&gt; &lt;b&gt;é&amp;amp;&lt;/b&gt; *x* @everyone"
    [message] = service.bodies
    assert (message["text"], message["mrkdwn"]) == (f"[page] {escaped} is down.", False)
    assert [(block["text"]["type"], block["text"]["text"]) for block in message["blocks"]] == [
        ("plain_text", f"[page] {escaped} is down."),
        ("plain_text", f"It stopped at {escaped}."),
        (
            "mrkdwn",
            "<https://slo.test/runs?chain=a&amp;outcome=bad|Open in chainslo> · "
            "<https://wiki.test/a%7Cb%3E|Runbook>",
        ),
    ]


def test_slack_messages_stay_within_its_limits(inbox):
    service = inbox(SlackInbox)
    weeks = tuple(DigestRow(f"{n}{'&' * 99}", 9, 0.5, 0.9, 0.1, 1, 0, "a") for n in range(200))
    Slack(service.url).send(HUGE, "key", NOW)
    Slack(service.url).send(Digest("d", date(2026, 1, 5), weeks, "https://slo.test/"), "key", NOW)
    assert service.bodies[1]["blocks"][-2]["text"]["text"] == "And 150 more."


def test_a_name_cannot_add_lines_to_an_alert():
    assert wording.name("a\r\nRunbook: b\u2028\x1b\u202ec") == "a  Runbook: b   c"
    assert len(wording.name("x" * 999)) == 120


def test_the_signature_matches_the_standard_webhooks_example():
    secret, key = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "msg_p5jXN8AQM9LWM0D4loKWxJek"
    signature = sign(secret, key, "1614265330", b'{"test": 2432232314}')
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_a_webhook_signs_the_bytes_that_it_sends(inbox):
    service = inbox()
    Webhook(service.url, "plain", {"Authorization": "Bearer t"}).send(PAGE, "abc-1", NOW)
    [request] = service.taken
    stamp = str(int(NOW.timestamp()))
    assert request.headers["webhook-signature"] == sign("plain", "abc-1", stamp, request.body)
    assert request.headers["webhook-timestamp"] == stamp
    assert (request.headers["Authorization"], request.json["chain"]) == ("Bearer t", MARKUP)


@pytest.mark.parametrize("hours_ahead", [0, 1, -1])
def test_the_standard_verifier_takes_our_signature_whatever_our_clock_says(inbox, hours_ahead):
    service = inbox(VerifyingInbox)
    service.secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
    Webhook(service.url, service.secret).send(
        PAGE, "abc-1", utc_now() + timedelta(hours=hours_ahead)
    )
    assert len(service.taken) == 1


def test_validate_says_how_to_write_a_secret_that_the_standard_verifier_takes(inbox):
    def advice(secret):
        hook = f"{{type: webhook, url: '{service.url}', secret: '{secret}'}}"
        config = parse_config(f"public_url: https://slo.test\nreceivers: {{hook: {hook}}}")
        return "".join(cautions(config))

    service = inbox(VerifyingInbox)
    service.secret = plain = "opensesame12"
    with pytest.raises(Undelivered, match="400"):
        Webhook(service.url, plain).send(PAGE, "abc-1", utc_now())
    assert "Write whsec_ and the secret in base64" in advice(plain)
    assert plain not in advice(plain)

    service.secret = "whsec_" + b64encode(plain.encode()).decode()
    Webhook(service.url, plain).send(PAGE, "abc-1", utc_now())
    assert (len(service.tried), len(service.taken), advice(service.secret)) == (2, 1, "")


def test_an_answer_that_trickles_is_given_up_and_hung_up_on(monkeypatch):
    monkeypatch.setattr("chainslo_alerts.receivers.http._TIMEOUT_SECONDS", 0.3)
    hung_up = threading.Event()

    def trickle():
        with listener.accept()[0] as connection, suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\nSlow: ")
            while not hung_up.wait(0.05):
                connection.sendall(b"x")
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=trickle, daemon=True).start()
        with pytest.raises(Undelivered, match="No answer within") as raised:
            Webhook(f"http://127.0.0.1:{listener.getsockname()[1]}").send(PAGE, "key", NOW)
    assert raised.value.maybe_arrived
    assert hung_up.wait(30)


@pytest.mark.parametrize(
    ("kind", "answer", "reason", "refused", "seconds"),
    [
        (Slack, (404, {}, "no_service"), "HTTP 404 Not Found: no_service.", True, None),
        (Webhook, (404, {}, "Cannot POST /s3cret"), "HTTP 404 Not Found.", False, None),
        (Webhook, (400, {}, ""), "HTTP 400 Bad Request.", True, None),
        (Webhook, (302, {"Location": "/login"}, ""), "HTTP 302 Found.", False, None),
        (Slack, (429, {"Retry-After": "30"}, ""), "HTTP 429 Too Many Requests.", False, 30),
        (Slack, (429, {"Retry-After": "9" * 400}, ""), "HTTP 429 Too Many Requests.", False, 3600),
        (Slack, (429, {"Retry-After": "soon"}, ""), "HTTP 429 Too Many Requests.", False, None),
        (
            Webhook,
            (503, {"Retry-After": format_datetime(NOW + timedelta(seconds=90), True)}, ""),
            "HTTP 503 Service Unavailable.",
            False,
            90,
        ),
    ],
)
def test_failures_say_what_to_do_and_hold_no_secret(
    inbox, caplog, kind, answer, reason, refused, seconds
):
    caplog.set_level(logging.DEBUG)
    service = inbox()
    service.answers = [answer]
    with pytest.raises(Undelivered) as raised:
        kind(f"{service.url}/s3cret").send(PAGE, "key", NOW)
    failure = raised.value
    wait = failure.retry_after and failure.retry_after.total_seconds()
    assert (str(failure), failure.refused, wait) == (reason, refused, seconds)
    assert "s3cret" not in caplog.text


def test_email_reaches_a_real_smtp_server_with_markup_escaped(caplog):
    mails = []

    class Keep:
        async def handle_DATA(self, server, session, envelope):
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    listener = Controller(Keep(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    receiver = Apprise(f"mailto://127.0.0.1:{listener.port}?from=slo@a.test&to=s3cret@a.test")
    listener.start()
    try:
        Apprise(f"{receiver.url}&format=html").send(PAGE, "key", NOW)
        receiver.send(over(PAGE), "key", NOW)
    finally:
        listener.stop()
    assert [mail["Subject"].split()[0] for mail in mails] == ["[page]", "[resolved]"]
    html = mails[0].get_body(("html",)).get_content()
    assert "&lt;b&gt;é&amp;amp;&lt;/b&gt;" in html
    assert "@everyone" not in html
    assert "https://slo.test/runs?chain=a&amp;outcome=bad" in html

    with pytest.raises(Undelivered, match="could not deliver"):
        receiver.send(PAGE, "key", NOW)
    assert not [record for record in caplog.records if record.name.startswith("apprise")]


@pytest.fixture
def alertmanager(tmp_path, inbox):
    program = shutil.which("prometheus-alertmanager")
    if program is None:
        pytest.skip("prometheus-alertmanager is not installed")
    notified, url = inbox(), f"http://127.0.0.1:{free_port()}"
    config = {
        "route": {"receiver": "r", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "r", "webhook_configs": [{"url": notified.url}]}],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    options = ["--config.file=config.yml", "--storage.path=data", "--cluster.listen-address="]
    command = [program, *options, f"--web.listen-address={url.removeprefix('http://')}"]

    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/-/ready").is_success

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(is_ready, "Alertmanager")
            yield url, notified
        finally:
            process.kill()


def test_a_real_alertmanager_fires_escalates_and_resolves(alertmanager):
    url, notified = alertmanager

    def active():
        return [alert["labels"]["severity"] for alert in httpx.get(f"{url}/api/v2/alerts").json()]

    def heard(*wanted):
        return wanted in [(b["status"], b["commonLabels"]["severity"]) for b in notified.bodies]

    Alertmanager(url).send(TICKET, "key", utc_now())
    wait_for(lambda: heard("firing", "ticket"), "the ticket")
    [alert] = notified.bodies[0]["alerts"]
    assert (alert["labels"]["alertname"], alert["labels"]["chain"]) == ("ChainsloNoData", MARKUP)
    assert (alert["annotations"]["summary"], alert["generatorURL"]) == (PAGE.summary, PAGE.url)

    Alertmanager(f"{url}/api/v2/alerts/").send(ESCALATED, "key", utc_now())
    wait_for(lambda: heard("firing", "page"), "the page")
    assert active() == ["page"]

    Alertmanager(url).send(over(ESCALATED), "key", utc_now())
    wait_for(lambda: heard("resolved", "page"), "the resolve")
    assert active() == []


@pytest.mark.parametrize("put_right", [False, True])
def test_a_real_alertmanager_resolves_what_a_clock_an_hour_ahead_ended(alertmanager, put_right):
    url, ahead = alertmanager[0], utc_now() + timedelta(hours=1)
    page = replace(PAGE, opened_at=ahead)
    Alertmanager(url).send(page, "key", ahead)
    assert len(httpx.get(f"{url}/api/v2/alerts").json()) == 1

    resolved = replace(over(page), resolved_at=ahead)
    Alertmanager(url).send(resolved, "key", utc_now() if put_right else ahead)
    assert httpx.get(f"{url}/api/v2/alerts").json() == []


def test_alertmanager_is_reminded_while_an_alert_fires_and_briefly_after(rig):
    rig.configure(COMPLETION + f"receivers: {{am: {{type: alertmanager, url: '{rig.hook.url}'}}}}")
    rig.store(rig.runs(bad=30)).turn().deliver(seconds=61).deliver(seconds=59)
    first, *_, last = (alert for [alert] in rig.hook.bodies)
    assert first["labels"] == last["labels"]
    assert (last["startsAt"], last["endsAt"]) == ("2025-06-11T12:00:30Z", "2025-06-12T12:01:31Z")

    incidents.resolve(rig.database, rig.policy, rig.clock(), rig.alerts()[0].id)
    rig.hook.taken.clear()
    rig.deliver(seconds=30).deliver(minutes=2).deliver(minutes=4)
    assert [alert["endsAt"] for [alert] in rig.hook.bodies] == ["2025-06-11T12:02:30Z"] * 2


def test_a_silence_says_what_is_left_to_do_in_alertmanager(rig):
    rig.configure(COMPLETION + f"receivers: {{am: {{type: alertmanager, url: '{rig.hook.url}'}}}}")
    [alert] = rig.store(rig.runs(bad=30)).turn().alerts()

    def warnings(**matchers):
        asked = {"ends_at": rig.ago(hours=-1), "reason": "r", **matchers}
        made = silences.add_silence(rig.database, rig.clock(), **asked)
        return list(silences.warnings(rig.database, rig.policy, made))

    assert warnings(kind="no_data") == []
    assert warnings(chain="triage") == [
        f"Receiver am already has alert {alert.id}, and may go on notifying. "
        f"Silence it there too, as with: amtool silence add incident={alert.id}"
    ]
