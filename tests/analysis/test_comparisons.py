from dataclasses import replace

import pytest

from chainslo_analysis import reports
from chainslo_analysis.chains import comparisons
from chainslo_analysis.reports import BadQuestion, Selection
from tests.analysis.history import CALENDAR, ago, batch, store
from tests.support.spans import Run


@pytest.fixture(scope="module")
def database(shared):
    def release(version, days, good, bad=0, **options):
        return batch("ship", good, bad, version=version, at=ago(days=days), model="m", **options)

    def tenant(name, good, bad):
        return batch("tenants", good, bad, labels={"tenant": name} if name else None)

    return store(
        shared,
        [
            *release("9", 5, 285, 15),
            *release("10", 4, 283, 17),
            *release("11", 3, 80, 6, tokens=300),
            *release("11", 3, 0, 14, stopped_at="parse", tokens=300),
            *release("12", 2, 3),
            *release("13", 1, 0, 3),
            *release("14", 0.5, 17, 3),
            Run("ship", ago(hours=1), version="15").end("waiting"),
            *tenant("acme", 190, 10),
            *tenant("unlucky", 25, 5),
            *(run for name in ("a", "b", "c", "") for run in tenant(name, 19, 1)),
            *batch("models", 60, model=["router", "large-2026-01-01"]),
            *batch("models", 30, 20, model=["router", "unknown-small"], framework="crewai"),
            *batch("models", 0, 10, model="router"),
        ],
    )


def verdicts(database, chain, *arguments):
    found = reports.compare(database, Selection(chain=chain), *arguments)
    return {group.value: group.difference for group in found.groups}


def test_each_version_is_judged_against_the_one_before(database):
    found = verdicts(database, "ship")
    assert [(value, d and (d.against, d.verdict)) for value, d in found.items()] == [
        ("9", None),
        ("10", ("9", "no_difference")),
        ("11", ("10", "worse")),
        ("12", ("11", "not_enough_runs")),
        ("13", ("11", "worse")),
        ("14", ("11", "not_enough_runs")),
        ("15", ("14", "not_enough_runs")),
    ]
    worse = found["11"]
    assert (worse.step, worse.step_completion) == ("parse", -0.14)
    assert worse.completion_low < worse.completion == pytest.approx(0.8 - 283 / 300)
    assert worse.completion < worse.completion_high < 0
    assert found["10"].step is None


def test_a_change_in_cost_is_judged_too(database):
    found = verdicts(database, "ship")
    costs = [found[version].cost_verdict for version in ("10", "11", "12")]
    assert costs == ["no_difference", "dearer", "not_enough_runs"]
    assert found["11"].cost_per_run_usd == pytest.approx(0.0002, rel=0.01)


def test_a_baseline_is_kept_even_when_its_group_would_be_cut(database, monkeypatch):
    monkeypatch.setattr(comparisons, "MAX_GROUPS", 3)
    found = reports.compare(database, Selection(chain="ship"), "version", "9")
    assert found.truncated
    assert [group.value for group in found.groups] == ["9", "13", "14", "15"]
    assert (found.groups[1].difference.against, found.groups[1].difference.verdict) == (
        "9",
        "worse",
    )


def test_one_of_many_tenants_is_not_called_worse_on_evidence_that_luck_would_give(database):
    found = verdicts(database, "tenants", "label:tenant")
    assert list(found) == ["acme", "unlucky", "a", "b", "c", ""]
    assert 0.05 < found["unlucky"].p_value < 0.25
    assert found["unlucky"].verdict == "not_enough_runs"
    assert verdicts(database, "tenants", "tenant") == found


def test_runs_that_stopped_before_a_later_model_are_not_a_worse_model(database):
    found = verdicts(database, "models", "model")
    assert {value: d and d.verdict for value, d in found.items()} == {
        "large + router": None,
        "router + unknown-small": "worse",
        "router": "not_comparable",
    }
    assert found["router + unknown-small"].cost_verdict == "unpriced"


@pytest.mark.parametrize("by", ["version", "model", "framework", "environment", "label:tenant"])
def test_a_group_s_selection_lists_its_runs_and_chains_are_never_mixed(database, by):
    groups = reports.compare(database, Selection(), by).groups
    assert sum(group.difference is None for group in groups) == 3
    for group in groups[:3]:
        selection = reports.narrowed(Selection(chain=group.chain), by, group.value)
        assert reports.runs(database, selection, limit=1).total == group.runs


@pytest.mark.parametrize(
    ("version", "asked", "result"),
    [
        ("9", {"min_completion": 0.95}, "passed"),
        ("10", {"min_completion": 0.95}, "failed"),
        ("9", {"min_completion": 0.95, "confident": True}, "not_enough_runs"),
        ("9", {"min_completion": 0.9, "confident": True}, "passed"),
        ("11", {"min_completion": 0.95, "confident": True}, "failed"),
        ("12", {"min_completion": 0.95, "min_runs": 4}, "not_enough_runs"),
        ("15", {"min_completion": 0}, "not_enough_runs"),
        ("none", {"min_completion": 0}, "not_enough_runs"),
        ("10", {"not_worse_than": "9"}, "passed"),
        ("10", {"not_worse_than": "9", "confident": True}, "passed"),
        ("9", {"not_worse_than": "11"}, "passed"),
        ("11", {"not_worse_than": "9"}, "failed"),
        ("13", {"not_worse_than": "9"}, "failed"),
        ("12", {"not_worse_than": "9"}, "not_enough_runs"),
        ("14", {"not_worse_than": "9"}, "not_enough_runs"),
        ("14", {"not_worse_than": "11", "confident": True}, "not_enough_runs"),
        ("9", {"not_worse_than": "none"}, "not_enough_runs"),
        ("10", {"not_worse_than": "9", "min_completion": 0.95}, "failed"),
    ],
)
def test_a_check_passes_only_on_evidence(database, version, asked, result):
    selection = Selection(chain="ship", version=version)
    assert reports.check(database, CALENDAR, selection, **asked).result == result


def test_a_failed_check_names_the_step(database):
    selection = Selection(chain="ship", version="11")
    (condition,) = reports.check(database, CALENDAR, selection, not_worse_than="9").conditions
    assert condition.reason.endswith("(95.00%) for 9: worse, mostly at parse.")
    with pytest.raises(BadQuestion, match="another version"):
        reports.check(database, CALENDAR, replace(selection, version=None), not_worse_than="9")
