import csv
import io
import json
from datetime import timedelta

import pytest

from chainslo._judging.vocabulary import Attribute
from chainslo_analysis import reports
from chainslo_analysis.reports import BadQuestion, Selection
from chainslo_analysis.runs import detail as details
from chainslo_storage.queries import runs as run_queries
from chainslo_storage.queries import spans as span_queries
from tests.analysis.history import NOW, ago, batch, store
from tests.support.spans import Run

ODD = "a'b\"c\\d/ü%s{x:String}?$text 链"


def made():
    refund = Run("refund", ago(days=3), run_id="order/7", conversation_id="thread-1", version="2")
    refund.model(step="ask").step("ask").step("approve", "waiting")
    refund.end("waiting", stopped_at="approve").resume(days=2).heartbeat("approve")
    refund.step("approve").tool("charge", "failed", step="pay", attributes={"note": "x" * 50})
    refund.step("pay", "failed").end("failed", stopped_at="pay", error="APITimeoutError")

    odd = Run(ODD, ago(hours=2), version=ODD, environment=ODD, labels={ODD: ODD}, run_id=ODD)
    odd.model(ODD, step=ODD).tool(ODD, step=ODD).step(ODD, "failed")
    odd.end("failed", stopped_at=ODD, error=ODD)

    live = Run("live", ago(seconds=30)).heartbeat("search")
    for _ in range(5):
        live.model(step="search", fingerprint=1).tool("find", step="search", fingerprint=2)
    live.heartbeat("search")
    looped = Run("live", ago(seconds=10))
    for _ in range(4):
        looped.tool("find", fingerprint=2)
    return {
        "refund": refund,
        "namesake": Run("billing", ago(days=4), run_id="order/7").step("bill").end(),
        "odd": odd,
        "live": live,
        "looped": looped.end(),
        "formula": Run("=1+1", ago(hours=1), run_id="@SUM(A1)", version=" -2").end(),
        "hex": Run("billing", ago(days=5), run_id="ab" * 16).model("unknown-model").end(),
    }


@pytest.fixture(scope="module")
def named():
    return made()


@pytest.fixture(scope="module")
def stored(shared, named):
    # Equal start times, costs and durations are what trip paging up.
    many = [
        run for hours in (5, 5, 6, 30) for run in batch("many", 9, at=ago(hours=hours), model="m")
    ]
    return store(shared, [*named.values(), *many])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"outcomes": ("bad",)}, {"refund", "odd"}),
        ({"outcomes": ("running", "failed")}, {"refund", "odd", "live"}),
        ({"entered": "approve"}, {"refund"}),
        ({"stopped_at": "approve"}, set()),
        ({"stopped_at": "pay"}, {"refund"}),
        ({"error": "timeout"}, {"refund"}),
        ({"error": "APITimeoutError"}, {"refund"}),
        ({"version": "2"}, {"refund"}),
        ({"model": "gpt-4o-mini"}, {"refund", "live"}),
        ({"tool": "find"}, {"live", "looped"}),
        ({"runaway": True}, {"live", "looped"}),
        ({"runaway": False, "chain": "live"}, set()),
        ({"unpriced": True}, {"hex"}),
        ({"paused": True, "resumed": True, "retried": False}, {"refund"}),
        ({"search": "order/7"}, {"refund", "namesake"}),
        ({"search": "thread-1"}, {"refund"}),
        ({"search": "ab" * 16}, {"hex"}),
        ({"since": ago(days=4), "until": ago(days=3)}, {"namesake"}),
        ({"labels": {ODD: ODD}}, {"odd"}),
        *(
            ({name: ODD}, {"odd"})
            for name in ("chain", "version", "environment", "entered", "error", "model", "tool")
        ),
    ],
)
def test_a_filter_picks_just_its_runs(stored, named, filters, expected):
    page = reports.runs(stored, Selection(**filters))
    assert {run.run_id for run in page.runs} == {named[name].id for name in expected}
    assert (page.total, page.next) == (len(expected), None)


