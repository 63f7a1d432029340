from datetime import UTC

from chainslo_analysis import reports
from chainslo_analysis.chains.notices import notices
from tests.support.spans import Run

DOLLAR = {"input_tokens": 10**6, "output_tokens": 0}


def cost(pipeline, *runs):
    pipeline.send([span for run in runs for span in run.spans]).roll()
    return reports.cost(pipeline.database, reports.Selection())


def test_good_runs_waste_their_loops_repeats_and_their_failed_tries(pipeline):
    looped, retried = Run("a"), Run("a")
    for _ in range(10):
        looped.model("big", step="search", fingerprint=1, **DOLLAR)
    for outcome in ("failed", "failed", "failed", "completed"):
        since = retried.now
        retried.model("small", step="parse", **DOLLAR).step("parse", outcome, since=since)

    found = cost(
        pipeline, looped.end(), retried.end(), Run("a").model("big", **DOLLAR).end("failed")
    )

    assert (found.cost_usd, found.wasted_cost_usd) == (15, 13)
    assert {each.step: each.wasted_cost_usd for each in found.steps} == {
        "search": 9,
        "parse": 3,
        None: 1,
    }
    assert {each.model: each.wasted_cost_usd for each in found.models} == {"big": 10, "small": 3}


def test_cost_per_success_leaves_open_runs_out(pipeline):
    runs = (Run("a").model(**DOLLAR).end("waiting" if n else "completed") for n in range(10))
    assert cost(pipeline, *runs).chains[0].cost_per_completed_run_usd == 1


def test_unpriced_waste_is_said_to_be_and_each_cause_gets_its_advice(pipeline):
    unmetered = {"input_tokens": None, "output_tokens": None}
    found = cost(
        pipeline,
        Run("a").model("unknown", step="ask").end("failed"),
        Run("a").model("gpt-4o", step="stream", **unmetered).end(),
    )

    assert {(s.step, s.unpriced_calls, s.wasted_unpriced_calls) for s in found.steps} == {
        ("ask", 1, 1),
        ("stream", 1, 0),
    }
    assert found.wasted_unpriced_calls == 1
    calendar = reports.Calendar(pipeline.clock(), UTC)
    [notice] = notices(pipeline.database, calendar, reports.Selection())
    assert "No price is known for unknown" in notice.message
    assert "Calls of gpt-4o gave no token counts" in notice.message
