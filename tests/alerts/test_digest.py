from tests.alerts.inboxes import SlackInbox
from tests.support.spans import Run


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
