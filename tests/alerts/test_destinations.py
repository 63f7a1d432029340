"""A receiver is changed, renamed or removed while an incident is open."""

import io
from contextlib import closing

import pytest

from chainslo_alerts.delivery.destinations import Destinations
from chainslo_alerts.on_call import incidents
from chainslo_alerts.receivers.apprise import Apprise
from chainslo_alerts.receivers.webhook import Webhook
from chainslo_storage import schema
from chainslo_storage.alerting.deliveries import read_deliveries
from chainslo_storage.backup import back_up, restore
from tests.alerts.inboxes import ROUTING_KEY, PagerDutyInbox
from tests.alerts.rig import COMPLETION, START

NEW_KEY = "b" * 32


@pytest.fixture
def pagerduty(inbox, monkeypatch):
    monkeypatch.setattr("chainslo_alerts.receivers.pagerduty.PagerDuty.seconds_between", 0)
    service = inbox(PagerDutyInbox)
    service.routing_keys.add(NEW_KEY)
    service.keyed = lambda key: f"type: pagerduty, url: '{service.url}', routing_key: {key}"
    return service


def use(rig, settings, name="oncall"):
    return rig.configure(COMPLETION + f"receivers: {{{name}: {{{settings}}}}}")


def page(rig, settings):
    return use(rig, settings).store(rig.runs(bad=30)).turn()


def hook(rig, path="/a", more=""):
    return f"type: webhook, url: '{rig.hook.url}{path}', {more}"


def heard(rig):
    return [(request.path, request.json["status"]) for request in rig.hook.taken]


def resolve(rig):
    incidents.resolve(rig.database, rig.policy, rig.clock(), rig.alerts()[0].id)
    rig.pager.wake()
    return rig.deliver(minutes=1)


@pytest.mark.parametrize("name", ["oncall", "renamed"])
def test_a_new_routing_key_is_paged_and_both_keys_are_resolved_at_the_end(rig, pagerduty, name):
    page(rig, pagerduty.keyed(ROUTING_KEY))
    use(rig, pagerduty.keyed(NEW_KEY), name).turn(seconds=30).turn(seconds=30)
    triggers = [(ROUTING_KEY, "trigger"), (NEW_KEY, "trigger")]
    assert pagerduty.story("routing_key", "event_action") == triggers

    resolve(rig)
    resolves = pagerduty.story("routing_key", "event_action")[2:]
    assert sorted(resolves) == [(ROUTING_KEY, "resolve"), (NEW_KEY, "resolve")]
    assert "close it" not in str(pagerduty.bodies) + str(rig.alerts()[0].deliveries)


@pytest.mark.parametrize("new_folder", [False, True])
def test_a_key_changed_by_a_restart_is_paged_and_told_of_the_old_alert(rig, pagerduty, new_folder):
    page(rig, pagerduty.keyed(ROUTING_KEY))
    if new_folder:
        (rig.folder / "receiver-key").unlink()
    use(rig, pagerduty.keyed(NEW_KEY)).restart(seconds=5).turn().restart(seconds=5).turn()
    assert pagerduty.story("routing_key") == [(ROUTING_KEY,), (NEW_KEY,)]
    assert "close it by hand" in pagerduty.bodies[1]["payload"]["custom_details"]["details"]

    last = resolve(rig).alerts()[0].deliveries[-1]
    assert (last.state, "close it by hand" in last.error) == ("delivered", True)
    assert incidents.receivers(rig.database, rig.policy, rig.clock())[0].error is None


