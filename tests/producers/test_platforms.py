"""n8n 2.41.1 and strands-agents 1.70.0 from recordings, and managed agents from their docs."""

import random
import time
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from chainslo._judging.rules import ChainRules, Rules
from chainslo._prices import PriceList
from chainslo_collector.dialects import managed_agents, strands
from tests.producers.recordings import Replay, spans_of
from tests.producers.traces import USAGE, Trace, judged, runs_in
from tests.support.spans import key_values

OK = Status(code=Status.STATUS_CODE_OK)


def recorded(name, **changes):
    """`changes` are to attributes of the last span, with `__` for a dot."""
    request = ExportTraceServiceRequest.FromString(
        (Path(__file__).with_name("captures") / f"{name}.pb").read_bytes()
    )
    spans = spans_of(request)
    shift = time.time_ns() - 60 * 10**9 - spans[-1].end_time_unix_nano
    for span in spans:
        span.start_time_unix_nano += shift
        span.end_time_unix_nano += shift
    spans[-1].attributes.extend(key_values({k.replace("__", "."): v for k, v in changes.items()}))
    return request.SerializeToString()


def steps(run):
    return [step.name for step in run["steps"]]


@pytest.mark.parametrize(
    ("name", "chain", "outcome", "tokens", "named"),
    [
        ("n8n_ok", "ok", "completed", 0, 3),
        ("n8n_wait_resumed", "wait_resumed", "completed", 0, 4),
        ("n8n_zero_items", "zero_items", "completed", 0, 3),
        ("n8n_sub_workflow", "sub_workflow", "completed", 0, 6),
        ("strands_ok_tool", "ok_tool", "completed", 200, 0),
        ("strands_interrupt", "interrupt", "waiting", 100, 0),
        ("strands_graph_ok", "support", "completed", 300, 2),
    ],
)
def test_a_recording_is_one_run_in_any_order(pipeline, name, chain, outcome, tokens, named):
    pieces = Replay(pipeline).rename(name, recorded(name))
    random.Random(1).shuffle(pieces)
    for half in (pieces[::2], pieces[1::2]):
        pipeline.send(b"".join(half)).roll()

    [run] = pipeline.runs()
    assert (run["chain"], run["outcome"], run["input_tokens"]) == (chain, outcome, tokens)
    assert len(steps(*runs_in(recorded(name)))) == named


def test_an_n8n_wait_is_a_pause_and_its_resume_the_next_attempt():
    [run] = runs_in(recorded("n8n_wait_resumed"))
    ends = [(each.outcome, each.stopped_at) for each in run["attempts"]]
    assert ends == [("waiting", "Approval"), ("completed", "")]

    first = Replay(None).rename("", recorded("n8n_wait_resumed"), lambda spans: spans[:4])
    assert [run["outcome"] for run in runs_in(b"".join(first))] == ["waiting"]


def test_an_n8n_workflow_that_ran_out_of_items_lacks_its_required_step():
    rules = Rules(ChainRules(required_steps=("Notify",)))
    [run] = runs_in(recorded("n8n_zero_items"), rules)
    assert (run["outcome"], run["stopped_at"]) == ("incomplete", "Notify")


@pytest.mark.parametrize(
    ("state", "outcome"), [("canceled", "cancelled"), ("error", "failed"), ("crashed", "failed")]
)
def test_an_n8n_execution_ends_as_it_says(state, outcome):
    assert runs_in(recorded("n8n_ok", n8n__execution__status=state))[0]["outcome"] == outcome


def test_a_strands_call_is_priced_as_bedrocks():
    [run] = runs_in(recorded("strands_ok_tool"), rates=PriceList().rates)
    assert (run["unpriced_calls"], run["tool_calls"], run["tool_errors"]) == (0, 1, 0)
    assert run["cost_usd"] == pytest.approx(200 * 3.3e-6 + 40 * 16.5e-6)


def choice(**said):
    return [Span.Event(name="gen_ai.choice", attributes=key_values(said))]


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [("end_turn", "completed"), ("limit_turns", "limited"), ("cancelled", "cancelled")],
)
def test_a_strands_agent_ends_as_its_event_says(reason, outcome):
    trace = Trace(strands.SCOPE)
    trace.agent("clerk", attributes=USAGE, events=choice(finish_reason=reason))
    [run] = judged(trace)
    assert (run["outcome"], run["input_tokens"]) == (outcome, 0)


@pytest.mark.parametrize(("in_tool", "outcome"), [(False, "limited"), (True, "completed")])
def test_a_strands_cap_counts_for_its_graph_but_not_through_a_tool(in_tool, outcome):
    trace = Trace(strands.SCOPE)
    outer = trace.span("invoke_graph", attributes={"gen_ai.operation.name": "invoke_graph"})
    if in_tool:
        outer = trace.tool("ask", outer, attributes={"gen_ai.tool.status": "success"})
    trace.agent("clerk", outer, events=choice(finish_reason="limit_turns"))
    assert judged(trace)[0]["outcome"] == outcome


def turn(reason="end_turn", status=OK, grades=(), trace=None):
    trace = trace or Trace(managed_agents.SCOPE)
    ids = {"anthropic.session.id": "sesn_1", "gen_ai.conversation.id": "sthr_1"}
    said = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "researcher", **ids}
    said["anthropic.session.turn.stop_reason"] = reason
    request = trace.span(
        "anthropic.sessions.events.send", attributes=ids, kind=Span.SPAN_KIND_SERVER
    )
    root = trace.span("anthropic.session.turn", request, said, status=status)
    asked = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "claude-sonnet-4-5", **USAGE}
    trace.span("anthropic.model_request", root, asked | ids, status=OK)
    for grade in grades:
        result = {"anthropic.session.outcome_evaluation.result": grade, **USAGE}
        trace.span("anthropic.session.outcome_evaluation", root, result | ids, status=OK)
    return trace


@pytest.mark.parametrize(
    ("options", "outcome", "tokens"),
    [
        ({}, "completed", 100),
        ({"status": Status()}, "cancelled", 100),
        ({"reason": "requires_action"}, "waiting", 100),
        ({"reason": "budget_reached"}, "limited", 100),
        ({"reason": "retries_exhausted"}, "failed", 100),
        ({"reason": "refusal"}, "failed", 100),
        ({"grades": ["needs_revision", "satisfied"]}, "completed", 300),
        ({"grades": ["needs_revision", "max_iterations_reached"]}, "limited", 300),
        ({"grades": ["failed"]}, "failed", 200),
    ],
)
def test_a_managed_agents_turn(options, outcome, tokens):
    [run] = judged(turn(**options))
    assert (run["chain"], run["conversation_id"]) == ("researcher", "sesn_1")
    assert (run["outcome"], run["input_tokens"]) == (outcome, tokens)


def test_a_managed_agents_work_counts_once_across_a_custom_tool_and_duplicates(pipeline):
    asked, answered = turn("requires_action").encode(), turn().encode()
    runs = pipeline.send(asked + answered).send(asked).roll().runs()
    assert [(run["verdict"], run["input_tokens"]) for run in runs] == [
        ("ignored", 100),
        ("good", 100),
    ]
