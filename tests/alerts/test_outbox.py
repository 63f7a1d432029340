from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest

from chainslo_alerts.on_call import incidents, silences
from chainslo_storage.alerting.incidents import Stage, latest_incidents, write_changes
from chainslo_storage.errors import StorageError
from tests.alerts.rig import COMPLETION
from tests.support.spans import Run
from tests.support.waiting import wait_for


@pytest.fixture
def failing(rig):
    """A chain that will page at the next turn."""
    return rig.configure(COMPLETION).store(rig.runs(bad=30))


def resolve(rig):
    incidents.resolve(rig.database, rig.policy, rig.clock(), rig.alerts(firing=True)[0].id)
    rig.pager.wake()


def states(rig):
    return [(each.change, each.state) for each in rig.alerts()[0].deliveries]


def silence(rig, hours=1, **matchers):
    ends_at = rig.clock() + timedelta(hours=hours)
    return silences.add_silence(rig.database, rig.clock(), ends_at=ends_at, reason="x", **matchers)


def test_it_backs_off_and_obeys_retry_after_across_a_restart(failing):
    rig, hook = failing, failing.hook
    hook.answers = [(500, {}, ""), (503, {}, ""), (429, {"Retry-After": "120"}, "")]
    rig.turn()
    tries = [len(rig.deliver(seconds=seconds).hook.tried) for seconds in (0.9, 0.1, 1.9, 0.1)]
    assert tries == [1, 2, 2, 3]
    [receiver] = incidents.receivers(rig.database, rig.policy, rig.clock())
    assert (receiver.unsent, receiver.error) == (1, "HTTP 429 Too Many Requests.")

    assert len(rig.restart(seconds=119).turn().hook.tried) == 3
    assert rig.deliver(seconds=1).hook.story("status") == [("firing",)]
    assert len({request.headers["webhook-id"] for request in hook.tried}) == 1


def test_a_page_that_resolved_before_it_got_through_arrives_only_as_resolved(failing):
    rig = failing
    rig.hook.answers = [(429, {"Retry-After": "120"}, "")]
    resolve(rig.turn())
    assert len(rig.deliver(seconds=119).hook.tried) == 1
    assert rig.deliver(seconds=1).hook.story("status") == [("resolved",)]
    assert states(rig) == [("opened", "skipped"), ("resolved", "delivered")]


@pytest.mark.parametrize(("status", "heard"), [(503, []), (410, []), (504, [("resolved",)])])
def test_a_failed_page_that_resolves_in_a_silence_is_followed_only_if_it_may_have_arrived(
    failing, status, heard
):
    rig = failing
    rig.hook.answers = [(status, {}, "")]
    silence(rig.turn())
    resolve(rig.deliver(minutes=1))
    assert rig.deliver().deliver(minutes=1).hook.story("status") == heard


def test_a_ticket_that_became_a_page_before_it_got_through_is_sent_only_as_a_page(failing):
    rig = failing
    rig.hook.answers = [(503, {}, "")]
    rig.configure("defaults: {slo: {completion: 95%}, severities: {completion: ticket}}").turn()
    [ticket] = latest_incidents(rig.database).values()
    page = replace(ticket, stage=Stage.ESCALATED, severity="page", escalated=True)
    write_changes(rig.database, [page])
    assert rig.deliver(seconds=30).hook.story("severity", "escalated") == [("page", True)]


def test_a_clock_that_is_put_back_freezes_nothing_and_repeats_nothing(rig, inbox):
    switch = inbox()
    rig.configure(COMPLETION + f"heartbeat_url: {switch.url}").store(rig.runs(bad=30))
    rig.hook.answers = [(503, {}, "")]
    rig.clock.advance(minutes=30)
    lifted = silence(rig)
    silences.end_silence(rig.database, rig.clock(), lifted.id)
    rig.turn().pager.send_heartbeat()
    assert (len(rig.hook.tried), len(switch.taken)) == (1, 1)

    rig.turn(minutes=-30).pager.send_heartbeat()
    assert (len(rig.hook.taken), len(switch.taken)) == (1, 2)
    assert silences.silences(rig.database, rig.clock()) == []
    assert rig.deliver(minutes=31).hook.story("status") == [("firing",)]


def test_a_silence_holds_when_the_clock_is_set_back_to_before_it(failing):
    failing.clock.advance(seconds=100)
    silence(failing)
    assert states(failing.turn(seconds=-100)) == [("opened", "silenced")]


def test_a_silence_for_one_alert_holds_no_other(rig):
    limits = "max_spend: {hour: 1, day: 1}"
    rig.configure(f"{limits}\ndefaults: {{{limits}}}")
    rig.store(Run("triage", rig.ago(minutes=5)).model(input_tokens=2 * 10**6).end().spans)
    rig.pager.evaluate()
    [overall] = [each for each in rig.alerts() if (each.chain, each.rule) == ("", "hour")]
    silence(rig, alert=overall.id)
    heard = sorted(rig.deliver().hook.story("chain", "rule"))
    assert heard == [("", "day"), ("triage", "day"), ("triage", "hour")]


