from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

from chainslo_alerts.on_call import incidents
from tests.alerts.rig import COMPLETION, START
from tests.support.spans import Run

FIRING, RESOLVED = ("completion", "page", "firing"), ("completion", "page", "resolved")


def test_a_drop_in_the_unfinished_minute_pages_at_once_and_says_what_to_do(rig):
    rig.configure(
        "public_url: https://slo.test/\n"
        "chains: {triage: {slo: {completion: 95%}, runbook: 'https://wiki.test/triage'}}"
    )
    live = {"environment": "production"}
    rig.store(
        rig.runs(good=2, at=rig.ago(days=2), version="1.0", **live),
        rig.runs(good=30, version="1.0", **live),
        rig.runs(good=34, bad=14, error="TimeoutError", version="1.1", **live),
        rig.runs(bad=2, error="KeyError", version="1.1", **live),
        rig.runs(bad=3, step="read", version="1.0", **live),
        rig.runs(bad=4, chain="billing", error="TimeoutError", **live),
        rig.runs(bad=1, chain="stray", error="TimeoutError", **live),
        rig.runs(bad=9, chain="elsewhere", error="TimeoutError", environment="staging"),
    ).turn()

    [page] = rig.hook.bodies
    assert page["summary"] == (
        "triage in production: 19 of 83 runs in the last hour did not complete, "
        "which leaves 77.1% against a target of 95%."
    )
    assert page["details"] == [
        "16 of 19 stopped at notify, most often with TimeoutError (14).",
        "Version 1.1 first ran 1 minute before this alert, and has 16 of these 19 runs.",
        "Version 1.1: Worse than 1.0: completion 68.0% against 91.4%, mostly at notify.",
        "TimeoutError also ended runs of billing (4).",
        "On target, a stretch this bad comes up less than once in 100,000.",
    ]
    assert page["runs_url"].startswith("https://slo.test/runs?")
    assert parse_qs(urlsplit(page["runs_url"]).query) == {
        "chain": ["triage"],
        "environment": ["production"],
        "outcome": ["bad"],
        "since": ["2025-06-11T11:00:30Z"],
    }
    assert (page["runbook"], page["opened_at"], page["resolved_at"]) == (
        "https://wiki.test/triage",
        "2025-06-11T12:00:30Z",
        None,
    )


def test_an_outage_is_one_page_that_only_good_runs_resolve(rig):
    rig.configure(COMPLETION).store(rig.runs(bad=30)).turn()
    rig.slow_turns().turn(hours=2)
    assert rig.hook.story() == [FIRING], "silence resolves nothing, and the page holds tickets back"

    rig.store(rig.runs(good=40)).turn(minutes=1)
    assert rig.hook.story() == [FIRING, RESOLVED]
    assert len({body["id"] for body in rig.hook.bodies}) == 1

    rig.slow_turns()
    assert rig.hook.story()[2:] == [("budget_spent", "ticket", "firing")], (
        "no burn counts them twice"
    )

    rig.store(rig.runs(bad=30)).turn(minutes=1)
    assert rig.hook.story()[3:] == [FIRING]
    assert rig.hook.bodies[3]["id"] != rig.hook.bodies[0]["id"]
    assert "30 of 30 runs since the last incident" in rig.hook.bodies[3]["summary"]


def test_healthy_chains_stay_quiet(rig):
    rig.configure(
        COMPLETION + "chains: {filtered: {slo: {environment: production}}, "
        "impatient: {ignore: [cancelled]}}"
    )
    at = rig.ago(seconds=5)
    rig.store(
        rig.runs(good=99, bad=1),
        rig.runs(bad=2, chain="rare"),
        rig.runs(bad=20, chain="filtered", environment="staging"),
        rig.runs(bad=5, chain="batch"),
        *(Run("batch", at).heartbeat().spans for _ in range(195)),
        *(Run("approvals", at).end("waiting").spans for _ in range(20)),
        *(Run("impatient", at).end("cancelled").spans for _ in range(20)),
        rig.runs(good=20, chain="impatient"),
    )
    rig.turn().turn(hours=1)
    assert rig.hook.story() == []


def test_environments_are_judged_apart(rig):
    rig.configure(COMPLETION).store(
        rig.runs(good=300, environment="production"), rig.runs(bad=6, environment="canary")
    ).turn()
    assert rig.hook.story("environment") == [("canary",)]


