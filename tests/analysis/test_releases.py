"""Did the release make it worse? One answer, in a comparison and in a check."""

import pytest

from chainslo_analysis import reports
from chainslo_analysis.text import wording
from tests.analysis.history import CALENDAR, ago, batch, store
from tests.support.spans import Run

WEEK = reports.Selection(since=ago(days=7), chain="a")


def release(version, good, bad, days_ago, **options):
    return batch("a", good, bad, at=ago(days=days_ago), version=version, **options)


def verdicts(pipeline, *runs, by="version", selection=WEEK, **options):
    database = store(pipeline, [run for group in runs for run in group])
    groups = reports.compare(database, selection, by, **options).groups
    return {each.value: each.difference for each in groups}


def test_versions_that_share_the_traffic_keep_their_order_in_any_range(pipeline):
    found = verdicts(
        pipeline,
        release("1.0", 1, 0, 30),
        release("2.0", 1, 0, 20),
        release("2.0", 80, 20, 3),
        release("1.0", 98, 2, 2),
    )
    assert (found["1.0"], found["2.0"].against, found["2.0"].worse_in) == (
        None,
        "1.0",
        ["completion"],
    )


def test_a_version_from_another_environment_or_with_a_few_runs_is_no_baseline(pipeline):
    live = {"environment": "production"}
    found = verdicts(
        pipeline,
        release("1.0", 98, 2, 40, **live),
        release("2.0-rc1", 40, 60, 5, environment="staging"),
        release("1.1", 3, 0, 4, **live),
        release("2.0", 80, 20, 3, **live),
    )
    assert found["2.0"].summary == "Worse than 1.0: completion 80.0% against 98.0%, mostly at work."
    assert found["2.0-rc1"] is None


@pytest.mark.parametrize(
    ("before", "after", "step"),
    [
        ({"old_name": 20, "send": 0}, {"new_name": 22, "send": 18}, "send"),
        (dict.fromkeys("wxyz", 1), dict.fromkeys("wxyz", 8), None),
    ],
)
def test_a_step_is_named_only_if_it_explains_most(pipeline, before, after, step):
    runs = [
        release(version, 200 // len(stops) - bad, bad, days, stopped_at=name)
        for version, days, stops in (("1", 5, before), ("2", 2, after))
        for name, bad in stops.items()
    ]
    found = verdicts(pipeline, *runs)["2"]
    assert (found.verdict, found.step) == ("worse", step)


def test_feedback_duration_and_loops_make_a_release_worse(pipeline):
    def runs(version, days, is_worse):
        for number in range(30):
            run = Run("a", ago(days=days), version=version).step(
                "work", seconds=9 if is_worse else 2 + number / 99
            )
            for _ in range(25 * (is_worse and number < 12)):
                run.tool("search", fingerprint=1, seconds=0.001)
            yield run.end().feedback("thumbs", passed=number % 2 == 0 or not is_worse)

    found = verdicts(pipeline, runs("1", 5, False), runs("2", 2, True))["2"]
    assert found.worse_in == ["feedback:thumbs", "duration", "loops"]


def test_runs_that_fail_at_a_swapped_first_model_count_against_it(pipeline):
    runs = [
        batch("a", good, bad, model=models)
        for first, failed in (("old", 2), ("new", 30))
        for good, bad, models in ((100 - failed, 0, [first, "second"]), (0, failed, [first]))
    ]
    found = verdicts(pipeline, *runs, by="model", baseline="old + second")["new + second"]
    assert (found.verdict, found.completion) == ("worse", pytest.approx(-0.28))
    linked = reports.Selection(model_set="new + second | new")
    assert reports.runs(pipeline.database, linked).total == 100


def test_with_no_threshold_a_check_holds_a_version_to_its_objectives_and_the_one_before(pipeline):
    live, staged = (
        {"environment": "production", "model": "m"},
        {"environment": "staging", "model": "m"},
    )
    runs = release("1", 25, 0, 30, **live) + release("2", 25, 0, 1, tokens=4900, **staged)
    candidate = reports.Selection(chain="a", version="2", environment="staging")
    objectives = [reports.Promise("completion", 0.95), reports.Promise("cost", 0.9, 0.001)]

    answer = reports.check(
        store(pipeline, runs),
        CALENDAR,
        candidate,
        objectives=objectives,
        baseline_environment="production",
    )

    results = {each.condition: each.result for each in answer.conditions}
    assert results == {"min_completion": "passed", "cost": "failed", "not_worse_than": "failed"}
    assert answer.conditions[1].reason.startswith("0 of 25 runs cost under $0.001")


def test_the_advice_is_for_parallel_steps_together_or_for_no_step(pipeline):
    def fanned(outcome):
        run = Run("both", ago(hours=1)).step("x", outcome, parallel=True).step("y", outcome)
        return run.end("failed", stopped_at="x") if outcome == "failed" else run.step("z").end()

    runs = [fanned("failed" if number < 20 else "completed") for number in range(79)]
    runs.append(
        Run("both", ago(hours=1))
        .step("x", parallel=True)
        .step("y")
        .step("z", "failed")
        .end("failed", stopped_at="z")
    )
    runs += [Run("outside", ago(hours=1)).end("failed") for _ in range(8)]
    runs += batch("outside", 9, 1, stopped_at="search")

    both, outside = reports.funnels(store(pipeline, runs), reports.Selection())
    assert (sorted(both.together), both.together_gain, both.weakest) == (["x", "y"], 0.25, None)
    assert (outside.stopped_outside, outside.weakest) == (8, None)


def test_a_rate_that_just_misses_its_target_shows_it():
    assert wording.percent_against(471 / 496, 0.95) == "94.96%"
    assert wording.percent_against(0.95, 0.95) == "95.0%"


def test_a_day_to_the_same_day_is_that_day_and_a_week_is_set_against_the_week_before():
    since, until = CALENDAR.range("2026-03-30", "2026-03-30")
    assert (until - since).days == 1
    before = CALENDAR.before(reports.Selection(since=since))
    assert (before.until, (before.until - before.since).days) == (since, 7)


def test_long_ids_keys_with_colons_and_a_spreadsheets_numbers(pipeline):
    runs = batch("a", 1, run_id="x" * 321, labels={"k8s:pod": "a"}) + batch(
        "a", 1, run_id="000278", version="1.10"
    )
    database = store(pipeline, runs)

    for selection in (
        reports.Selection(search="x" * 321),
        reports.Selection(labels={"k8s": "pod:a"}),
    ):
        assert reports.runs(database, selection).total == 1
    text = "".join(reports.export(database, reports.Selection(), "spreadsheet"))
    assert text.startswith("\ufeff")
    assert '"=""000278"""' in text
    assert '"=""1.10"""' in text
