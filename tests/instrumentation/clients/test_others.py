"""Anthropic's, Google's and Bedrock's clients."""

import json
from base64 import b64encode
from contextlib import contextmanager

import anthropic
import boto3
import pytest
from google import genai

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.clients import shapes
from tests.instrumentation.clients.shapes import HELLO, SONNET, SOUND
from tests.instrumentation.provider import provider

cases = Cases()
ASK = {"model": SONNET, "max_tokens": 500, "messages": HELLO}
GEMINI = {"model": "gemini-2.5-flash", "contents": "hello"}
ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
CONVERSE = {"modelId": ON_BEDROCK, "messages": [{"role": "user", "content": [{"text": "hello"}]}]}


@contextmanager
def claude(chain, *replies, kind=anthropic.Anthropic):
    with provider(*replies) as server, chainslo.chain(chain):
        yield kind(base_url=server.url, api_key="none", max_retries=0)


@contextmanager
def gemini(chain, *replies):
    with provider(*replies) as server, chainslo.chain(chain):
        yield genai.Client(api_key="none", http_options={"base_url": server.url})


@contextmanager
def bedrock(chain, *replies, **options):
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    session = boto3.Session(region_name="us-east-1", **keys)
    with provider(*replies, **options) as server, chainslo.chain(chain):
        yield session.client("bedrock-runtime", endpoint_url=server.url)


@cases.add(runs=[SOUND] * 6)
async def each_way_to_ask_anthropic(chain):
    with claude(chain, shapes.message()) as client:
        assert client.messages.create(**ASK).content[0].text == "done"
    with claude(chain, shapes.message()) as client:
        client.beta.messages.create(**ASK)
    with claude(chain, shapes.message_events()) as client:
        list(client.messages.create(**ASK, stream=True))
    with claude(chain, shapes.message_events()) as client, client.messages.stream(**ASK) as stream:
        assert list(stream.text_stream) == ["done"]
    with claude(chain, shapes.message(), kind=anthropic.AsyncAnthropic) as client:
        await client.messages.create(**ASK)
    with claude(chain, shapes.message_events(), kind=anthropic.AsyncAnthropic) as client:
        async with client.messages.stream(**ASK) as stream:
            await stream.get_final_message()


@cases.add(runs=[{"models": [":cancelled"], "input_tokens": 1000, "unpriced_calls": 0}] * 2)
def a_stream_that_is_left_is_priced_from_what_it_reported(chain):
    unfinished = shapes.message_events()[:3]
    with claude(chain, unfinished) as client, client.messages.stream(**ASK) as stream:
        next(iter(stream))
    with claude(chain, unfinished) as client:
        kept = client.messages.create(**ASK, stream=True)
        next(kept)


@cases.add(outcome="limited", ending="answer_cut_off")
def an_answer_that_is_cut_off(chain):
    with claude(chain, shapes.message("The refund was", "max_tokens")) as client:
        client.messages.create(**ASK)


@cases.add(runs=[{**SOUND, "reasoning_tokens": 50}] * 4)
async def each_way_to_ask_gemini(chain):
    events = [shapes.content(finish=None, candidatesTokenCount=9), shapes.content()]
    with gemini(chain, shapes.content()) as client:
        assert client.models.generate_content(**GEMINI).text == "done"
    with gemini(chain, events) as client:
        assert len(list(client.models.generate_content_stream(**GEMINI))) == 2
    with gemini(chain, shapes.content()) as client:
        await client.aio.models.generate_content(**GEMINI)
    with gemini(chain, events) as client:
        assert [each async for each in await client.aio.models.generate_content_stream(**GEMINI)]


@cases.add(outcome="completed", model_calls=2, input_tokens=2000)
def each_request_of_geminis_function_calling_counts(chain):
    def weather() -> str:
        return "sun"

    asks = shapes.content({"functionCall": {"name": "weather", "args": {}}})
    with gemini(chain, asks, shapes.content()) as client:
        client.models.generate_content(**GEMINI, config={"tools": [weather]})


@cases.add(model_calls=1, unpriced_calls=1)
def geminis_embeddings_report_no_tokens(chain):
    with gemini(chain, {"embeddings": [{"values": [0.5]}]}) as client:
        client.models.embed_content(model="gemini-embedding-001", contents="hello")


@cases.add(outcome="failed", error="SAFETY")
def a_prompt_that_gemini_blocks(chain):
    with gemini(chain, {"promptFeedback": {"blockReason": "SAFETY"}}) as client:
        client.models.generate_content(**GEMINI)


@cases.add(runs=[{**SOUND, "cost_usd": pytest.approx(0.0066)}] * 4)
def each_way_to_ask_bedrock(chain):
    with bedrock(chain, shapes.conversed()) as client:
        assert client.converse(**CONVERSE)["stopReason"] == "end_turn"
    events = shapes.aws_events(
        ("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "done"}}),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", {"usage": shapes.CONVERSE_USAGE}),
    )
    with bedrock(chain, events) as client:
        assert len(list(client.converse_stream(**CONVERSE)["stream"])) == 3
    counts = {"input": "1000", "output": "200"}
    headers = {f"x-amzn-bedrock-{name}-token-count": count for name, count in counts.items()}
    with bedrock(chain, shapes.message(), headers=headers) as client:
        assert json.load(client.invoke_model(modelId=ON_BEDROCK, body="{}")["body"])["id"]
    encoded = (b64encode(json.dumps(each).encode()).decode() for each in shapes.message_events())
    with bedrock(chain, shapes.aws_events(*(("chunk", {"bytes": e}) for e in encoded))) as client:
        list(client.invoke_model_with_response_stream(modelId=ON_BEDROCK, body="{}")["body"])


@cases.add(outcome="failed", error="guardrail_intervened", input_tokens=1000)
def an_answer_that_a_guardrail_blocks(chain):
    with bedrock(chain, shapes.conversed("guardrail_intervened")) as client:
        client.converse(**CONVERSE)


test_case = cases.test()