def test_an_empty_matcher_holds_only_the_alerts_that_have_none(failing):
    rig = failing.store(failing.runs(bad=30, environment="production"))
    silence(rig, environment="")
    assert rig.turn().hook.story("environment") == [("production",)]


def test_a_page_survives_a_crash_at_each_point_and_is_opened_once(failing):
    rig = failing
    rig.pager.evaluate()
    assert rig.hook.tried == []

    rig.restart(seconds=1).pager.sync()
    rig.pager.outbox.wait(60)
    assert len(rig.hook.taken) == 1

    # That one died before it could store that it had delivered.
    rig.restart(seconds=1).turn().restart(seconds=1).turn()
    assert len(rig.hook.taken) == 2
    assert rig.hook.taken[0].body == rig.hook.taken[1].body
    assert len(rig.alerts()) == 1


def test_two_servers_that_overlap_open_the_same_incident(failing):
    rig, other = failing, failing.new_pager()
    rig.turn()
    [first] = rig.alerts()
    stored = "INSERT INTO incident_changes SELECT * FROM earlier"
    rig.database.execute("CREATE TABLE earlier ENGINE = Memory AS SELECT * FROM incident_changes")
    rig.database.execute("TRUNCATE TABLE incident_changes")
    rig.turn(other, seconds=2)
    assert [alert.id for alert in rig.alerts()] == [first.id]

    # The slower one's write lands after the incident has been resolved.
    resolve(rig)
    rig.database.execute(stored)
    rig.turn(minutes=2).turn(other)
    assert [alert.status for alert in rig.alerts()] == ["resolved"]
    assert rig.hook.story("status") == [("firing",), ("resolved",)]


def test_a_hanging_receiver_delays_no_other_and_routes_hold(failing, inbox):
    rig, hanging, tickets, unlisted = failing, inbox(), inbox(), inbox()
    hanging.gate.clear()
    rig.configure(f"""
        defaults: {{slo: {{completion: 95%}}, notify: [hanging, hook, tickets]}}
        receivers:
          hanging: {{type: webhook, url: '{hanging.url}'}}
          hook: {{type: webhook, url: '{rig.hook.url}'}}
          tickets: {{type: webhook, url: '{tickets.url}', severities: [ticket]}}
          unlisted: {{type: webhook, url: '{unlisted.url}'}}
    """)
    rig.pager.evaluate()
    rig.pager.sync()
    wait_for(lambda: rig.hook.taken and hanging.tried, "the page")
    assert hanging.taken == []

    hanging.gate.set()
    rig.deliver()
    assert [len(each.tried) for each in (hanging, rig.hook, tickets, unlisted)] == [1, 1, 0, 0]


def test_a_refused_page_shows_and_is_sent_again_once_the_receiver_is_fixed(failing, caplog):
    rig = failing
    config = COMPLETION + f"receivers: {{hook: {{type: webhook, url: '{rig.hook.url}/s3cret'}}}}"
    rig.hook.status = 400
    rig.configure(config).turn().turn(minutes=5)
    [delivery] = rig.alerts()[0].deliveries
    assert (delivery.state, delivery.attempts) == ("failed", 1)
    assert delivery.error == "HTTP 400 Bad Request."
    assert "HTTP 400" in caplog.text
    assert "s3cret" not in caplog.text + repr(rig.policy)

    rig.hook.status = None
    rig.configure(config.replace("s3cret", "right")).turn(minutes=1)
    assert [request.path for request in rig.hook.taken] == ["/right"]


def test_a_message_that_upsets_a_receiver_lets_others_past_and_is_given_up_in_the_end(failing):
    rig = failing.configure("defaults: {slo: {completion: 95%}, severities: {storage_down: off}}")
    rig.hook.answers = [(500, {}, "")] * 8
    rig.turn().store(rig.runs(bad=30, chain="billing")).turn(minutes=1)
    for _ in range(7):
        rig.deliver(minutes=1)
    assert rig.hook.story("chain") == [("billing",), ("triage",)]

    rig.hook.status = 500
    resolve(rig)
    rig.deliver().deliver(days=4)
    assert [each.state for each in rig.alerts(firing=False)[0].deliveries] == [
        "delivered",
        "failed",
    ]


def test_a_silence_holds_a_page_until_it_ends_but_never_a_resolve(failing):
    rig = failing
    silence(rig, chain="billing", hours=9)
    silence(rig, kind="no_data", hours=9)
    silence(rig, chain="triage", kind="completion")
    rig.turn().turn(minutes=59)
    assert (rig.alerts()[0].silenced, states(rig)) == (True, [("opened", "silenced")])
    assert rig.turn(minutes=1).hook.story("status") == [("firing",)]

    silence(rig)
    resolve(rig)
    assert rig.deliver().hook.story("status") == [("firing",), ("resolved",)]


