"""Whether another producer's run did its job, as far as its spans show it."""

import json

import pytest

from chainslo_collector.intake import decode
from chainslo_collector.wire import JSON
from chainslo_storage.clock import utc_now
from tests.producers.traces import USAGE, Trace, judged

TOOLS = {"gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "ship"}])}
WRITTEN_CALL = "Action: ship\nAction Input: {}"
LLM = {"openinference.span.kind": "LLM", "llm.token_count.prompt": 9}


def says(*parts, reason="stop", outputs=20, **more):
    parts = [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]
    messages = [{"role": "assistant", "parts": parts, "finish_reason": reason}]
    shown = {"gen_ai.output.messages": json.dumps(messages), "gen_ai.usage.output_tokens": outputs}
    return "chat", {**USAGE, **shown, **more}, None


def ends(reason, **more):
    return "chat", {**USAGE, "gen_ai.response.finish_reasons": reason, **more}, None


def call(arguments):
    return {"type": "tool_call", "name": "ship", "arguments": arguments}


def returns(result, error=None, given="{}"):
    return "tool", {"gen_ai.tool.call.arguments": given, "gen_ai.tool.call.result": result}, error


def completion(**message):
    choice = {"finish_reason": "stop", "message": {"role": "assistant", **message}}
    return "chat", {**LLM, "output.value": json.dumps({"choices": [choice]})}, None


REFUSED = "chat", {}, "BadRequestError"
EMBEDS = "chat", {**USAGE, "gen_ai.operation.name": "embeddings"}, None
LIMIT = "gen_ai.request.max_tokens"


def run_of(*calls, error=None):
    trace = Trace()
    root = trace.agent("shop", error=error)
    trace.spans[0].end_time_unix_nano += 10**9
    for kind, attributes, failure in calls:
        if kind == "chat":
            trace.chat(root, attributes, error=failure)
        else:
            trace.tool("ship", root, attributes=attributes, error=failure)
    (run,) = judged(trace)
    return run


HEALTHY = {
    "it posts, and then says nothing": [says(call({})), returns("sent"), says("")],
    "its last act is a tool": [says(call({})), returns("sent")],
    "extraction by tool call": [says(call('{"a": 1}'))],
    "a free-form tool": [says(call("print(1)"))],
    "a call that the framework mended": [says(call('{"a": 1')), returns("sent")],
    "a call in text that the framework ran": [says(WRITTEN_CALL, **TOOLS), returns("sent")],
    "prose about a tool": [says("I used ship to send it.", **TOOLS)],
    "a call in text, of no tool that it has": [says(WRITTEN_CALL)],
    "a fallback model": [REFUSED, says("Sent.")],
    "a failed title": [says("Sent."), REFUSED],
    "a title that was cut off": [says("Sent.", outputs=200), says("On", reason="length")],
    "an empty reply that it made up for": [says(""), says("Sent.")],
    "a classifier": [says("y", reason="length", **{LIMIT: 1})],
    "a classifier that does not state its limit": [says("y", reason="length", outputs=1)],
    "whole JSON at the limit": [says('{"a": 1}', reason="length")],
    "an image": [says({"type": "blob", "modality": "image"})],
    "an outline with no content": [says({"type": "text"})],
    "redacted content": [says("[REDACTED]")],
    "a long reply that was not recorded": [says(outputs=400)],
    "calls that were not recorded": [says(reason="tool_calls")],
    "a role with no content": [("chat", {**LLM, "llm.output_messages.0.message.role": "a"}, None)],
    "speech": [completion(content=None, audio={"id": "a"})],
    "a failed embedding alone": [("chat", EMBEDS[1] | dict.fromkeys(USAGE), "RateLimitError")],
    "a stream that its reader left": [("chat", USAGE, "GeneratorExit")],
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_run_is_completed(name):
    run = run_of(*HEALTHY[name])
    assert (run["outcome"], run["error_type"]) == ("completed", "")


@pytest.mark.parametrize(
    ("calls", "outcome", "error"),
    [
        ([says("")], "failed", "empty_answer"),
        ([says(" "), EMBEDS], "failed", "empty_answer"),
        ([says({"type": "reasoning", "content": "Hm"}, outputs=400)], "failed", "empty_answer"),
        ([completion(content="", refusal=None, annotations=[])], "failed", "empty_answer"),
        ([says(call({})), returns('{"status": "error"}'), says("")], "failed", "empty_answer"),
        ([says(call('{"a": '))], "failed", "broken_tool_call"),
        ([says(WRITTEN_CALL, **TOOLS)], "failed", "broken_tool_call"),
        ([says("It is", reason="error")], "failed", "broken_answer"),
        ([ends('["error"]')], "failed", "broken_answer"),
        ([REFUSED], "failed", "no_model_answer"),
        ([EMBEDS, REFUSED], "failed", "no_model_answer"),
        ([says("It is", reason="length")], "limited", "answer_cut_off"),
        ([ends("FinishReason.MAX_TOKENS", **{LIMIT: 17})], "limited", "answer_cut_off"),
        ([says("", reason="length")], "failed", "LENGTH"),
        ([ends("guardrail_intervened"), EMBEDS], "failed", "GUARDRAIL_INTERVENED"),
        ([says("Sorry", reason="guardrail_intervened")], "failed", "GUARDRAIL_INTERVENED"),
        ([ends("content-filter")], "failed", "CONTENT_FILTER"),
    ],
)
def test_a_run_that_returned_without_doing_its_job(calls, outcome, error):
    run = run_of(*calls)
    assert (run["outcome"], run["error_type"]) == (outcome, error)


@pytest.mark.parametrize(
    ("result", "errors", "succeeded"),
    [
        ('{"error": null}', 0, True),
        ('[{"error": "x"}, {"error": "y"}]', 0, True),
        ("Error: disk full", 1, True),
        ('{"success": false}', 1, True),
        ('{"status": "ERROR"}', 1, False),
        ('{"error": "no such order"}', 1, False),
        ('{"content": [], "isError": true}', 1, False),
    ],
)
def test_a_tools_result(result, errors, succeeded):
    run = run_of(returns(result), says("Done."))
    assert (run["outcome"], run["tool_errors"]) == ("completed", errors)
    assert run["succeeded_tools"] == ["ship"] * succeeded


def test_a_run_names_the_tool_whose_error_ended_it_and_none_that_it_outlived():
    broke = returns(None, "KeyError")
    assert run_of(says(call({})), broke, error="KeyError")["stopped_tool"] == "ship"
    assert run_of(broke, says("Sorry."), error="KeyError")["stopped_tool"] == ""
    assert run_of(returns('{"error": "x"}'), error="KeyError")["stopped_tool"] == ""


def test_one_call_that_is_refused_in_ever_new_words_is_a_runaway_and_polling_is_not():
    refusals = run_of(*(returns(f"Error: busy, request {n}") for n in range(30)))
    assert (refusals["runaway"].runaway, refusals["runaway"].runaway_severity) == (
        "repeats",
        "ticket",
    )
    assert not run_of(*[returns("pending")] * 6, returns("done"))["runaway"].runaway_severity
    pages = (returns("Error: none", given=f'{{"page": {n}}}') for n in range(30))
    assert not run_of(*pages)["runaway"].runaway


def test_a_hand_off_repeats_whatever_history_it_carries():
    def hand_off(n, **more):
        given = {"tool_call_id": f"c{n}", "state": {"messages": ["hi"] * (n + 1)}, **more}
        return returns("Transferred", given=json.dumps(given))

    assert run_of(*map(hand_off, range(4)))["runaway"].runaway == "loop"
    assert not run_of(*(hand_off(n, task=n) for n in range(4)))["runaway"].runaway


@pytest.mark.parametrize(("code", "outcome"), [(0, "failed"), (1, "completed")])
def test_an_error_type_is_a_failure_unless_the_status_is_ok(code, outcome):
    trace = Trace()
    trace.agent("shop", attributes={"error.type": "KeyError"}, status={"code": code})
    assert [run["outcome"] for run in judged(trace)] == [outcome]


@pytest.mark.parametrize("code", [2, "2", "ERROR", "Error", "STATUS_CODE_ERROR", "OK"])
def test_a_status_in_json_however_it_is_spelt(code):
    now = int(utc_now().timestamp() * 1e9)
    span = {"traceId": "1" * 32, "spanId": "1" * 16, "startTimeUnixNano": now}
    request = {"resourceSpans": [{"scopeSpans": [{"spans": [{**span, "status": {"code": code}}]}]}]}
    (row,) = decode(json.dumps(request).encode(), JSON, utc_now, store_content=False).rows
    assert ("completed" if code == "OK" else "failed") in row


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (
            "Error code: 429 - {'error': {'type': 'requests', 'code': 'insufficient_quota'}}",
            "insufficient_quota",
        ),
        (
            "Error code: 529 - {'type': 'error', 'error': {'type': 'overloaded_error'}}",
            "overloaded_error",
        ),
        (
            "Error code: 400 - {'error': {'type': 'invalid', 'message': 'prompt is too long'}}",
            "context_length_exceeded",
        ),
        (
            "ClientError: 429 RESOURCE_EXHAUSTED. {'code': 429, 'status': 'RESOURCE_EXHAUSTED'}",
            "RESOURCE_EXHAUSTED",
        ),
        ("status_code: 404, model_name: x, body: {'code': 'model_not_found'}", "model_not_found"),
        ("An error occurred (ThrottlingException) when calling Converse", "ThrottlingException"),
        ("No such voucher: {'code': 'SUMMER'}", ""),
    ],
)
def test_a_run_carries_the_providers_code(message, code):
    trace = Trace()
    trace.chat(trace.agent("shop", error="APIError"), {}, status={"code": 2, "message": message})
    assert [run["error_code"] for run in judged(trace)] == [code]
