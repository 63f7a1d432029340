"""An objective that cannot see says so, and its healthy look-alikes say nothing."""

import pytest

from chainslo._judging.vocabulary import OVERFLOW_CHAIN
from chainslo_alerts.on_call.silences import add_silence
from chainslo_analysis.text.near_names import is_near
from tests.alerts.rig import COMPLETION
from tests.support.spans import Run

PRODUCTION = "defaults: {slo: {completion: 95%, environment: production}}\n"
IGNORING = "defaults: {slo: {completion: 95%}, ignore: [cancelled]}"
LIVE = {"environment": "production"}


def cancelled(rig, runs, chain="triage", **ago):
    at = rig.ago(**(ago or {"seconds": 5}))
    return [span for _ in range(runs) for span in Run(chain, at).end("cancelled").spans]


@pytest.mark.parametrize(
    ("written", "near", "different"),
    [
        (
            "production",
            "Production|PRODUCTION| production |prod|PRD|prodution|porduction|productionn",
            "staging|preprod|pre-production|non-prod|production-eu|production2|product",
        ),
        ("prod-eu", "production_eu|ProdEU|prod eu", "prod-us|prod-es|prod"),
        (
            "support-triage",
            "support_triage|SupportTriage|supporttriage|support.triage|suport-triage",
            "support|support-triage-v2|sales-triage",
        ),
        ("review", "reviews|reveiw", "preview|reviewer"),
        ("worker-10001", "Worker 10001", "worker-10002|worker-a"),
        ("请求", "请求 ", "回答"),
        ("🙂", "", "🙁"),
    ],
)
def test_near_names(written, near, different):
    names = f"{near}|{different}".split("|")
    assert "|".join(name for name in names if is_near(name, written)) == near
    assert "|".join(name for name in names if is_near(written, name)) == near


def test_a_wrong_environment_is_a_ticket_until_a_run_is_judged(rig):
    rig.configure(PRODUCTION).store(
        rig.runs(bad=20, environment="Production"),
        rig.runs(bad=5),
        rig.runs(bad=9, environment="staging"),
    ).turn()
    summary = (
        'triage in production misses 25 runs with the environment "Production" or no environment: '
        'the config says "production".'
    )
    assert rig.hook.story("kind", "rule", "severity", "summary", "runs_url") == [
        (
            *("unjudged", "environment", "ticket", summary),
            "http://chainslo.test/runs?chain=triage&environment=Production",
        )
    ]
    assert [(slo.environment, slo.state, slo.note) for slo in rig.slos()] == [
        ("production", "unjudged", summary)
    ]
    assert rig.turn(days=2).firing() == ["unjudged"], "time alone mends nothing"

    assert rig.store(rig.runs(good=1, **LIVE)).turn(seconds=30).turn(minutes=2).firing() == []
    assert [slo.state for slo in rig.slos()] == ["too_few_runs"]


def test_every_setting_of_a_misspelt_chain_is_missed(rig):
    rig.configure("""
        chains:
          Billing: {slo: {completion: 95%, environment: production}}
          nightly_job: {page_after_failures: 2}
          reserch: {max_spend: {day: 5}}
          'sync ': {no_data_after: 1h}
          refunds: {required_tools: [pay]}
          search: {slo: {completion: 95%}}
    """)
    names = ("billing", "nightly-job", "research", "sync", "refund", "search-v2")
    rig.store(*(rig.runs(bad=10, chain=name, **LIVE) for name in names)).turn()
    assert rig.firing("chain") == sorted(rig.policy.chains)
    assert rig.firing("summary")[0] == (
        'Billing in production misses 10 runs with the chain "billing": the config says "Billing".'
    )
    assert [slo.state for slo in rig.slos()] == ["unjudged", "unjudged"]

    rig.configure("chains: {billing: {slo: {completion: 95%}}, search: , search-v2: }")
    assert rig.turn(seconds=30).firing() == ["completion"]


def test_part_of_a_fleet_is_mislabelled_until_it_has_been_right_for_an_hour(rig):
    def traffic(*more):
        rig.store(*more, rig.runs(good=50, at=rig.ago(seconds=1), **LIVE)).turn(minutes=25)
        return rig.firing("rule")

    rig.configure(PRODUCTION + "chains: {triage: }")
    strays = (rig.runs(good=2, environment="prod"), rig.runs(good=2, chain="Triage", **LIVE))
    assert [traffic(*strays), traffic(), traffic()] == [["chain", "environment"]] * 2 + [[]]