def test_hung_runs_do_not_look_like_recovery(rig):
    rig.configure("defaults: {slo: {completion: 95%}, abandon_after: 2h}")
    rig.store(rig.runs(bad=30)).turn().turn(minutes=20)
    hung = [Run("triage", rig.ago(minutes=10)).heartbeat() for _ in range(40)]
    rig.store(*(run.take() for run in hung), rig.runs(good=20)).turn(minutes=1)
    assert rig.hook.story() == [FIRING]

    rig.store(*(run.end().take() for run in hung)).turn(minutes=1)
    assert rig.hook.story() == [FIRING, RESOLVED]


def test_runs_that_hang_before_they_fail_page_without_waiting_for_the_long_windows(rig):
    rig.configure("defaults: {slo: {completion: 80%}}")
    rig.store(
        rig.runs(good=100, at=rig.ago(hours=2)),
        rig.runs(bad=20, at=rig.ago(minutes=47)),
        *(Run("triage", rig.ago(minutes=2 * n + 1)).heartbeat().spans for n in range(15)),
        *(Run("triage", rig.ago(minutes=10)).heartbeat().spans for _ in range(60)),
    ).turn()
    assert "20 of 20 runs from 40 to 55 minutes ago" in rig.hook.bodies[0]["summary"]


def test_a_step_that_breaks_after_a_long_approval_pages_and_links_to_those_runs(rig):
    runs = [Run("refund", rig.ago(days=2, minutes=1)).end("waiting") for _ in range(8)]
    failed = [run.resume(days=2).end("failed", stopped_at="pay").spans for run in runs]
    rig.configure(COMPLETION).store(*failed).turn()
    [page] = rig.hook.bodies
    assert page["details"][0] == "8 of 8 stopped at pay, most often as failed (8)."
    assert parse_qs(urlsplit(page["runs_url"]).query)["since"] == ["2025-06-09T11:59:30Z"]


def test_a_page_says_when_it_rests_on_lost_heartbeats_and_waits_for_the_rollup(rig):
    rig.configure(COMPLETION)
    rig.store(*(Run("triage", rig.ago(seconds=5)).heartbeat("write").spans for _ in range(10)))
    rig.clock.advance(minutes=2)
    rig.pipeline.roll().send(rig.runs(good=1, chain="other"))
    rig.turn(minutes=1)
    assert rig.hook.story() == [], "their heartbeats could be in the queue"

    rig.pipeline.roll()
    assert rig.turn(minutes=1).hook.bodies[0]["details"][1] == (
        "For 10 of 10 the only sign is lost heartbeats: "
        "the process died, or it cannot reach chainslo."
    )


def test_an_agent_clock_that_runs_ahead_neither_hides_runs_nor_counts_them_again(rig):
    rig.configure(COMPLETION).store(rig.runs(bad=30, at=START + timedelta(minutes=30))).turn()
    assert rig.hook.story() == [FIRING]

    incidents.resolve(rig.database, rig.policy, rig.clock(), rig.hook.bodies[0]["id"])
    rig.turn(minutes=31)
    assert rig.hook.story() == [FIRING, RESOLVED]


def test_a_slow_burn_is_a_ticket_and_so_is_the_spent_budget(rig):
    rig.configure(COMPLETION).store(rig.runs(good=910, bad=90, at=rig.ago(hours=10))).turn()
    assert rig.hook.story() == [], "a page may be moments away"
    assert sorted(rig.slow_turns().hook.story("kind", "rule", "severity")) == [
        ("budget_spent", "completion", "ticket"),
        ("completion", "slow_burn", "ticket"),
    ]

    rig.turn(hours=7).store(rig.runs(good=1100)).slow_turns()
    assert [alert.status for alert in rig.alerts()] == ["resolved", "resolved"]


