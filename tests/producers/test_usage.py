"""Usage on any span counts, once."""

import pytest

from tests.producers.traces import USAGE, Trace

ON_AGENT = {**USAGE, "gen_ai.request.model": "gpt-4o-mini"}


def only_run(pipeline, trace):
    [run] = pipeline.send(trace.encode()).roll().runs()
    return run


@pytest.mark.parametrize("inside", ["nothing", "a delegate", "a call", "calls with no usage"])
def test_an_agents_usage_counts_where_nothing_inside_it_has_any(pipeline, inside):
    trace = Trace()
    agent = trace.agent("clerk", attributes=ON_AGENT)
    if inside == "a delegate":
        trace.agent("expert", agent, attributes=ON_AGENT)
    elif inside == "a call":
        trace.chat(agent)
    elif inside != "nothing":
        trace.chat(agent, {})
        trace.chat(agent, {})

    run = only_run(pipeline, trace)
    assert (run["input_tokens"], run["unpriced_calls"], run["cost_usd"]) == (100, 0, 0.00014)


@pytest.mark.parametrize(("name", "chain"), [("main", "main"), ("GET /orders/7", "shop")])
def test_model_calls_under_a_plain_root_are_one_run(pipeline, name, chain):
    trace = Trace()
    root = trace.span(name)
    trace.chat(root)
    trace.chat(trace.span("helper", root))

    run = only_run(pipeline, trace)
    assert (run["chain"], run["outcome"], run["model_calls"]) == (chain, "completed", 2)


def test_the_vercel_ai_sdk(pipeline):
    def operation(name, parent=None, **said):
        attributes = {f"ai.{key.replace('_', '.')}": value for key, value in said.items()}
        named = {"ai.operationId": name, "ai.telemetry.functionId": "triage"}
        return trace.span(name, parent, named | attributes)

    trace = Trace("ai")
    used = {"usage_inputTokens": 100, "usage_outputTokens": 20, "model_id": "gpt-4o-mini"}
    root = operation("ai.streamText", **used)
    operation("ai.toolCall", root, toolCall_name="look", toolCall_result='{"error": "down"}')
    operation("ai.streamText.doStream", root, **used, response_finishReason="content-filter")

    run = only_run(pipeline, trace)
    assert (run["chain"], run["input_tokens"], run["tool_errors"]) == ("triage", 100, 1)
    assert run["error_type"] == "CONTENT_FILTER"


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({"input_tokens": "12000.0"}, (12_000, 0, 0)),
        ({}, (0, 0, 1)),
        ({"input_tokens": 100, "input_token_details": "{'cache_read': 90}"}, (100, 90, 0)),
    ],
)
def test_counts_as_producers_write_them(pipeline, said, expected):
    trace = Trace()
    usage = {f"gen_ai.usage.{key}": value for key, value in {"output_tokens": 5, **said}.items()}
    trace.chat(trace.agent("clerk"), usage)

    run = only_run(pipeline, trace)
    assert (run["input_tokens"], run["cached_tokens"], run["unpriced_calls"]) == expected