def test_a_receiver_that_changes_type_is_paged(rig, pagerduty):
    page(rig, hook(rig))
    use(rig, pagerduty.keyed(NEW_KEY)).turn(seconds=30)
    assert len(pagerduty.open) == 1
    assert (heard(resolve(rig)), pagerduty.open) == ([("/a", "firing"), ("/a", "resolved")], {})


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("name", ["oncall", "renamed"])
def test_a_change_that_keeps_the_destination_sends_nothing_twice(rig, name, restart):
    page(rig, hook(rig))
    use(rig, hook(rig, more="secret: new, headers: {A: b}, severities: page"), name)
    if restart:
        rig.restart(seconds=5)
    resolve(rig.turn(seconds=30).turn(seconds=30))
    assert heard(rig) == [("/a", "firing"), ("/a", "resolved")]
    assert "close it" not in str(rig.hook.bodies)


def test_two_receivers_at_one_address_are_both_sent_the_page(rig):
    page(rig, hook(rig, more="headers: {Tenant: a}"))
    both = f"oncall: {{{hook(rig, more='headers: {Tenant: a}')}}}, other: {{{hook(rig)}}}"
    rig.configure(COMPLETION + f"receivers: {{{both}}}").turn(seconds=30)
    assert [request.headers["Tenant"] for request in rig.hook.taken] == ["a", None]


def test_a_mistyped_address_that_is_put_back_does_not_page_again(rig):
    page(rig, hook(rig))
    rig.hook.answers = [(404, {}, "")]
    use(rig, hook(rig, "/typo")).turn(seconds=30)
    resolve(use(rig, hook(rig)).turn(seconds=30))
    assert heard(rig) == [("/a", "firing"), ("/a", "resolved")]


@pytest.mark.parametrize("lost", ["the destination", "the key"])
def test_a_page_stored_without_our_key_is_not_repeated_and_a_later_move_is_seen(rig, lost):
    page(rig, hook(rig))
    if lost == "the key":
        (rig.folder / "receiver-key").unlink()
    else:
        rig.database.execute(
            "INSERT INTO deliveries SELECT * REPLACE ('' AS destination, '' AS settings_hash) "
            "FROM deliveries"
        )
    assert heard(rig.restart(seconds=5).turn()) == [("/a", "firing")]
    use(rig, hook(rig, "/b")).restart(seconds=5).turn()
    assert heard(rig) == [("/a", "firing"), ("/b", "firing")]


def test_schema_3_deliveries_keep_their_state_and_lose_their_plain_hash(
    new_database, database, monkeypatch
):
    released = {number: each for number, each in schema.migrations().items() if number <= 3}
    with monkeypatch.context() as earlier:
        earlier.setattr(schema, "migrations", lambda: released)
        old = new_database()
    with closing(old):
        old.execute(
            "INSERT INTO deliveries VALUES ('a-1', 'hook', 'delivered', 1, now(), now(), '', "
            "'c0ffee', 1099511627779)"
        )
        restore(database, io.BytesIO(b"".join(back_up(old, START))), START)
        schema.migrate(old)
        for upgraded in (old, database):
            [delivery] = read_deliveries(upgraded, ["a-1"])
            assert (delivery.state, delivery.destination) == ("delivered", "")
            assert delivery.progress == upgraded.value("SELECT progress FROM deliveries")
            assert "c0ffee" not in str(upgraded.rows("SELECT * FROM deliveries"))


def test_what_is_stored_of_a_secret_cannot_be_worked_out_without_the_folders_key(tmp_path):
    receiver = Webhook("https://example.test/1234", "1234")
    ours, again, theirs = (Destinations(tmp_path / name) for name in ("a", "a", "b"))
    for stored in (Destinations.of, Destinations.settings_hash):
        assert stored(ours, receiver) == stored(again, receiver)
        assert stored(ours, receiver)[-16:] != stored(theirs, receiver)[-16:]
    assert (tmp_path / "a").stat().st_mode & 0o777 == 0o600


def test_a_new_mail_password_keeps_the_destination_and_a_new_recipient_does_not():
    first = Apprise("mailtos://bot:one@a.test?to=ops@a.test").address
    assert Apprise("mailtos://bot:two@a.test?to=ops@a.test&format=html").address == first
    assert Apprise("mailtos://bot:one@a.test?to=dev@a.test").address != first
