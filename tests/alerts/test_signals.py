"""The alerts that need no objective."""

from chainslo_alerts.on_call import incidents
from chainslo_storage.clock import utc_now
from tests.support.spans import Run


def looping(rig, chain="triage", rounds=25, **ago):
    run = Run(chain, rig.ago(**(ago or {"seconds": 10})))
    for _ in range(rounds):
        run.tool("search", fingerprint=1).tool("read", fingerprint=2)
    return run


def costing(rig, dollars, chain="triage", **ago):
    run = Run(chain, rig.ago(**(ago or {"seconds": 5})))
    return run.model(input_tokens=dollars * 10**6, output_tokens=0).end().spans


def test_a_loop_that_ends_is_one_ticket_per_chain_until_15_quiet_minutes(rig):
    loops = [looping(rig, rounds=4).end("limited").spans for _ in range(3)]
    rig.store(*loops, looping(rig, "imported", days=20).end().spans).turn()
    [ticket] = rig.hook.bodies
    assert ticket["summary"] == "triage: a runaway run repeated search, read 4 times."
    assert ticket["details"][1].startswith("3 runaway runs in the last 15 minutes")
    assert ticket["runs_url"] == "http://chainslo.test/runaways?chain=triage"

    rig.turn(minutes=14)
    assert rig.hook.story() == [("runaway", "ticket", "firing")]
    assert rig.turn(minutes=2).hook.story()[1:] == [("runaway", "ticket", "resolved")]


def test_a_loop_pages_only_if_it_is_still_going_a_minute_later(rig):
    alive, killed = looping(rig, "alive").heartbeat(), looping(rig, "killed").heartbeat()
    rig.store(alive.take(), killed.take()).turn().turn(seconds=30)
    assert rig.hook.story() == []

    rig.clock.advance(seconds=31)
    rig.store(alive.heartbeat("research").take()).turn()
    assert sorted(rig.hook.story("chain", "severity")) == [("alive", "page"), ("killed", "ticket")]
    [page] = rig.alerts(chain="alive")
    assert page.summary.endswith("25 times and is still going.")
    assert page.details[0].endswith(f"http://chainslo.test/runs/{alive.id}")


def test_only_a_long_or_costly_loop_that_still_repeats_pages(rig):
    def called(chain, times, outcome):
        run = Run(chain, rig.ago(seconds=10))
        for number in range(times):
            run.tool("book", outcome, fingerprint=(7 << 32) + number)
        return run

    costly, moved_on = Run("costly", rig.ago(seconds=10)), looping(rig, "moved on")
    for number in range(4):
        costly.model(input_tokens=300_000, fingerprint=1)
        moved_on.tool("write", fingerprint=number + 10 << 32)
    going = [costly, moved_on, looping(rig, "polling", 6), called("refused", 30, "failed")]
    ended = [looping(rig, "polled", 6).end(), called("watched", 22, "completed").end()]
    rig.store(*(run.heartbeat().take() for run in going), *(run.spans for run in ended)).turn()
    rig.clock.advance(seconds=61)
    rig.store(*(run.heartbeat().take() for run in going)).turn()

    assert all(run["runaway"] for run in rig.pipeline.runs())
    assert sorted(rig.hook.story("chain", "severity")) == [
        ("costly", "page"),
        ("moved on", "ticket"),
        ("refused", "ticket"),
    ]
    [refused] = rig.alerts(chain="refused")
    assert refused.summary.endswith("called book with one input 30 times in a row.")


def test_a_runaway_ticket_becomes_a_page_and_every_receiver_hears_the_end(rig, inbox):
    oncall = inbox()
    rig.configure(f"""
        receivers:
          tickets: {{type: webhook, url: '{rig.hook.url}', severities: ticket}}
          oncall: {{type: webhook, url: '{oncall.url}', severities: page}}
    """)
    going = looping(rig).heartbeat()
    rig.store(looping(rig).end().spans, going.take()).turn()
    rig.clock.advance(seconds=61)
    rig.store(going.heartbeat().take()).turn().turn(minutes=16)
    assert oncall.story("severity", "status") == [("page", "firing"), ("page", "resolved")]
    assert rig.hook.story("severity") == [("ticket",), ("page",), ("page",)]
    assert len(rig.alerts()) == 1