def test_an_incident_that_came_and_went_in_a_silence_is_never_sent(failing):
    rig = failing
    made = silence(rig)
    rig.turn()
    resolve(rig)
    rig.clock.advance(minutes=1)
    assert silences.end_silence(rig.database, rig.clock(), made.id)
    assert silences.silences(rig.database, rig.clock()) == []
    rig.restart(hours=2).turn()
    assert (rig.hook.tried, states(rig)) == ([], [("opened", "skipped"), ("resolved", "skipped")])


def test_storage_that_cannot_be_read_pages_from_memory_and_stops_the_heartbeat(
    rig, inbox, new_database, request
):
    # A client cannot rename its own database back over HTTP.
    outside = new_database(migrated=False)
    request.addfinalizer(outside.close)
    switch = inbox()
    rig.configure(f"heartbeat_url: {switch.url}/ping").turn().pager.send_heartbeat()

    def failing_turn():
        rig.clock.advance(seconds=30)
        for job in (
            rig.pager.evaluate,
            rig.pager.sync,
            rig.pager.deliver,
            rig.pager.send_heartbeat,
        ):
            with suppress(StorageError):
                job()
        rig.pager.outbox.wait(60)
        return len(rig.hook.taken)

    outside.execute(f"RENAME DATABASE {rig.database.name} TO away_{rig.database.name}")
    assert [failing_turn() for _ in range(9)] == [0] * 6 + [1] * 3
    assert rig.hook.story("summary") == [
        ("chainslo cannot see new runs: ClickHouse has been failing for 3 minutes.",)
    ]
    assert len(switch.taken) == 1

    outside.execute(f"RENAME DATABASE away_{rig.database.name} TO {rig.database.name}")
    rig.turn(seconds=30).pager.send_heartbeat()
    assert rig.hook.story("kind", "status") == [("storage_down", s) for s in ("firing", "resolved")]
    assert states(rig) == [("opened", "delivered"), ("resolved", "delivered")]
    assert [ping.path for ping in switch.taken] == ["/ping", "/ping"]


def test_an_evaluation_that_hangs_pages_but_a_sleeping_laptop_does_not(rig):
    rig.turn().deliver(hours=8).turn()
    assert rig.hook.story() == []
    for _ in range(7):
        rig.deliver(seconds=30)
    assert "ClickHouse has not answered" in rig.hook.bodies[0]["summary"]

    rig.restart(seconds=5).turn()
    assert rig.hook.story("status") == [("firing",), ("resolved",)]


def test_a_page_that_storage_never_took_is_resolved_after_a_restart(rig):
    rig.turn().pager.back_up_unsaved()
    for _ in range(8):
        rig.clock.advance(seconds=30)
        rig.pager.deliver()
    rig.pager.outbox.wait(60)
    rig.pager.back_up_unsaved()
    assert (rig.hook.story("status"), rig.alerts()) == ([("firing",)], [])

    rig.restart(minutes=1).pager.back_up_unsaved()
    rig.deliver().turn().pager.back_up_unsaved()

    assert rig.hook.story("status") == [("firing",), ("resolved",)]
    assert len(set(rig.hook.story("id"))) == 1
    assert not (rig.folder / "unsaved-alerts.json").exists()


def test_a_damaged_file_of_unsaved_alerts_is_reported(rig, caplog):
    (rig.folder / "unsaved-alerts.json").write_text('{"changes": [{')

    rig.pager.back_up_unsaved()

    assert "Resolve any open storage_down page by hand" in caplog.text


def test_storage_that_hangs_from_the_start_pages_each_time(rig):
    for _ in range(2):
        rig.restart(minutes=1)
        for _ in range(8):
            rig.deliver(seconds=30)
        rig.turn()
    assert rig.hook.story("status") == [("firing",), ("resolved",)] * 2
    assert len(set(rig.hook.story("id"))) == 2


def test_a_stuck_rollup_pages(rig):
    rig.pipeline.send(rig.runs(good=1))
    for _ in range(10):
        rig.turn(seconds=30)
    assert "the rollup of spans into runs has been behind" in rig.hook.bodies[0]["summary"]


def test_one_broken_check_does_not_keep_another_from_paging(failing, monkeypatch):
    rig = failing

    def fail(*_):
        raise StorageError("Memory limit exceeded")

    monkeypatch.setattr("chainslo_storage.alerting.signals.runaways", fail)
    monkeypatch.setattr("chainslo_storage.alerting.evidence.versions", fail)
    with pytest.raises(StorageError):
        rig.turn()
    assert rig.deliver().hook.story() == [("completion", "page", "firing")]
