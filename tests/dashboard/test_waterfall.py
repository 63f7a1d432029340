from datetime import timedelta

import pytest

from chainslo_analysis import reports
from chainslo_analysis.runs.waterfall import Fold, span_name, waterfall
from chainslo_dashboard.pages.run import spans
from tests.dashboard import scenes
from tests.support.spans import Run


@pytest.fixture
def stored(pipeline):
    def store(make):
        run = make(pipeline.clock() - timedelta(hours=5))
        pipeline.send(run.spans).roll()
        return reports.run_detail(pipeline.database, run.id)

    return store


def names(drawn):
    return [row.fold or span_name(row.span) for row in drawn.rows[1:]]


def test_a_loop_is_one_row_that_keeps_its_totals_and_never_hides_the_failure(stored):
    detail = stored(lambda at: scenes.looping(at, turns=50))
    drawn = waterfall(detail)
    loop = Fold("repeats", ("gpt-4o-mini", "web_search", "fetch_page"), 50)
    assert names(drawn) == ["plan", "search", loop, "fetch_page"]
    assert (drawn.stop.step, drawn.cause.error_type) == ("search", "HTTPError")
    attempt, fold = drawn.rows[0], drawn.rows[3]
    assert (fold.tokens, fold.errors, attempt.errors) == (50 * 120, 0, 1)
    assert attempt.cost_usd == pytest.approx(detail.run.cost_usd) == fold.cost_usd

    opened = waterfall(detail, [fold.key])
    assert [row.span for row in opened.rows if row.span] == detail.spans
    assert len(waterfall(detail, [attempt.key]).rows) == 1


def test_a_long_list_without_a_pattern_shows_its_ends_and_the_stop(stored):
    drawn = waterfall(stored(lambda at: scenes.wandering(at, calls=100)))
    folds = [row.fold.times for row in drawn.rows if row.fold]
    steps = [row.span.step for row in drawn.rows if row.span and row.span.kind == "step"]
    assert steps == [f"visit_{n}" for n in (*range(8), 50, *range(92, 100))]
    assert folds == [42, 41]
    assert drawn.cause in [row.span for row in drawn.rows]


def test_a_failed_turn_breaks_a_fold_and_three_repeats_make_none(stored):
    def make(at):
        run = Run("poll", at)
        for outcome in ["completed"] * 9 + ["failed"] + ["completed"] * 3:
            run.tool("poll", outcome)
        return run.end()

    assert names(waterfall(stored(make))) == [Fold("repeats", ("poll",), 9), *["poll"] * 4]


def test_a_run_whose_spans_expired_still_shows_its_steps(stored, pipeline):
    run_id = stored(scenes.approved).run.run_id
    pipeline.database.execute("TRUNCATE TABLE spans")
    shown = str(spans.cards(None, reports.run_detail(pipeline.database, run_id)))
    assert all(text in shown for text in ("past retention", "check", "approve", "pay"))


def test_a_pause_takes_no_room_on_the_time_line(stored):
    rows = waterfall(stored(scenes.approved)).rows
    places = [end for row in rows if row.depth == 0 for end in (row.start, row.width)]
    assert places == pytest.approx([0, 0.6, 0.6, 0.4], abs=1e-4)


def test_spans_nested_deeper_than_the_stack_are_all_listed(stored):
    def make(at):
        run = Run("deep", at)
        for _ in range(1200):
            run.step("dive", "failed")
        for (_, outer), (_, inner) in zip(run.spans, run.spans[1:], strict=False):
            inner.parent_span_id = outer.span_id
        return run.end("failed", stopped_at="dive")

    drawn = waterfall(stored(make))
    assert sum(row.fold.times if row.fold else 1 for row in drawn.rows) == 1201