def test_cost_and_duration_count_open_runs_and_leave_out_unpriced_ones(rig):
    rig.configure(
        "defaults: {slo: {cost: {under: 0.50, target: 99%}, duration: {under: 2m, target: 95%}}}"
    )
    at = rig.ago(minutes=3)

    def dear():
        return (
            Run("dear", at).step("draft").model(step="draft", input_tokens=500_000, output_tokens=0)
        )

    rig.store(
        *(dear().heartbeat().spans for _ in range(5)),
        dear().model("unknown").end().spans,
        *(Run("dear", at).model("unknown").end().spans for _ in range(50)),
        *(Run("slow", at).step("fetch", seconds=125).heartbeat().spans for _ in range(6)),
        *(
            Run("paused", rig.ago(hours=1)).end("waiting").resume(minutes=58).end().spans
            for _ in range(6)
        ),
    ).turn()

    cost, duration, unjudged = sorted(rig.hook.bodies, key=lambda body: body["kind"])
    assert "50 of 56 runs in the last 15 minutes have unpriced calls" in unjudged["summary"]
    assert cost["summary"].startswith("dear: 6 of 6 runs in the last 15 minutes cost $0.50 or more")
    assert cost["details"][0] == "The costliest step in 6 of 6 was draft."
    assert duration["summary"].startswith("slow: 6 of 6 runs in the last 15 minutes took 2 minutes")
    assert duration["details"][0] == "The slowest step in 6 of 6 was fetch."
    assert rig.slos(chain="dear")[0].unpriced_runs == 50


def test_page_after_failures_pages_a_daily_job_until_a_run_completes(rig):
    rig.configure("chains: {nightly: {page_after_failures: 2}, batch: {page_after_failures: 2}}")
    batch = [Run("batch", rig.ago(seconds=60 - n)) for n in range(4)]
    rig.store(
        rig.runs(good=1, bad=1, chain="nightly", at=rig.ago(days=1)),
        *(run.end("failed").spans for run in batch[::2]),
        *(run.heartbeat().spans for run in batch[1::2]),
        rig.runs(bad=9, chain="unwatched"),
    ).turn()
    assert rig.hook.story() == []

    rig.store(rig.runs(bad=1, chain="nightly")).turn(seconds=30)
    assert rig.hook.story("summary") == [("nightly: 2 runs in a row did not complete.",)]

    rig.store(rig.runs(good=1, chain="nightly")).turn(seconds=30).turn(minutes=1)
    assert rig.hook.story() == [FIRING, RESOLVED]


def test_a_streak_that_grows_into_a_burn_is_still_one_page(rig):
    rig.configure("defaults: {slo: {completion: 95%}, page_after_failures: 2}")
    rig.store(rig.runs(bad=2)).turn().turn(minutes=1)
    rig.store(rig.runs(bad=20), rig.runs(good=1, at=rig.ago(seconds=1))).turn(minutes=1)
    assert rig.hook.story() == [FIRING]


def test_open_incidents_follow_the_config(rig, inbox):
    rig.configure(
        "defaults: {slo: {completion: 95%}, severities: {completion: ticket}, notify: []}"
    )
    rig.store(rig.runs(bad=30)).turn()
    assert ([alert.severity for alert in rig.alerts()], rig.hook.story()) == (["ticket"], [])

    rig.configure(COMPLETION).turn(minutes=1)
    assert rig.hook.story("status") == [("firing",)], "a receiver added later hears of it"

    rig.configure("").turn(minutes=1)
    assert rig.hook.bodies[1]["resolution"] == "The config no longer asks for this alert."


def test_the_number_of_queries_does_not_grow_with_the_chains(rig, monkeypatch):
    rig.configure(
        "defaults: {slo: {completion: 95%}, page_after_failures: 50, no_data_after: 1h, "
        "max_spend: {hour: 5}, notify: []}"
    )
    rig.store(*(rig.runs(bad=6, chain=f"chain '{n}\\") for n in range(100)))
    borrowed, client = [], rig.database.client
    monkeypatch.setattr(rig.database, "client", lambda: borrowed.append(1) or client())

    def queries(**later):
        borrowed.clear()
        rig.clock.advance(**later)
        rig.pager.evaluate()
        return len(borrowed)

    assert queries() <= 30
    assert queries(minutes=16) <= 30
    assert queries(seconds=30) == 3, "with nothing new, it only looks for news"
    assert len(rig.alerts(firing=True)) == 100

    assert queries(minutes=3) < queries(minutes=30), "idle, it seldom rereads weeks of runs"


def test_a_page_names_the_providers_code_and_the_worst_suspect(rig):
    rig.configure(COMPLETION)
    code = {"chainslo.error.code": "context_length_exceeded"}
    bad = (Run("triage", rig.ago(seconds=5)).tool("read_all") for _ in range(20))
    ended = (run.end("failed", error="BadRequestError", attributes=code).spans for run in bad)
    rig.store(rig.runs(good=40), *ended).turn()

    stopped, suspect, *_ = rig.hook.bodies[0]["details"]
    assert stopped.endswith("most often with context_length_exceeded (20).")
    assert suspect.startswith("Runs that called read_all completed 0.0% of the time")
