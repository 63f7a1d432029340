import gc
from contextlib import contextmanager

import openai
import pytest
from pydantic import BaseModel

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.clients.shapes import (
    HELLO,
    PRICED,
    SOUND,
    response,
    response_events,
    vectors,
)
from tests.instrumentation.langgraph.graphs import asks, chat, line
from tests.instrumentation.provider import chunks, completion, provider

cases = Cases()
ASK = {"model": "gpt-4o-mini", "messages": HELLO}


class Verdict(BaseModel):
    valid: bool


@contextmanager
def run_with(chain, *replies, kind=openai.OpenAI, **options):
    with provider(*replies) as server, chainslo.chain(chain, **options):
        yield kind(base_url=server.url, api_key="none", max_retries=0)


@cases.add(model_calls=10, input_tokens=10_000, cached_tokens=4000, unpriced_calls=0)
def ten_calls_in_a_node(chain):
    def node(state):
        for number in range(10):
            answer = client.chat.completions.create(
                **ASK | {"messages": [{"role": "user", "content": str(number)}]}
            )
            assert type(answer) is openai.types.chat.ChatCompletion

    with provider(completion()) as server:
        client = openai.OpenAI(base_url=server.url, api_key="none")
        client.chat.completions.create(**ASK)
        line(chain, node=node).invoke({})


@cases.add(outcome="limited", cap="max_model_calls", model_calls=2)
def a_budget_refuses_before_the_request(chain):
    budget = chainslo.Budget(max_model_calls=2)
    with provider(completion()) as server:
        client = openai.OpenAI(base_url=server.url, api_key="none")
        with pytest.raises(chainslo.BudgetExceeded), chainslo.chain(chain, budget=budget):  # noqa: PT012
            for _ in range(10):
                client.chat.completions.create(**ASK)
    assert len(server.requests) == 2


@cases.add(runs=[SOUND] * 7)
def each_way_to_ask_for_a_chat_completion(chain):
    def entered(manager, read):
        with manager as inside:
            return read(inside)

    whole, pieces = completion('{"valid": true}'), chunks("do", "ne")
    for reply, ask in [
        (
            whole,
            lambda api: api.parse(**ASK, response_format=Verdict).choices[0].message.parsed.valid,
        ),
        (whole, lambda api: api.with_raw_response.create(**ASK).parse().id),
        (whole, lambda api: entered(api.with_streaming_response.create(**ASK), lambda r: r.json())),
        (pieces, lambda api: list(api.create(**ASK, stream=True))),
        (pieces, lambda api: entered(api.stream(**ASK), lambda s: s.get_final_completion())),
        (pieces, lambda api: list(api.with_raw_response.create(**ASK, stream=True).parse())),
        (
            pieces,
            lambda api: entered(
                api.with_streaming_response.create(**ASK, stream=True),
                lambda r: list(r.iter_lines()),
            ),
        ),
    ]:
        with run_with(chain, reply) as client:
            assert ask(client.chat.completions)


@cases.add(runs=[SOUND] * 4)
async def async_calls(chain):
    with run_with(chain, completion(), kind=openai.AsyncOpenAI) as client:
        await client.chat.completions.create(**ASK)
    with run_with(chain, chunks("do", "ne"), kind=openai.AsyncOpenAI) as client:
        stream = await client.chat.completions.create(**ASK, stream=True)
        assert type(stream) is openai.AsyncStream
        assert len([chunk async for chunk in stream]) == 4
    with run_with(chain, response(), kind=openai.AsyncOpenAI) as client:
        assert (await client.responses.create(model="gpt-4o-mini", input="?")).output_text == "done"
    with run_with(chain, response_events(), kind=openai.AsyncOpenAI) as client:
        async with client.responses.stream(model="gpt-4o-mini", input="?") as stream:
            await stream.get_final_response()


