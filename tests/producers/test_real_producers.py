"""The real producers, with scripted models. Each runs all its cases in one process."""

import random
from contextlib import closing
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from chainslo_collector.intake import decode
from chainslo_collector.wire import PROTOBUF
from chainslo_storage.clock import utc_now
from tests.producers.recordings import PRODUCERS, Replay, record, spans_of
from tests.producers.script import SECRET
from tests.support.pipeline import Pipeline
from tests.support.waiting import wait_for

# The steps of an agent that calls a tool, and of one whose tool is another such agent.
STEPS = {
    "langgraph": (["model", "tools"], ["model", "tools", "tools/model", "tools/tools"]),
    "crewai": (["research"], ["research", "research/expert", "research/expert/consult"]),
}
AGENT_STEPS = ([], ["expert"])

BROKEN = {"outcome": "failed", "error_type": "ConnectionError"}
FINE = {"outcome": "completed", "error_type": "", "stopped_at": ""}
HANDLED = {**FINE, "tool_calls": 1, "tool_errors": 1}
NO_LOOP = {**FINE, "tool_calls": 5, "runaway": ""}
ENDINGS = {
    "acted_and_said_nothing": FINE,
    "null_error": {**FINE, "tool_errors": 0},
    "error_result": HANDLED,
    "cut_off": {"outcome": "limited", "ending": "answer_cut_off"},
    "empty_answer": {"outcome": "failed", "ending": "empty_answer"},
}
# What only some frameworks can do. A chain of None is the service's name.
PARTICULARS = {
    "pydantic-ai": {
        **ENDINGS,
        "empty_answer": {**FINE, "model_calls": 2},  # It asks again.
        "unnamed": {"chain": None},
        "fallback": {**FINE, "model_calls": 1, "model_errors": 1, "input_tokens": 100},
        "pages_without_content": NO_LOOP,
    },
    "agent-framework": {
        **ENDINGS,
        "unnamed": {"chain": None},
        "unnamed_workflow": {"chain": None, "steps": ["research", "write"], "model_calls": 3},
        "handled_failure": HANDLED,
    },
    "adk": {
        **ENDINGS,
        "success": {"conversation_id": "chat-1"},
        "parallel_tools": {"tool_calls": 2},
        "left_at_the_answer": {**FINE, "model_calls": 2},
        # Later cases go on in its session.
        "confirmation": {"replaced": True, "verdict": "ignored", "tool_errors": 0},
        "blocked": {"outcome": "failed", "error_type": "SAFETY", "input_tokens": 100},
        "model_failure": {"stopped_at": "research", "model_calls": 0, "model_errors": 1},
        "workflow": {**BROKEN, "chain": "support", "stopped_at": "publish"},
        "pages_without_content": NO_LOOP,
    },
    "crewai": {
        "unnamed": {"chain": None},
        "unnamed_task": {"steps": ["clerk"]},
        "handled_failure": HANDLED,
        "model_failure": {"stopped_at": "research", "http_status": 403, "model_errors": 1},
    },
    "langgraph": {
        **ENDINGS,
        "unnamed": {"chain": None, "steps": ["research"]},
        "plain_chain": {**FINE, "chain": None, "framework": "langchain", "model_calls": 1},
        "labelled": {"chain": "refunds", "labels": {"tenant": "acme"}},
        "subgraph_failure": {
            **BROKEN,
            "stopped_at": "publish/send",
            "steps": ["research", "publish", "publish/draft", "publish/send"],
        },
        "retried": {**FINE, "steps": ["research"], "step_failures": 1},
        "pause": {"outcome": "waiting", "stopped_at": "approve", "step_failures": 0},
        "left_at_the_answer": {"outcome": "cancelled", "error_type": "GeneratorExit"},
        "handled_tool_error": HANDLED,
        "direct_result": {**FINE, "tool_calls": 1},
        "direct_error": {"ending": "tool_error_as_answer", "stopped_tool": "lookup"},
        "tool_failure": {**BROKEN, "stopped_at": "tools", "stopped_tool": "lookup"},
        "malformed_call": {"outcome": "failed"},
        "endless_hand_offs": {"runaway": "loop", "loop_block": ["transfer"]},
        "handoff": {**FINE, "steps": ["triage", "triage/route", "publish"], "step_failures": 0},
    },
}


def before_the_last_model_call(spans):
    """What a process had sent if it was killed during its last model call."""
    calls = [span for span in spans if any("token" in item.key for item in span.attributes)]
    last = max(span.start_time_unix_nano for span in calls)
    return [span for span in spans if span.end_time_unix_nano < last]


