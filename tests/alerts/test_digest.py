import pytest

from tests.alerts.inboxes import SlackInbox
from tests.alerts.rig import COMPLETION
from tests.support.spans import Run
from tests.support.waiting import wait_for


def test_last_week_goes_to_the_chosen_receivers_once_at_the_local_time(rig, inbox):
    slack, other = inbox(SlackInbox), inbox()
    rig.configure(f"""
        timezone: America/New_York
        chains: {{triage: {{slo: {{completion: 95%}}}}}}
        digest: {{notify: [hook, team], day: Wednesday, at: 8:30}}
        receivers:
          hook: {{type: webhook, url: '{rig.hook.url}', severities: []}}
          team: {{type: slack, url: '{slack.url}', severities: []}}
          other: {{type: webhook, url: '{other.url}'}}
    """)
    last_week = rig.ago(days=7)
    rig.store(
        rig.runs(good=9, bad=1, at=rig.ago(days=14)),
        rig.runs(good=6, bad=2, at=last_week),
        rig.runs(bad=3, at=rig.ago(days=1)),
        Run("billing", last_week).model(input_tokens=2 * 10**6).model("unknown").end().spans,
    )

    def digests(**later):
        rig.restart(**later).pager.digest()
        return len(rig.deliver().hook.taken)

    assert [digests(minutes=29), digests(minutes=1), digests(days=1)] == [0, 1, 1]
    [message] = slack.bodies
    assert message["text"] == "chainslo: the week from Monday 2025-06-02"
    assert message["blocks"][1]["text"]["text"].splitlines() == [
        "triage: 75% completed of 8 runs; target 95%; down 15 points; $0.00; weakest step notify.",
        "billing: 100% completed of 1 run; $2.00 plus 1 unpriced call.",
    ]
    assert rig.hook.bodies[0]["chains"][0]["completion_rate"] == 0.75
    assert other.tried == []

    # Down from Thursday to the next Saturday.
    assert digests(days=9) == 2
    assert rig.hook.story("kind", "week")[1] == ("digest", "2025-06-09")


@pytest.mark.parametrize("trouble", ["hangs", "asks for an hour"])
def test_a_digest_never_delays_a_page(rig, trouble):
    rig.configure(COMPLETION + "digest: {notify: hook}")
    rig.store(rig.runs(good=1, at=rig.ago(days=7))).pager.digest()
    if trouble == "hangs":
        rig.hook.gate.clear()
        rig.pager.sync()
        wait_for(lambda: rig.hook.tried, "the digest")
    else:
        rig.hook.answers = [(429, {"Retry-After": "3600"}, "")]
        rig.deliver()

    rig.store(rig.runs(bad=30)).pager.evaluate()
    rig.pager.sync()
    wait_for(lambda: len(rig.hook.tried) == 2, "the page")
    assert [request.json["kind"] for request in rig.hook.tried] == ["digest", "completion"]
    assert "digest" not in [body["kind"] for body in rig.hook.bodies]
    rig.hook.gate.set()
    rig.deliver()


def test_a_digest_is_sent_once_though_the_clock_passes_its_time_twice(rig):
    rig.configure("digest: {notify: hook, day: wednesday, at: '12:30'}")
    rig.store(rig.runs(good=1, at=rig.ago(days=7)))
    for hours in (1, -1, 1):
        rig.deliver(hours=hours).pager.digest()
    assert rig.deliver().hook.story("kind") == [("digest",)]


def test_a_teams_receiver_gets_a_digest_of_its_own_chains(rig):
    rig.configure(f"""
        digest: {{notify: hook}}
        teams: {{support: {{chains: triage, receivers: hook}}}}
        receivers: {{hook: {{type: webhook, url: '{rig.hook.url}'}}}}
    """)
    last_week = rig.ago(days=7)
    rig.store(rig.runs(3, at=last_week), rig.runs(3, chain="hiring", at=last_week))
    rig.pager.digest()
    rig.deliver()

    [digest] = rig.hook.bodies
    assert [each["chain"] for each in digest["chains"]] == ["triage"]