@cases.add(**SOUND)
def a_stream_that_is_read_after_its_run_has_returned(chain):
    with provider(chunks("done")) as server:
        with chainslo.chain(chain):
            client = openai.OpenAI(base_url=server.url, api_key="none")
            stream = client.chat.completions.create(**ASK, stream=True)
        assert len(list(stream)) == 3


@cases.add(models=[":cancelled"], unpriced_calls=1)
def a_stream_that_is_dropped_unread_is_unpriced(chain):
    with run_with(chain, chunks("done")) as client:
        client.chat.completions.create(**ASK, stream=True)
    gc.collect()


@cases.add(outcome="completed", model_calls=1, unpriced_calls=1)
def a_stream_with_no_usage_is_unpriced(chain):
    with run_with(chain, chunks("done")[:-1]) as client:
        list(client.chat.completions.create(**ASK, stream=True))


@cases.add(outcome="failed", ending="broken_answer")
def a_stream_that_closes_before_its_end(chain):
    with run_with(chain, chunks("The refund")[:1]) as client:
        list(client.chat.completions.create(**ASK, stream=True))


@cases.add(runs=[{"outcome": "failed", "error": "insufficient_quota", "model_errors": 1}] * 2)
def errors_reach_the_caller_and_carry_their_code(chain):
    error = {"error": {"code": "insufficient_quota", "message": "Pay."}}
    with pytest.raises(openai.RateLimitError), run_with(chain, (429, error)) as client:
        client.chat.completions.create(**ASK)
    with pytest.raises(openai.APIError), run_with(chain, [error]) as client:
        list(client.chat.completions.create(**ASK, stream=True))


@cases.add(outcome="failed", input_tokens=1000)
def output_that_cannot_be_parsed_is_billed(chain):
    with pytest.raises(ValueError, match="Verdict"), run_with(chain, completion("no")) as client:
        client.chat.completions.parse(**ASK, response_format=Verdict)


@cases.add(runs=[{"cost_usd": pytest.approx(0.13), "ending": None}] * 2)
def embeddings(chain):
    for size in (3, 30_000):
        with run_with(chain, vectors(10**6, size)) as client:
            client.embeddings.create(model="text-embedding-3-large", input=["a"])


@cases.add(cost_usd=pytest.approx(0.015), unpriced_calls=1, model_calls=2)
def speech_is_priced_and_an_image_with_no_usage_is_not(chain):
    with run_with(chain, b"ID3", {"created": 1, "data": []}) as client:
        assert client.audio.speech.create(model="tts-1", voice="ash", input="a" * 1000).content
        client.images.generate(model="dall-e-3", prompt="a chain")


@cases.add(runaway=False, model_calls=6)
def tool_results_that_differ_are_no_loop(chain):
    with run_with(chain, response()) as client:
        for number in range(6):
            result = {"type": "function_call_output", "call_id": "c", "output": str(number)}
            client.responses.create(model="gpt-4o-mini", input=[result])


@cases.add(runs=[SOUND] * 2)
def a_call_that_a_framework_makes_counts_once(chain):
    with provider(completion(), chunks("done")) as server:
        graph = line(chain, answer=asks(chat(server.url)))
        graph.invoke({})
        list(graph.stream({}, stream_mode="messages"))


@cases.add(runs=[PRICED, PRICED, {"model_calls": 2}])
def a_call_that_is_also_recorded_by_hand_counts_once(chain):
    same = {"input_tokens": 1000, "output_tokens": 200}
    with run_with(chain, completion()) as client:
        client.chat.completions.create(**ASK)
        chainslo.record_model_call("gpt-4o-mini", **same)
    with run_with(chain, chunks("done")[:-1]) as client:
        list(client.chat.completions.create(**ASK, stream=True))
        chainslo.record_model_call("gpt-4o-mini", **same)
    with run_with(chain, completion()) as client:
        client.chat.completions.create(**ASK)
        chainslo.record_model_call("gpt-4o-mini", input_tokens=7, output_tokens=7)


test_case = cases.test()