def test_mostly_ignored_runs_are_a_ticket_until_most_count_again(rig):
    rig.configure(IGNORING).store(rig.runs(good=500, at=rig.ago(minutes=30)), cancelled(rig, 20))
    assert rig.turn().firing("summary") == [
        "triage cannot be judged: 20 of 20 runs in the last 15 minutes are ignored."
    ]
    assert [slo.state for slo in rig.slos()] == ["unjudged"]

    rig.turn(minutes=31)
    hanging = [Run("triage", rig.ago(seconds=5)).heartbeat() for _ in range(10)]
    rig.store(*(run.take() for run in hanging)).turn(seconds=30)
    assert rig.firing() == ["unjudged"], "runs that are still going show nothing"
    assert rig.store(*(run.end().take() for run in hanging)).turn(seconds=30).firing() == []
    assert rig.turn(minutes=16).firing() == []


def test_a_daily_job_that_is_always_ignored_is_noticed_and_listed(rig):
    rig.configure(IGNORING).store(*(cancelled(rig, 1, days=days, hours=1) for days in range(7)))
    assert [(slo.chain, slo.state) for slo in rig.turn().slos()] == [("triage", "unjudged")]


def test_mostly_unpriced_runs_blind_only_what_counts_dollars(rig):
    rig.configure(
        COMPLETION + "chains: {triage: {slo: {cost: {under: 1, target: 99%}}}, "
        "capped: {max_spend: {day: 5}}}"
    )
    for chain in ("triage", "capped", "free"):
        rig.store(*(Run(chain, rig.ago(seconds=9)).model("unknown").end().spans for _ in range(9)))
    assert rig.turn().firing("chain") == ["capped", "triage"]
    blind = [(slo.chain, slo.objective) for slo in rig.slos() if slo.state == "unjudged"]
    assert blind == [("triage", "cost")]


def test_runs_past_the_limit_on_names_are_a_ticket_for_an_hour(rig):
    rig.configure(COMPLETION).store(rig.runs(good=3, chain=OVERFLOW_CHAIN)).turn()
    assert (rig.firing("rule"), rig.turn(hours=1).firing()) == (["too_many_chains"], [])


def test_healthy_look_alikes_raise_nothing(rig):
    rig.configure("""
        defaults: {slo: {completion: 95%, environment: production}, ignore: [cancelled]}
        chains:
          quiet:
          billing:
          refund:
          refunds:
          Draft:
          anywhere: {slo: {environment: null}}
          some-cancelled: {slo: {environment: null}}
          few-cancelled: {slo: {environment: null}}
          no-objective: {slo: null}
    """)
    rig.store(
        *(
            rig.runs(bad=20, chain=name, environment="staging")
            for name in ("quiet", "billing", "draft")
        ),
        *(rig.runs(good=20, chain=name, **LIVE) for name in ("billing", "billing-v2", "refund")),
        rig.runs(good=20, chain="billing", environment="production-eu"),
        *(rig.runs(good=20, chain="anywhere", environment=name) for name in ("", "prod", "Prod")),
        *(rig.runs(good=20, chain="some-cancelled"), cancelled(rig, 15, "some-cancelled")),
        cancelled(rig, 4, "few-cancelled"),
        cancelled(rig, 20, "no-objective"),
        rig.runs(good=5, chain="mended", environment="prod", at=rig.ago(hours=2)),
        rig.runs(good=5, chain="mended", **LIVE),
    )
    assert rig.turn().turn(hours=2).alerts() == []


def test_it_can_be_raised_turned_off_silenced_and_resolved_by_hand(rig):
    rig.configure(
        PRODUCTION + "chains: {loud: {severities: {unjudged: page}}, "
        "mute: {severities: {unjudged: off}}}"
    )
    silence = {"ends_at": rig.ago(days=-1), "reason": "Known", "kind": "unjudged"}
    add_silence(rig.database, rig.clock(), chain="held", environment="production", **silence)
    rig.store(*(rig.runs(good=1, chain=name) for name in ("loud", "mute", "held"))).turn()
    assert (rig.firing("chain"), rig.hook.story("chain", "severity")) == (
        ["held", "loud"],
        [("loud", "page")],
    )

    assert rig.resolve().turn(minutes=2).firing() == []
    assert rig.store(rig.runs(good=1, chain="loud")).turn(seconds=30).firing("chain") == ["loud"]


def test_ignored_runs_from_before_a_resolve_by_hand_do_not_count_again(rig):
    rig.configure(IGNORING).store(cancelled(rig, 20)).turn().resolve()
    assert rig.store(cancelled(rig, 2)).turn(minutes=2).firing() == []
    [summary] = rig.store(cancelled(rig, 8)).turn(seconds=30).firing("summary")
    assert "10 of 10 runs since the last incident" in summary
