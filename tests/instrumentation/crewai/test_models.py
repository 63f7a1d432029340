"""Tokens per call, from CrewAI's real clients and from the models that users write."""

import asyncio
import json

import pytest
from crewai import LLM, BaseLLM
from crewai.llms.base_llm import llm_call_context
from crewai.utilities.converter import Converter
from langchain_openai import ChatOpenAI
from pydantic import BaseModel

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.clients import openai
from tests.instrumentation.crewai.scripts import (
    Scripted,
    agent,
    crew,
    model,
    search,
    solo,
    task,
    use,
)
from tests.instrumentation.provider import USAGE, chunks, completion, provider

cases = Cases()

# gpt-4o-mini: $0.15 per million in, $0.075 cached and $0.60 out.
COST = (600 * 0.15 + 400 * 0.075 + 200 * 0.60) / 1e6


def priced(calls, **fields):
    return {
        "model_calls": calls,
        "input_tokens": 1000 * calls,
        "output_tokens": 200 * calls,
        "cost_usd": pytest.approx(COST * calls),
        "unpriced_calls": 0,
        **fields,
    }


class Verdict(BaseModel):
    valid: bool


@cases.add(**priced(2, outcome="completed", tool_calls=1))
def openai_with_a_tool(chain):
    with provider(completion(use("search", query="x")), completion()) as api:
        assert solo(chain, openai(api.url), tools=[search]).kickoff().raw == "done"


@cases.add(**priced(1, outcome="completed"))
def leaving_a_sync_stream_stops_nothing(chain):
    with provider(chunks("do", "ne")) as api:
        stream = crew(chain, task("write", agent(openai(api.url))), stream=True).kickoff()
        assert next(iter(stream)).content == "do"
        stream.close()


@cases.add(outcome="failed", error_type="BadRequestError", model_calls=0, model_errors=1)
def a_failed_call_counts_once_though_crewai_reports_it_twice(chain):
    with provider(400) as api, pytest.raises(Exception, match="400"):
        solo(chain, openai(api.url), max_retry_limit=0).kickoff()


@cases.add(**priced(1, outcome="failed", error_type="content_filter", stopped_at="write"))
def a_blocked_answer_that_crewai_returns(chain):
    with provider(completion("As I was say", "content_filter")) as api:
        assert solo(chain, openai(api.url)).kickoff().raw == "As I was say"


@cases.add(**priced(2, outcome="completed"))
def a_blocked_answer_and_then_a_good_one(chain):
    with provider(completion("", "content_filter"), completion()) as api:
        solo(chain, openai(api.url)).kickoff()


@cases.add(**priced(1, outcome="limited", ending="answer_cut_off"))
def a_truncated_answer(chain):
    with provider(completion("As I was say", "length")) as api:
        solo(chain, openai(api.url)).kickoff()


@cases.add(outcome="failed", model_errors=1, input_tokens=1000, cost_usd=pytest.approx(COST))
def truncated_structured_output_raises_but_is_billed(chain):
    with provider(completion('{"val', "length")) as api:
        write = task("write", agent(openai(api.url), max_retry_limit=0), output_pydantic=Verdict)
        with pytest.raises(Exception, match="length limit"):
            crew(chain, write).kickoff()


@cases.add(runs=[{"cost_usd": pytest.approx(0.015), "unpriced_calls": 0}] * 2)
def the_model_that_answers_for_an_alias_is_priced(chain):
    counts = {"prompt_tokens": 100_000, "completion_tokens": 0, "total_tokens": 100_000}
    *deltas, last = chunks("done")
    for reply in (completion(usage=counts), [*deltas, {**last, "usage": counts}]):
        with provider(reply) as api:
            llm = LLM("gpt-4", base_url=api.url, api_key="none", stream=isinstance(reply, list))
            solo(chain, llm).kickoff()


@cases.add(**priced(1))
def a_stream_that_repeats_its_usage_so_far(chain):
    so_far = [{**USAGE, "completion_tokens": n, "total_tokens": 1000 + n} for n in (60, 120, 180)]
    *deltas, last = chunks("do", "ne")
    running = [{**each, "usage": used} for each, used in zip(deltas, so_far, strict=True)]
    with provider([*running, last]) as api:
        solo(chain, openai(api.url, stream=True)).kickoff()


@cases.add(cost_usd=pytest.approx(0.60))
def a_cache_write_for_an_hour(chain):
    written = {"cache_creation": {"ephemeral_1h_input_tokens": 100_000}}
    counts = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 100_000}
    answer = {**claude_message([{"type": "text", "text": "done"}]), "usage": counts | written}
    with provider(answer) as api:
        solo(chain, LLM("anthropic/claude-sonnet-4-5", base_url=api.url, api_key="none")).kickoff()