def test_search_finds_a_run_by_its_own_id(stored, named):
    (run,) = reports.runs(stored, Selection(search=named["odd"].id)).runs
    assert run.chain == ODD


@pytest.mark.parametrize(
    ("sort", "key"),
    [
        ("newest", lambda run: -run.started_at.timestamp()),
        ("oldest", lambda run: run.started_at),
        ("cost", lambda run: -run.cost_usd),
        ("duration", lambda run: -run.duration_seconds),
    ],
)
def test_pages_hold_every_run_once_and_in_order(stored, sort, key):
    seen, cursor = [], None
    while not seen or cursor:
        page = reports.runs(stored, Selection(), sort, 15, cursor=cursor)
        seen, cursor = seen + page.runs, page.next
        assert page.total == 43
    assert len({run.run_id for run in seen}) == len(seen) == 43
    assert seen == sorted(seen, key=key)
    assert reports.runs(stored, Selection(), sort, 5, offset=20).runs == seen[20:25]


def test_a_cursor_serves_only_its_own_order(stored):
    cursor = reports.runs(stored, Selection(), "cost", 1).next
    with pytest.raises(BadQuestion, match="sort=cost"):
        reports.runs(stored, Selection(), cursor=cursor)


def test_a_run_opens_with_its_attempts_and_a_tree_of_priced_spans(stored, named):
    detail = reports.run_detail(stored, named["refund"].id.upper())
    assert (detail.run.attempts, detail.run.error, detail.run.cap) == (2, "timeout", None)
    assert [(a.number, a.outcome, a.stopped_at, a.gap_seconds) for a in detail.attempts] == [
        (1, "waiting", "approve", timedelta(days=2).total_seconds()),
        (2, "failed", "pay", None),
    ]
    assert [(span.depth, span.kind, span.outcome) for span in detail.spans] == [
        (0, "attempt", "waiting"),
        (1, "model", "completed"),
        (1, "step", "completed"),
        (1, "step", "waiting"),
        (0, "attempt", "failed"),
        (1, "step", "completed"),
        (1, "tool", "failed"),
        (1, "step", "failed"),
    ]
    assert sum(span.cost_usd for span in detail.spans) == detail.run.cost_usd == 0.00014
    assert detail.spans[6].attributes == {"note": "x" * 50}
    assert (detail.spans_expired, detail.spans_truncated, detail.namesakes) == (False, False, [])


def test_a_user_s_id_opens_the_newest_run_that_has_it(stored, named):
    detail = reports.run_detail(stored, "order/7")
    assert [run.chain for run in (detail.run, *detail.namesakes)] == ["refund", "billing"]
    assert reports.run_detail(stored, "order/7", chain="billing").run.chain == "billing"
    assert reports.run_detail(stored, "ab" * 16).run.run_id == named["hex"].id
    assert reports.run_detail(stored, ODD).run.chain == ODD
    assert reports.run_detail(stored, "cd" * 16) is None
    assert reports.run_detail(stored, "") is None


def test_an_open_attempt_shows_as_far_as_its_last_heartbeat(stored, named):
    detail = reports.run_detail(stored, named["live"].id)
    attempt, *calls = detail.spans
    assert (attempt.kind, attempt.outcome, attempt.duration_seconds) == ("attempt", "running", 1)
    assert [span.depth for span in calls] == [1] * 11
    assert (calls[-1].name, calls[-1].outcome) == ("search", "running")
    assert (detail.run.ended_at, detail.run.open_step) == (None, "search")
    assert not detail.spans_expired