@pytest.fixture(scope="module", params=PRODUCERS)
def sent(request, server, new_database, tmp_path_factory):
    name = request.param
    cases = record(name, tmp_path_factory.mktemp(name), f"{server.url}/v1/traces")
    with closing(new_database()) as database:
        replay = Replay(Pipeline(database))
        whole = [piece for case, body in cases.items() for piece in replay.rename(case, body)]
        whole += replay.rename("killed", cases["nested"], before_the_last_model_call)
        whole += replay.rename("no request", cases["two_runs"], lambda spans: spans[:-1])
        mixed = [p for case, body in cases.items() for p in replay.rename(f"mixed {case}", body)]
        random.Random(2).shuffle(mixed)
        third = len(mixed) // 3
        replay.pipeline.send(b"".join(mixed[: 2 * third])).roll()
        replay.pipeline.send(b"".join(mixed[third:] + whole)).roll()
        runs = replay.runs()
    return SimpleNamespace(name=name, producer=PRODUCERS[name], cases=cases, runs=runs)


def check(runs, **expected):
    (run,) = runs
    run = {
        **run,
        "steps": [step["name"] for step in run["steps"]],
        "step_failures": sum(step["failures"] for step in run["steps"]),
    }
    assert {key: run[key] for key in expected} == expected


def test_a_success_counts_each_call_once(sent):
    check(
        sent.runs["success"],
        **FINE,
        chain="support",
        source=sent.producer.source,
        framework=sent.producer.framework,
        steps=STEPS.get(sent.producer.framework, AGENT_STEPS)[0],
        model_calls=2,
        tool_calls=1,
        input_tokens=200,
        output_tokens=40,
        cost_usd=pytest.approx(280e-6),
        unpriced_calls=0,
    )


def test_a_failure_names_its_step_and_its_error(sent):
    # Pydantic AI has no steps but nested agents.
    steps = [] if sent.name == "pydantic-ai" else ["research", "publish"]
    check(
        sent.runs["failure"], **BROKEN, chain="support", steps=steps, stopped_at="".join(steps[1:])
    )


def test_a_nested_agent_is_part_of_its_callers_run(sent):
    steps = STEPS.get(sent.producer.framework, AGENT_STEPS)[1]
    check(sent.runs["nested"], **FINE, chain="support", steps=steps, input_tokens=400, tool_calls=2)


@pytest.mark.parametrize("case", ["two_runs", "no request"])
def test_a_request_holds_two_runs_whether_or_not_its_own_span_comes(sent, case):
    first, second = sent.runs[case]
    check([first], **FINE, chain="support", model_calls=2)
    check([second], **FINE, chain="review", model_calls=1, trace_id=first["trace_id"])


def test_a_process_that_was_killed_leaves_one_open_run(sent):
    check(sent.runs["killed"], outcome="running", model_calls=3, input_tokens=300)


def test_a_loop_is_a_runaway_and_pagination_is_not(sent):
    check(sent.runs["loop"], runaway="loop", loop_block=["lookup"], loop_count=4)
    check(sent.runs["pages"], **NO_LOOP)


def test_cached_and_reasoning_tokens_are_parts_of_the_totals(sent):
    # OpenLLMetry's LangChain instrumentor does not send the reasoning count.
    reasoning = 0 if sent.producer.source == "openllmetry" else 150
    check(
        sent.runs["thinking"],
        input_tokens=1000,
        output_tokens=200,
        cached_tokens=800,
        reasoning_tokens=reasoning,
    )


def test_what_is_particular_to_the_framework(sent, subtests):
    for case, expected in PARTICULARS[sent.producer.framework].items():
        with subtests.test(case):
            named = {"chain": expected["chain"] or sent.name} if "chain" in expected else {}
            check(sent.runs[case], **{**expected, **named})
    if sent.producer.framework == "langgraph":
        assert [run["model_calls"] for run in sent.runs["lone_model_call"]] == [1]


def test_spans_shuffled_sliced_and_repeated_give_the_same_runs(sent):
    def without_trace(runs):
        return [{**run, "run_id": run["run_id"][32:], "trace_id": None} for run in runs]

    for case in sent.cases:
        assert without_trace(sent.runs[f"mixed {case}"]) == without_trace(sent.runs[case]), case


def test_content_is_stored_only_on_request(sent):
    def stored(store_content):
        body = b"".join(sent.cases.values())
        return repr(decode(body, PROTOBUF, utc_now, store_content=store_content).rows)

    assert SECRET in stored(True)
    assert SECRET not in stored(False)


def test_the_stock_exporter_reaches_the_api_with_list_prices(sent, server):
    last = spans_of(ExportTraceServiceRequest.FromString(sent.cases["thinking"]))[-1]

    def finished():
        found = server.http.get(f"{server.url}/api/v1/runs/{last.trace_id.hex()}")
        run = found.json().get("run", found.json()) if found.is_success else {}
        return run if run.get("outcome") == "completed" else None

    run = wait_for(finished, "the run to complete")
    # Dollars per million tokens: fresh input, cached input and output.
    rates = {"gpt-4o-mini": (0.15, 0.075, 0.6), "gemini-2.5-flash": (0.3, 0.03, 2.5)}
    fresh, cached, output = rates[sent.producer.model]
    assert (run["chain"], run["source"]) == ("support", sent.producer.source)
    assert run["cost_usd"] == pytest.approx((200 * fresh + 800 * cached + 200 * output) / 1e6)
