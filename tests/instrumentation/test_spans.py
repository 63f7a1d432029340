"""What leaves the process, and what must not."""

import contextlib
import hashlib
import json

import pytest
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.graph import START
from langgraph.types import Send
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

import chainslo
from tests.instrumentation.langgraph.graphs import (
    RETRY,
    asks,
    builder,
    calls,
    flaky,
    line,
    model,
    says,
)

PLACES = ("system", "prompt", "argument", "result", "answer", "plain", "error")


def run_with_secrets():
    @tool
    def lookup(key: str) -> str:
        """Look up."""
        return "SECRET-result"

    llm = model(calls("lookup", key="SECRET-argument"), says("SECRET-answer"))
    agent = create_agent(llm, [lookup], system_prompt="SECRET-system")
    with pytest.raises(ValueError, match="SECRET"), chainslo.chain("private"):  # noqa: PT012
        agent.invoke({"messages": [("user", "SECRET-prompt")]})
        chainslo.record_model_call("m", input="SECRET-plain", output="SECRET-plain")
        with chainslo.tool("t", arguments="SECRET-plain", idempotency_key="SECRET-key"):
            raise ValueError("SECRET-error")


@pytest.mark.parametrize(
    ("options", "sent"),
    [
        ({}, ()),
        ({"capture_errors": True}, ("error",)),
        ({"capture_content": True}, PLACES),
        ({"capture_content": True, "redact": lambda text: text.replace("SECRET", "*")}, ()),
        ({"capture_content": True, "redact": lambda text: None}, ()),
        ({"capture_content": True, "redact": lambda text: {}[text]}, ()),
    ],
    ids=["default", "errors", "content", "redacted", "withheld", "broken hook"],
)
def test_only_what_the_user_opted_into_leaves(wire, caplog, options, sent):
    chainslo.instrument(**options)
    run_with_secrets()
    (attempt,) = wire.spans("attempt")
    exported = b"".join(wire.bodies).decode(errors="ignore")
    assert {place for place in (*PLACES, "key") if f"SECRET-{place}" in exported} == set(sent)
    assert ("SECRET" in exported) == bool(sent)
    assert "SECRET" not in caplog.text
    assert attempt["error.type"] == "ValueError"
    assert attempt["chainslo.error.location"].rpartition(":")[0] == __file__


def test_captured_messages_follow_the_conventions_and_fit_the_servers_limit(wire):
    chainslo.instrument(capture_content=True)
    with chainslo.chain("c"):
        model(says("hi")).invoke("hello")
        with chainslo.tool("read", arguments="é" * 100_000):
            pass
    (call,), (read,) = wire.spans("model"), wire.spans("tool")
    assert json.loads(call["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "hello"}]}
    ]
    assert 59_990 < len(read["gen_ai.tool.call.arguments"].encode()) <= 60_000


def test_a_model_span(wire):
    usage = {
        "input_tokens": 100,
        "output_tokens": 50,
        "total_tokens": 150,
        "input_token_details": {"cache_read": 60, "cache_creation": 10},
        "output_token_details": {"reasoning": 30},
    }
    details = {"finish_reason": "stop", "model_name": "gpt-4o-mini-2024-07-18"}
    line("c", a=asks(model(says(usage_metadata=usage, response_metadata=details)))).invoke({})
    (call,), (step,), (attempt,) = map(wire.spans, ("model", "step", "attempt"))
    assert {key: value for key, value in call.items() if key.startswith("gen_ai")} == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o-mini",
        "gen_ai.response.model": "gpt-4o-mini-2024-07-18",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 50,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.cache_write.input_tokens": 10,
        "gen_ai.usage.reasoning.output_tokens": 30,
    }
    assert (call["name"], attempt["name"]) == ("chat gpt-4o-mini", "invoke_workflow c")
    assert [span["parent_id"] for span in (call, step, attempt)] == [
        step["span_id"],
        attempt["span_id"],
        "",
    ]
    assert (call["scope"], call["trace_id"]) == ("chainslo", attempt["trace_id"])