def test_a_long_run_keeps_its_failure_and_the_step_around_it(pipeline, monkeypatch):
    monkeypatch.setattr(details, "MAX_SPANS", 8)
    run = Run("long", pipeline.clock())
    for _ in range(10):
        run.step("early")
    since = run.now
    for _ in range(10):
        run.tool("read", step="late")
    run.tool("write", "failed", step="late").step("late", "failed", since=since)
    pipeline.send(run.end("failed", stopped_at="late").spans).roll()

    detail = reports.run_detail(pipeline.database, run.id)
    assert [span.name for span in detail.spans] == ["long", "early", "late", *["read"] * 4, "write"]
    assert detail.spans_truncated


def test_a_run_too_large_for_one_answer_says_what_was_left_out(stored, named, monkeypatch):
    monkeypatch.setattr(details, "MAX_SPANS", 8)
    monkeypatch.setattr(span_queries, "_ATTRIBUTE_BYTES", 100)
    detail = reports.run_detail(stored, named["refund"].id)
    assert (len(detail.spans), detail.spans_truncated, detail.spans_expired) == (7, True, False)
    tool = next(span for span in detail.spans if span.kind == "tool" and span.attributes is None)
    (alone,) = reports.run_detail(stored, named["refund"].id, span_id=tool.span_id).spans
    assert alone.attributes == {"note": "x" * 50}


def test_a_run_whose_spans_have_expired_still_opens(pipeline):
    pipeline.clock.now = NOW
    run = Run("old", ago(days=40)).step("a", "failed")
    store(pipeline, [run.end("failed", stopped_at="a", attributes={Attribute.HTTP_STATUS: 429})])
    pipeline.database.execute("TRUNCATE TABLE spans")
    detail = reports.run_detail(pipeline.database, run.id)
    assert (detail.run.error, detail.spans, detail.spans_expired) == ("rate_limit", [], True)
    assert [(step.name, step.outcome) for step in detail.steps] == [("a", "failed")]


def test_runaways_that_are_still_running_come_first(stored, named):
    found = reports.runaways(stored, Selection(), limit=1)
    (run,) = found.runs
    assert (found.total, found.running, run.run_id) == (2, 1, named["live"].id)
    assert (run.runaway, run.runaway_reason, run.loop_block) == (True, "loop", ["find"])
    assert run.loop_count == 5
    assert found.loop_cost_usd == run.loop_cost_usd == pytest.approx(4 * 0.00014)


def test_the_filters_offer_the_values_that_runs_have(stored):
    offered = reports.choices(stored, Selection(chain="refund"))
    assert (offered.steps, offered.errors) == (["approve", "ask", "pay"], ["timeout"])
    assert (offered.versions, offered.environments) == (["2"], [])
    assert reports.choices(stored, Selection()).labels == [f"{ODD}:{ODD}"]


@pytest.mark.parametrize("per_read", [5000, 7])
def test_an_export_holds_every_run_once_oldest_first(stored, monkeypatch, per_read):
    monkeypatch.setattr(run_queries, "_RUNS_PER_READ", per_read)
    pieces = list(reports.export(stored, Selection(), "jsonl"))
    exported = [json.loads(line) for line in "".join(pieces).splitlines()]
    listed = reports.runs(stored, Selection(), "oldest").runs
    assert [run["run_id"] for run in exported] == [run.run_id for run in listed]
    assert max(piece.count("\n") for piece in pieces) <= per_read


def test_csv_cells_that_start_like_a_formula_stay_text(stored, named):
    text = "".join(reports.export(stored, Selection(), "csv"))
    rows = {row["run_id"]: row for row in csv.DictReader(io.StringIO(text))}
    formula, odd = rows[named["formula"].id], rows[named["odd"].id]
    assert (formula["chain"], formula["user_run_id"]) == ("'=1+1", "'@SUM(A1)")
    assert formula["version"].startswith("'")
    assert (odd["chain"], json.loads(odd["labels"]), odd["runaway"]) == (ODD, {ODD: ODD}, "false")


def test_a_csv_of_no_runs_is_its_header(stored):
    (line,) = "".join(reports.export(stored, Selection(chain="none"), "csv")).splitlines()
    assert line.startswith("run_id,chain,started_at,")
