from chainslo_alerts.on_call.objectives import slos
from tests.support.spans import Run

CONFIG = """
chains:
  "refund*": {slo: {completion: 95%, by: tenant}}
  "refund-eu*": {slo: {completion: 50%}}
  refund-eu-test: {required_steps: [pay]}
"""


def tenants(rig, bad_of, count=40):
    return [
        rig.runs(20 - bad_of(n), bad_of(n), chain="refund_us", labels={"tenant": f"t{n}"})
        for n in range(count)
    ]


def test_an_exact_name_wins_and_then_the_longest_pattern(rig):
    rig.configure(CONFIG)
    names = ("refund", "refund-eu-1", "refund-eu-test", "a refund")
    assert [rig.policy.of(name).completion_target for name in names] == [0.95, 0.5, None, None]


def test_a_patterns_rules_and_duration_objective_reach_stored_runs(rig):
    runs = [Run(chain, rig.ago(seconds=5)).step("read").end() for chain in ("a_1", "ab1") * 30]
    rig.store(*(run.spans for run in runs))
    rig.configure(
        'chains: {"a_*": {required_steps: [pay], slo: {duration: {under: 1ms, target: 90%}}}}'
    )
    rig.pipeline.roll()

    assert {(run["chain"], run["outcome"]) for run in rig.pipeline.runs()} == {
        ("a_1", "incomplete"),
        ("ab1", "completed"),
    }
    assert [
        (each.chain, each.bad_runs) for each in slos(rig.database, rig.policy, rig.clock())
    ] == [("a_1", 30)]


def test_one_failing_tenant_among_healthy_ones_pages_and_recovers(rig):
    rig.configure(CONFIG)
    rig.store(*tenants(rig, lambda n: 20 if n == 7 else n % 2)).turn()

    [page] = rig.hook.bodies
    assert (page["label"], page["environment"], page["severity"]) == ("tenant:t7", "", "page")
    assert page["summary"].startswith("refund_us for tenant:t7: 20 of 20 runs")
    assert "label=tenant%3At7" in page["runs_url"]
    listed = slos(rig.database, rig.policy, rig.clock())
    assert [each.label for each in listed if each.state == "burning"] == ["tenant:t7"]

    rig.clock.advance(minutes=16)
    rig.store(*tenants(rig, lambda n: 0, count=8)).turn()
    assert rig.hook.story("label", "status")[-1] == ("tenant:t7", "resolved")


def test_an_outage_pages_once(rig):
    rig.configure(CONFIG)
    rig.store(*tenants(rig, lambda n: 20)).turn()
    rig.clock.advance(minutes=16)
    rig.store(*tenants(rig, lambda n: 0)).turn().turn(minutes=2)

    pages = [each for each in rig.hook.story("severity", "label", "status") if each[0] == "page"]
    assert pages == [("page", None, "firing"), ("page", None, "resolved")]