def test_spend_pages_per_chain_and_for_all_chains(rig):
    rig.configure("max_spend: {day: 20}\nchains: {triage: {max_spend: {hour: 10}}}")
    resumed = Run("triage", rig.ago(days=3)).model(input_tokens=15 * 10**6).end("waiting")
    resumed.resume(days=3, minutes=-1).model(input_tokens=4 * 10**6, output_tokens=0).end()
    rig.store(resumed.spans, costing(rig, 6), costing(rig, 9, "billing", hours=5)).turn()
    assert rig.hook.story() == [], "exactly the limit, without the calls of three days ago"

    rig.store(costing(rig, 2)).turn(minutes=1)
    assert sorted(rig.hook.story("summary", "details")) == [
        (
            "All chains together spent $21.00 in the last 24 hours, over the limit of $20.00.",
            ["Most went to triage ($12.00), billing ($9.00)."],
        ),
        ("triage spent $12.00 in the last hour, over the limit of $10.00.", []),
    ]
    assert rig.turn(hours=1).hook.story("rule", "status")[2:] == [("hour", "resolved")]


def test_no_data_counts_only_time_in_which_the_server_listened(rig):
    rig.configure("chains: {triage: {no_data_after: 2h, slo: {environment: production}}}")
    rig.store(rig.runs(good=1, environment="production")).turn(hours=1)
    rig.restart(days=5).turn().turn(minutes=50)
    rig.store(rig.runs(good=1, environment="staging")).turn(minutes=1)
    assert rig.hook.story() == []

    rig.turn(minutes=10)
    assert rig.hook.story("summary") == [("triage in production has sent nothing for 2 hours.",)]

    rig.restart(minutes=1).turn().turn(minutes=1)
    assert rig.hook.story() == [("no_data", "page", "firing")]
    rig.store(rig.runs(good=1, environment="production")).turn(minutes=1)
    assert rig.hook.story()[1:] == [("no_data", "page", "resolved")]


def test_no_data_waits_for_spans_that_are_stuck_before_the_rollup(rig):
    rig.configure("defaults: {no_data_after: 10m}").store(rig.runs(good=1)).turn(minutes=9)
    rig.pipeline.send(rig.runs(good=1))
    assert rig.turn(minutes=2).hook.story() == []


def test_no_data_covers_a_chain_that_never_ran_and_lets_a_retired_one_go(rig):
    rig.configure("defaults: {no_data_after: 1h}\nchains: {triag: }")
    rig.store(rig.runs(good=1, chain="retired")).turn().turn(minutes=61)
    assert sorted(rig.hook.story("chain")) == [("retired",), ("triag",)]
    assert "Check the spelling" in rig.alerts(chain="triag")[0].details[0]

    incidents.resolve(rig.database, rig.policy, rig.clock(), rig.alerts(chain="retired")[0].id)
    assert [alert.chain for alert in rig.turn(hours=3).alerts(firing=True)] == ["triag"]


def test_lost_telemetry_is_a_ticket_per_service(rig):
    # ClickHouse expires these reports by its own clock.
    rig.clock.now = utc_now()
    report = Run("", rig.clock(), service="checkout").health(dropped_spans=1200)
    rig.store(report.health(broken_hook="crewai.on_task").spans).turn()
    assert rig.hook.story("severity", "summary", "details") == [
        (
            "ticket",
            "Service checkout dropped 1,200 spans and has a broken instrumentation hook, "
            "so its figures may be wrong.",
            ["Broken: crewai.on_task."],
        )
    ]
    assert rig.turn(minutes=61).hook.story("status")[1:] == [("resolved",)]


def test_a_kind_can_be_raised_or_turned_off(rig):
    rig.configure(
        "defaults: {severities: {runaway: page}}\nchains: {b: {severities: {runaway: off}}}"
    )
    rig.store(looping(rig, "a").end().spans, looping(rig, "b").end().spans).turn()
    assert rig.hook.story("chain", "severity") == [("a", "page")]


def test_a_loop_pages_although_its_agents_clock_is_hours_behind(rig):
    run = looping(rig, hours=2).heartbeat()
    rig.store(run.take()).turn().clock.advance(seconds=61)

    rig.store(run.heartbeat().take()).turn()

    assert rig.hook.story() == [("runaway", "page", "firing")]
