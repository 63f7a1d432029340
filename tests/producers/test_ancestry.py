"""Which spans of a trace are runs, steps and calls."""

from contextlib import closing

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from chainslo_storage.queries.user_sql import run_sql
from tests.producers.traces import REMOTE, USAGE, Trace
from tests.support.pipeline import Pipeline
from tests.support.spans import Run

MISSING = 10**9
SHAPES = {}


def shape(*runs):
    """Register a trace's builder, with what each of its runs must say."""

    def register(build):
        SHAPES[build.__name__] = build, runs
        return build

    return register


def completed(chain, **columns):
    return {"chain": chain, "outcome": "completed", "stopped_at": "", **columns}


def failed(stopped_at, error_type, **columns):
    return {"outcome": "failed", "stopped_at": stopped_at, "error_type": error_type, **columns}


@shape(completed("triage", steps=["read", "read/parse"], input_tokens=100, spans=5))
def plumbing_is_no_step_and_parents_usage_is_not_counted(trace):
    read = trace.agent("read", trace.workflow("triage", attributes=USAGE), attributes=USAGE)
    trace.chat(trace.agent("parse", trace.span("retry", read)))


@shape(completed("triage", model_calls=1, input_tokens=100, unpriced_calls=0))
def a_model_span_around_another_is_one_call(trace):
    trace.chat(trace.span("POST", trace.chat(trace.agent("triage"))))


@shape(completed("triage", model_calls=1, input_tokens=100, unpriced_calls=0))
def the_outer_model_span_counts_if_only_it_has_usage(trace):
    trace.chat(trace.chat(trace.agent("triage")), attributes={})


@shape(completed("triage", model_calls=2, tool_calls=1, input_tokens=200))
def a_model_span_around_a_tools_model_call_is_its_own_call(trace):
    trace.chat(trace.tool("ask", trace.chat(trace.agent("triage"))))


@shape(completed("triage", model_calls=1, unpriced_calls=1, cost_usd=0))
def a_call_with_no_usage_is_unpriced(trace):
    trace.chat(trace.agent("triage"), attributes={})


@shape(completed("triage", tool_calls=3))
def a_tool_span_around_the_same_tool_is_one_call(trace):
    search = trace.tool("search", trace.tool("search", trace.agent("triage")))
    trace.tool("fetch", search)
    trace.tool("rank", search)


@shape(completed("triage", tool_calls=1, tool_errors=1))
def and_fails_by_the_result_that_only_the_outer_shows(trace):
    refused = {"gen_ai.tool.call.result": '{"error": "busy"}'}
    trace.tool("search", trace.tool("search", trace.agent("triage"), attributes=refused))


@shape(failed("write/send", "TimeoutError"))
def a_run_stops_at_the_innermost_step_and_not_at_a_cancelled_sibling(trace):
    root = trace.workflow("triage", error="TimeoutError")
    write = trace.agent("write", root, error="TimeoutError")
    trace.agent("send", write, error="TimeoutError")
    trace.agent("audit", root, error="CancelledError")


@shape(failed("write", "KeyError"))
def an_error_that_a_step_handled_is_not_blamed(trace):
    root = trace.workflow("triage", error="KeyError")
    write = trace.agent("write", root, error="KeyError")
    trace.agent("draft", write, error="ValueError")
    trace.tool("search", trace.agent("read", root), error="KeyError")


@shape(failed("write", "TimeoutError"))
def a_root_with_no_error_type_takes_its_steps(trace):
    trace.agent("write", trace.workflow("triage", status={"code": 2}), error="TimeoutError")


@shape(completed("triage", tool_errors=1, error_type=""))
def only_the_roots_status_decides(trace):
    request = trace.span("POST /ask", error="500")
    trace.tool("search", trace.agent("triage", request), error="KeyError")


@shape({"outcome": "cancelled", "stopped_at": "read"})
def a_cancelled_run_stops_at_the_open_step(trace):
    trace.agent("read", trace.workflow("triage", error="CancelledError"), error="CancelledError")


@shape(completed("triage", error_type=""))
def leaving_a_stream_at_a_pause_is_no_cancellation(trace):
    trace.agent("approve", trace.workflow("triage", error="GeneratorExit"), error="GraphInterrupt")


FILTERED = {**USAGE, "gen_ai.response.finish_reasons": '["content_filter"]'}


@shape(failed("write", "CONTENT_FILTER", model_calls=2, input_tokens=200))
def a_blocked_last_answer_fails_the_run(trace):
    write = trace.agent("write", trace.workflow("triage"))
    trace.chat(write)
    trace.chat(write, FILTERED)


@shape(completed("triage", model_calls=2))
def a_blocked_answer_that_was_retried_does_not(trace):
    root = trace.agent("triage")
    trace.chat(root, FILTERED)
    trace.chat(root)


@shape(completed("POST /ask", model_calls=1, tool_calls=1))
def calls_outside_any_agent_make_their_request_a_run(trace):
    request = trace.span("POST /ask")
    trace.chat(request)
    trace.tool("search", request)


@shape()
def plain_spans_that_await_a_parent_make_no_run(trace):
    trace.span("SELECT", MISSING)


@shape()
def a_model_call_with_a_remote_parent_makes_no_run(trace):
    trace.chat(MISSING, flags=REMOTE)


@shape(completed("triage"))
def an_agent_does_not_wait_for_a_remote_parent(trace):
    trace.agent("triage", MISSING, flags=REMOTE)


@shape(completed("triage"))
def nor_for_the_parent_of_a_server_span(trace):
    trace.agent("triage", trace.span("POST /ask", MISSING, kind=Span.SPAN_KIND_SERVER))


