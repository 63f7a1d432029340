"""Which run feedback lands on, and what it does there."""

from datetime import timedelta

import pytest

from chainslo._judging.rules import ChainRules, Rules
from chainslo_storage.deletion import delete_runs
from chainslo_storage.retention import apply_retention
from tests.support.spans import Run


@pytest.fixture(autouse=True)
def _require_the_grader(pipeline):
    pipeline.rules = Rules(ChainRules(required_feedback=("grader",)))


def outcomes(pipeline):
    return [run["outcome"] for run in pipeline.roll().runs()]


def stored(pipeline):
    return [
        pipeline.database.value(f"SELECT uniqExact(id) FROM {table}")
        for table in ("sent_feedback", "run_feedback")
    ]


def expire(pipeline, spans=3, runs=400):
    apply_retention(pipeline.database, pipeline.clock(), timedelta(spans), timedelta(runs))


def test_failing_required_feedback_changes_the_outcome_and_no_time(pipeline):
    run = Run("a").model().end()
    [before] = pipeline.send(run.spans).roll().runs()
    pipeline.clock.advance(hours=2)

    [after] = pipeline.give("grader", False, run_id=run.id).roll().runs()

    changed = {name: after[name] for name in after if after[name] != before[name]}
    assert [each["name"] for each in changed.pop("feedback")] == ["grader"]
    assert changed == {"outcome": "incomplete", "verdict": "bad", "error_type": "feedback:grader"}


def test_other_feedback_is_only_shown_and_a_pass_mends_no_failure(pipeline):
    good, bad = Run("a").end(), Run("a").end("failed")
    pipeline.send(good.spans + bad.spans).roll()
    pipeline.give("thumbs", False, run_id=good.id).give("grader", True, run_id=bad.id)

    assert outcomes(pipeline) == ["completed", "failed"]
    assert [len(run["feedback"]) for run in pipeline.runs()] == [1, 1]


def test_the_latest_of_a_name_counts(pipeline):
    pipeline.send(Run("a", run_id="order").end().spans).give("grader", False, user_run_id="order")
    assert outcomes(pipeline) == ["incomplete"]
    pipeline.clock.advance(seconds=1)
    assert outcomes(pipeline.give("grader", True, user_run_id="order")) == ["completed"]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("key", ["run_id", "user_run_id", "conversation_id"])
def test_it_may_come_before_its_run(pipeline, key, restarts):
    run = Run("a", run_id="mine", conversation_id="mine").end()
    pipeline.give("grader", False, **{key: run.id if key == "run_id" else "mine"}).roll()
    if restarts:
        pipeline.restart(days=2)

    assert outcomes(pipeline.send(run.spans)) == ["incomplete"]


def test_it_stays_through_a_restart_and_a_resume(pipeline):
    run = Run("a").end("waiting")
    pipeline.send(run.take()).give("grader", False, run_id=run.id).roll().restart(hours=1)

    assert outcomes(pipeline.send(run.resume(hours=1).end().take())) == ["incomplete"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_conversations_feedback_moves_to_its_latest_run_that_began_before(pipeline, restarts):
    first, late, next_turn = (
        Run("a", pipeline.clock() + timedelta(minutes=at), conversation_id="t").end()
        for at in (-9, -1, 1)
    )
    pipeline.send(first.spans).give("grader", False, conversation_id="t")
    assert outcomes(pipeline) == ["incomplete"]
    if restarts:
        pipeline.restart(minutes=2)

    pipeline.send(late.spans + next_turn.spans)
    assert outcomes(pipeline) == ["completed", "incomplete", "completed"]


def test_the_chain_and_then_the_environment_choose_among_namesakes(pipeline):
    for chain, environment in (("a", "production"), ("a", "staging"), ("b", "production")):
        pipeline.send(Run(chain, run_id="7", environment=environment).end().spans)
    pipeline.give("grader", False, user_run_id="7", chain="a", environment="production")

    assert outcomes(pipeline) == ["incomplete", "completed", "completed"]


def test_it_counts_after_the_spans_have_expired_and_goes_with_its_run(pipeline):
    early, late = Run("a").end(), Run("a").end()
    pipeline.send(early.spans + late.spans).give("grader", False, run_id=early.id).roll()
    pipeline.clock.advance(days=10)
    expire(pipeline)
    assert pipeline.database.value("SELECT count() FROM spans") == 0

    assert outcomes(pipeline.give("grader", False, run_id=late.id)) == ["incomplete"] * 2
    pipeline.rules = Rules()
    assert outcomes(pipeline) == ["completed"] * 2
    pipeline.clock.advance(days=10)
    expire(pipeline, runs=5)
    assert stored(pipeline) == [0, 0]


def test_deleting_a_run_deletes_its_feedback_matched_or_not(pipeline):
    doomed, kept = Run("a", run_id="7", conversation_id="t").end(), Run("a").end()
    pipeline.send(doomed.spans + kept.spans).give("grader", False, run_id=doomed.id)
    pipeline.give("grader", False, run_id=kept.id).roll()
    pipeline.give("thumbs", False, conversation_id="t").give("check", False, user_run_id="7")

    delete_runs(pipeline.database, [doomed.id], [], pipeline.clock(), dry_run=False)

    assert outcomes(pipeline) == ["incomplete"]
    assert stored(pipeline) == [1, 1]