@cases.add(outcome="failed", model_errors=1, input_tokens=1000, unpriced_calls=0)
def a_stream_that_fails_after_reporting_its_input(chain):
    overloaded = {"type": "error", "error": {"type": "api_error", "message": "Broken"}}
    with (
        provider([*CLAUDE_EVENTS[:3], overloaded]) as api,
        pytest.raises(Exception, match="Broken"),
    ):
        solo(chain, anthropic(api.url, None, stream=True), max_retry_limit=0).kickoff()


@cases.add(outcome="limited", ending="answer_cut_off")
def the_responses_api_says_apart_why_it_stopped(chain):
    cut_off = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    with provider(response() | cut_off) as api:
        solo(chain, responses_api(api.url, None)).kickoff()


@cases.add(**priced(2, outcome="completed"))
def a_conversion_to_json_goes_round_the_client(chain):
    replies = completion(), completion(use("Verdict", valid=True))
    with provider(*replies) as api, chainslo.chain(chain):
        llm = openai(api.url)
        converter = Converter(llm=llm, text=llm.call("Judge"), model=Verdict, instructions="JSON")
        assert json.loads(converter.to_json()) == {"valid": True}


@cases.add(**priced(1, tools=["add"]))
def a_client_that_runs_the_tool_itself(chain):
    schema = {"type": "function", "function": {"name": "add", "description": "", "parameters": {}}}
    with provider(completion(use("add", a=1))) as api, chainslo.chain(chain):
        functions = {"add": lambda a: a + 1}
        assert openai(api.url).call("Add", tools=[schema], available_functions=functions) == "2"


@cases.add(**priced(3, runaway=False))
async def concurrent_calls_of_one_client(chain):
    with provider(completion()) as api, chainslo.chain(chain):
        llm = openai(api.url)
        await asyncio.gather(*(llm.acall(f"Question {n}") for n in range(3)))


@cases.add(runs=[])
def a_call_outside_any_run(chain):
    assert model().call("Hello") == "done"


def custom(answer):
    class Custom(BaseLLM):
        def call(self, messages, *args, **kwargs):
            return answer(self, messages) or "done"

    return Custom(model="gpt-4o-mini")


@cases.add(outcome="completed", model_calls=1, unpriced_calls=1)
def a_custom_model_that_reports_nothing_is_unpriced(chain):
    solo(chain, custom(lambda llm, messages: None)).kickoff()


@cases.add(**priced(1))
def a_custom_model_that_emits_events(chain):
    def answer(llm, messages):
        with llm_call_context():
            llm._emit_call_started_event(messages)
            llm._emit_call_completed_event("done", "llm_call", usage=USAGE)

    solo(chain, custom(answer)).kickoff()


def one_call_allowed(chain, llm):
    with chainslo.chain(chain, budget=chainslo.Budget(max_model_calls=1)):
        solo("team", llm).kickoff()


@cases.add(**priced(1, outcome="completed"))
def a_custom_model_that_records_its_call(chain):
    tokens = {"input_tokens": 1000, "cache_read_tokens": 400, "output_tokens": 200}
    one_call_allowed(chain, custom(lambda llm, _: chainslo.record_model_call(llm.model, **tokens)))


@cases.add(**priced(1, outcome="completed"))
def a_custom_model_that_forwards_to_langchain(chain):
    with provider(completion()) as api:
        chat = ChatOpenAI(model="gpt-4o-mini", base_url=api.url, api_key="none")
        one_call_allowed(chain, custom(lambda llm, messages: chat.invoke("Hello").content))


@cases.add(**priced(1, outcome="completed", model_errors=1))
def a_custom_model_that_falls_back_to_another(chain):
    def answer(llm, messages):
        try:
            return model(ConnectionError()).call(messages)
        except ConnectionError:
            return openai(api.url).call(messages)

    with provider(completion()) as api:
        solo(chain, custom(answer)).kickoff()


@cases.add(outcome="completed", model_calls=1, input_tokens=100)
async def a_subclass_that_calls_its_parent(chain):
    class Threaded(Scripted):
        def call(self, *args, **kwargs):
            return super().call(*args, **kwargs)

        async def acall(self, messages):
            return await asyncio.to_thread(self.call, messages)

        def _track_token_usage_internal(self, usage_data):
            super()._track_token_usage_internal(usage_data)

    with chainslo.chain(chain):
        await Threaded(model="gpt-4o-mini", replies=["done"], prompts=[]).acall("Hello")


test_case = cases.test()


def responses_api(url, monkeypatch):
    return openai(url, api="responses")


def anthropic(url, monkeypatch, **options):
    return LLM(model="anthropic/claude-haiku-4-5", base_url=url, api_key="none", **options)


def gemini(url, monkeypatch, **options):
    client = {"http_options": {"base_url": url}}
    return LLM(model="gemini/gemini-2.5-flash", api_key="none", client_params=client, **options)