@shape(completed("triage", steps=["expert"]))
def a_remote_agent_is_a_step_once_its_caller_has_come(trace):
    trace.agent("expert", trace.tool("ask", trace.agent("triage")), flags=REMOTE)


@shape(completed("triage", model_calls=1))
def a_workflow_does_not_wait_for_its_request_even_beside_a_lone_call(trace):
    trace.chat(MISSING)
    trace.chat(trace.workflow("triage", MISSING))


@shape({"outcome": "running", "chain": "shop", "steps": ["read", "inner"], "model_calls": 1})
def a_workflow_joins_an_open_run_that_began_before_it(trace):
    trace.agent("read", MISSING)
    trace.chat(trace.workflow("inner", MISSING))


@shape({"outcome": "running", "steps": ["inner"], "model_calls": 1, "tool_calls": 1})
def so_does_one_that_a_tool_called(trace):
    trace.chat(MISSING)
    trace.workflow("inner", trace.tool("ask", MISSING))


@shape(completed("first", model_calls=0), {"outcome": "running", "chain": "second"})
def a_finished_run_stays_finished_while_the_next_is_under_way(trace):
    trace.workflow("first", MISSING)
    trace.chat(MISSING + 1, {"gen_ai.workflow.name": "second"})


@shape(completed("triage"))
def a_span_that_is_its_own_parent_has_none(trace):
    trace.agent("triage", 1)


@shape(completed("triage", spans=1))
def spans_in_a_cycle_belong_to_no_run(trace):
    trace.chat(trace.agent("c", trace.agent("b", trace.agent("a", 3))))
    trace.workflow("triage")


@shape(completed("shop", steps=["a/b 'ü\"", "a/b 'ü\"/研究"]))
def ids_go_from_names_and_other_text_stays(trace):
    root = trace.workflow("Crew_cf31531c-25e5-447c-841e-dc7278112ae3")
    trace.agent("研究-3b229102841b3239", trace.agent("a/b 'ü\"", root))


@pytest.fixture(scope="module")
def runs_by_shape(new_database):
    traces = {name: Trace() for name in SHAPES}
    for name, (build, _) in SHAPES.items():
        build(traces[name])
    with closing(new_database()) as database:
        body = b"".join(trace.encode() for trace in traces.values())
        runs = Pipeline(database).send(body).roll().runs()
    return {
        name: [run for run in runs if run["run_id"].startswith(trace.trace_id.hex())]
        for name, trace in traces.items()
    }


def told(run, keys):
    run = {**run, "steps": [step["name"] for step in run["steps"]]}
    return {key: run[key] for key in keys}


@pytest.mark.parametrize("name", SHAPES)
def test_shape(runs_by_shape, name):
    expected, runs = list(SHAPES[name][1]), runs_by_shape[name]
    assert len(runs) == len(expected)
    assert list(map(told, runs, expected)) == expected


def test_a_run_with_no_root_is_abandoned_after_stall_after_and_revised_by_its_root(pipeline):
    trace = Trace()
    root = trace.workflow("triage")
    trace.chat(trace.agent("read", root))
    pipeline.send(trace.encode(without=[root]))

    pipeline.clock.advance(minutes=59)
    (open_run,) = pipeline.roll().runs()
    assert (open_run["outcome"], open_run["chain"], open_run["spans"]) == ("running", "shop", 2)

    pipeline.clock.advance(minutes=2)
    (run,) = pipeline.roll().runs()
    assert (run["outcome"], run["abandoned_by"]) == ("abandoned", "stall_after")

    (run,) = pipeline.send(trace.encode(only=[root])).roll().runs()
    assert (run["outcome"], run["chain"], run["model_calls"]) == ("completed", "triage", 1)
    assert run["run_id"] == open_run["run_id"] == trace.trace_id.hex()


def test_late_parents_remove_the_runs_that_they_prove_wrong(pipeline):
    plain, nested = Trace(), Trace()
    plain.tool("search", plain.span("POST /ask"))
    outer = nested.workflow("outer")
    nested.workflow("first", outer)
    second = nested.workflow("second", outer)
    pipeline.send(plain.encode(without=[1]) + nested.encode(without=[outer])).roll()
    assert {run["chain"]: run["run_id"][32:] for run in pipeline.runs()} == {
        "shop": "",
        "first": "",
        "second": f"-{second:016x}",
    }

    # The SDK's spans go through the same pass.
    pipeline.send(Run("own").step("read").end().spans)
    pipeline.send(plain.encode(only=[1]) + nested.encode(only=[outer])).roll()
    assert [told(run, ["chain", "steps"]) for run in pipeline.runs()] == [
        {"chain": "outer", "steps": ["first", "second"]},
        {"chain": "own", "steps": ["read"]},
    ]


def test_a_trace_of_50000_spans_takes_bounded_memory_though_deep_wide_and_cyclic(pipeline):
    depth, width, ring = 25_000, 20_000, 5_000
    trace = Trace()
    for parent in range(depth):
        trace.agent(f"é{parent % 7}", parent)
    for number in range(1, ring + 1):
        trace.agent("ring", depth + number % ring + 1)
    for _ in range(width):
        trace.chat(depth)
    (run,) = pipeline.send(trace.encode()).roll().runs()

    sql = "SELECT countIf(isValidUTF8(ifNull(step, ''))), max(length(step)) FROM spans"
    [[placed, longest_path]] = run_sql(pipeline.database, sql).rows
    assert (placed, longest_path <= 513) == (depth + width, True)
    assert (run["chain"], run["model_calls"], run["spans"]) == ("é0", width, placed)