@pytest.mark.parametrize("output_tokens", [20, 50])
def test_output_includes_reasoning_however_the_provider_counts(wire, output_tokens):
    usage = {"input_tokens": 10, "output_tokens": output_tokens, "total_tokens": 60}
    with chainslo.chain("c"):
        model(says(usage_metadata={**usage, "output_token_details": {"reasoning": 30}})).invoke("")
    assert wire.spans("model")[0]["gen_ai.usage.output_tokens"] == 50


def test_only_a_true_retry_is_marked(wire):
    line(a=(flaky(1), {"retry_policy": RETRY})).invoke({})
    branches = builder(b=(flaky(1), {"error_handler": lambda state: {}}))
    branches.add_conditional_edges(START, lambda state: [Send("b", {})] * 2)
    with contextlib.suppress(ValueError):
        branches.compile().invoke({}, {"max_concurrency": 1})
    retries = [span.get("chainslo.retry", False) for span in wire.spans("step")]
    assert retries == [False, True, False, False]


def test_fingerprints_match_within_a_run_and_differ_between_runs(wire):
    for run_id, arguments in [
        ("a", {"x": 1, "y": {2}}),
        ("a", {"y": {2}, "x": 1}),
        ("b", {"x": 1, "y": {2}}),
    ]:
        with chainslo.chain("c", run_id=run_id), chainslo.tool("t", arguments=arguments):
            pass
    first, again, other = (span["chainslo.fingerprint"] for span in wire.spans("tool"))
    assert first == again != other
    assert len(first) == 16


def test_a_run_id_always_gives_the_same_trace_id(wire):
    chainslo.instrument(environment="production")
    with chainslo.chain("refund", run_id=42) as run:
        pass
    expected = hashlib.sha256(b'["refund", "production", "42"]').hexdigest()[:32]
    assert run.id == wire.spans("attempt")[0]["trace_id"] == expected


def test_a_plain_tool_inside_the_frameworks_call_of_it_is_one_call(wire):
    @tool
    def charge(order: str) -> str:
        """Charge."""
        with chainslo.tool("charge", idempotency_key=order):
            return "paid"

    with chainslo.chain("c"):
        charge.invoke({"order": "1"})
    (call,) = wire.spans("tool")
    assert len(call["chainslo.effect_key"]) == 16


def test_an_open_attempt_is_announced_before_its_steps_and_names_the_open_one(wire):
    with chainslo.chain("slow", labels={"tenant": "acme"}):
        with chainslo.step("quick"):
            pass
        for name in ("first", "second"):
            with chainslo.step(name), chainslo.step("inner"):
                wire.wait_for("heartbeat", step=f"{name}/inner")
        wire.wait_for("step", step="quick")
    first, *_ = wire.spans()
    (attempt,) = wire.received("attempt")
    assert first["chainslo.kind"] == "heartbeat"
    assert (first["parent_id"], first["start"]) == (attempt["span_id"], attempt["start"])
    assert (first["chainslo.chain"], first["chainslo.label.tenant"]) == ("slow", "acme")


def test_heartbeats_repeat_until_the_attempt_ends(wire):
    chainslo.instrument(heartbeat="50ms")
    with chainslo.chain("slow"):
        wire.wait_for("heartbeat", count=3)
    assert wire.spans()[-1]["chainslo.kind"] == "attempt"


def test_the_apps_own_tracing_is_untouched_and_its_sampler_changes_no_count(wire):
    theirs = InMemorySpanExporter()
    provider = TracerProvider(sampler=TraceIdRatioBased(0.1))
    provider.add_span_processor(SimpleSpanProcessor(theirs))
    tracer, requests = provider.get_tracer("app"), []

    def node(state):
        assert trace.get_current_span() is requests[-1]

    graph = line(a=node)
    for _ in range(50):
        with tracer.start_as_current_span("request") as request:
            requests.append(request)
            graph.invoke({})
    contexts = [request.get_span_context() for request in requests]
    assert [span["links"] for span in wire.spans("attempt")] == [
        [(f"{context.trace_id:032x}", f"{context.span_id:016x}")] for context in contexts
    ]
    sampled = sum(context.trace_flags.sampled for context in contexts)
    assert len(theirs.get_finished_spans()) == sampled < 50