def bedrock(url, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    return LLM(model="bedrock/amazon.nova-lite-v1:0", **keys)


def response():
    text = {"type": "output_text", "text": "done", "annotations": []}
    return {
        "id": "r1",
        "status": "completed",
        "output": [{"type": "message", "id": "m1", "role": "assistant", "content": [text]}],
        "usage": {
            "input_tokens": 1000,
            "output_tokens": 200,
            "total_tokens": 1200,
            "input_tokens_details": {"cached_tokens": 400},
            "output_tokens_details": {"reasoning_tokens": 50},
        },
    }


def claude_message(content):
    cache = {"cache_read_input_tokens": 400, "cache_creation_input_tokens": 100}
    return {
        "id": "m1",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 500, "output_tokens": 200, **cache},
    }


CLAUDE_EVENTS = [
    {"type": "message_start", "message": claude_message([])},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "done"}},
    {"type": "content_block_stop", "index": 0},
    {
        "type": "message_delta",
        "delta": {"stop_reason": "end_turn"},
        "usage": {"output_tokens": 200},
    },
    {"type": "message_stop"},
]


def gemini_answer(candidates):
    return {
        "candidates": [{"content": {"parts": [{"text": "done"}]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 1000,
            "cachedContentTokenCount": 400,
            "candidatesTokenCount": candidates,
            "thoughtsTokenCount": 50,
            "totalTokenCount": 1200,
        },
    }


BEDROCK_ANSWER = {
    "output": {"message": {"role": "assistant", "content": [{"text": "done"}]}},
    "stopReason": "end_turn",
    "usage": {
        "inputTokens": 500,
        "outputTokens": 200,
        "totalTokens": 1200,
        "cacheReadInputTokens": 400,
        "cacheWriteInputTokens": 100,
    },
}

REASONING = {"reasoning.output_tokens": 50}
WRITES = {"cache_write.input_tokens": 100}
CLIENTS = {
    "openai": (lambda url, _: openai(url), completion(), "openai", REASONING),
    "openai streamed": (
        lambda url, _: openai(url, stream=True),
        chunks("done"),
        "openai",
        REASONING,
    ),
    "openai responses": (responses_api, response(), "openai", REASONING),
    "reasoning beside the output": (
        lambda url, _: LLM(model="deepseek/deepseek-chat", base_url=url, api_key="none"),
        completion(usage={**USAGE, "completion_tokens": 150}),
        "deepseek",
        REASONING,
    ),
    "anthropic": (
        anthropic,
        claude_message([{"type": "text", "text": "done"}]),
        "anthropic",
        WRITES,
    ),
    "anthropic streamed": (
        lambda *given: anthropic(*given, stream=True),
        CLAUDE_EVENTS,
        "anthropic",
        WRITES,
    ),
    "gemini": (gemini, gemini_answer(150), "gcp.gemini", REASONING),
    "gemini with thoughts in the candidates": (gemini, gemini_answer(200), "gcp.gemini", REASONING),
    "gemini streamed": (
        lambda *given: gemini(*given, stream=True),
        [gemini_answer(150)],
        "gcp.gemini",
        REASONING,
    ),
    "bedrock": (bedrock, BEDROCK_ANSWER, "aws.bedrock", WRITES),
}


@pytest.mark.parametrize(("client", "reply", "name", "more"), CLIENTS.values(), ids=CLIENTS)
def test_native_clients_report_the_same_tokens(wire, monkeypatch, client, reply, name, more):
    with provider(reply) as api:
        llm = client(api.url, monkeypatch)
        assert solo("tokens", llm).kickoff().raw == "done"

    [call] = wire.spans("model")
    prefix = "gen_ai.usage."
    usage = {key.removeprefix(prefix): n for key, n in call.items() if key.startswith(prefix)}
    common = {"input_tokens": 1000, "output_tokens": 200, "cache_read.input_tokens": 400}
    assert usage == {**common, **more}
    assert (call["gen_ai.provider.name"], call["gen_ai.request.model"]) == (name, llm.model)
    assert call["chainslo.fingerprint"]


@pytest.mark.parametrize("streams", [False, True])
def test_azures_cached_and_reasoning_tokens_come_from_its_response(wire, streams):
    class Azure(BaseLLM):
        """Does as CrewAI's client does, which needs a package that the tests lack."""

        llm_type: str = "azure"

        @staticmethod
        def _extract_finish_reason_and_id(response):
            return "stop", "id"

        def call(self, messages, *args, **kwargs):
            counted = {"prompt_tokens": 1000, "completion_tokens": 200}
            if not streams:
                self._track_token_usage_internal(counted)
            for response in ({"usage": None}, {"usage": USAGE}):
                self._extract_finish_reason_and_id(response)
            if streams:
                self._track_token_usage_internal(counted)
            return "done"

    solo("tokens", Azure(model="gpt-4o-mini", provider="azure")).kickoff()

    [call] = wire.spans("model")
    names = "input_tokens", "cache_read.input_tokens", "output_tokens", "reasoning.output_tokens"
    assert [call[f"gen_ai.usage.{name}"] for name in names] == [1000, 400, 200, 50]
    assert call["gen_ai.provider.name"] == "azure.ai.inference"
