"""A model call is the current scope while the model runs, and at no other time."""

import asyncio
import inspect
from contextlib import suppress

import pytest
from crewai import BaseLLM
from google.adk.models import BaseLlm, LlmRequest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import LLM, BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, GenerationChunk

import chainslo
from chainslo._tracker import current
from tests.instrumentation.adk import scripted as adk
from tests.instrumentation.crewai.clients import openai
from tests.instrumentation.langgraph import graphs
from tests.instrumentation.provider import chunks, completion, provider

pytestmark = pytest.mark.filterwarnings("ignore::Warning")


def langchain_chat(inside):
    class Chat(BaseChatModel):
        _llm_type = property(lambda self: "scripted")

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            inside()
            return ChatResult(generations=[ChatGeneration(message=graphs.says())])

        def _stream(self, messages, stop=None, run_manager=None, **kwargs):
            inside()
            yield ChatGenerationChunk(message=AIMessageChunk("do"))
            usage = graphs.says().usage_metadata
            yield ChatGenerationChunk(message=AIMessageChunk("ne", usage_metadata=usage))

    return Chat()


def langchain_async_chat(inside):
    class Chat(type(langchain_chat(inside))):
        async def _agenerate(self, messages, stop=None, **kwargs):
            await asyncio.sleep(0)
            return self._generate(messages)

        async def _astream(self, messages, stop=None, **kwargs):
            for chunk in self._stream(messages):
                await asyncio.sleep(0)
                yield chunk

    return Chat()


def langchain_text(inside):
    class Text(LLM):
        _llm_type = property(lambda self: "scripted")

        def _call(self, prompt, stop=None, run_manager=None, **kwargs):
            inside()
            return "done"

        def _stream(self, prompt, stop=None, run_manager=None, **kwargs):
            inside()
            yield from (GenerationChunk(text=text) for text in ("do", "ne"))

    return Text()


def crewai_model(inside):
    class Custom(BaseLLM):
        def call(self, messages, *args, **kwargs):
            inside()
            self._track_token_usage_internal({"prompt_tokens": 100, "completion_tokens": 20})
            return "done"

        async def acall(self, messages, *args, **kwargs):
            return await asyncio.to_thread(self.call, messages)

    return Custom(model="gpt-4o-mini")


def adk_stream(inside, *, stream):
    class Custom(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            if stream:
                yield adk.text("do", partial=True, usage_metadata=None)
            inside()
            yield adk.text("done")

    return Custom(model="gemini-2.5-flash").generate_content_async(LlmRequest(), stream)


def in_a_graph(llm, mode):
    return graphs.line(a=graphs.asks(llm)).stream({}, stream_mode=mode)


CHAT_WAYS = {
    "invoke": lambda inside: [langchain_chat(inside).invoke("hello")],
    "ainvoke": lambda inside: langchain_async_chat(inside).ainvoke("hello"),
    "ainvoke of a sync model": lambda inside: langchain_chat(inside).ainvoke("hello"),
    "stream": lambda inside: langchain_chat(inside).stream("hello"),
    "astream": lambda inside: langchain_async_chat(inside).astream("hello"),
    "astream of a sync model": lambda inside: langchain_chat(inside).astream("hello"),
    "stream_events": lambda inside: langchain_chat(inside).stream_events("hi", version="v3").text,
    "a node": lambda inside: in_a_graph(langchain_chat(inside), "updates"),
    "a node that streams": lambda inside: in_a_graph(langchain_chat(inside), "messages"),
    "crewai call": lambda inside: [crewai_model(inside).call("hello")],
    "crewai acall": lambda inside: crewai_model(inside).acall("hello"),
    "adk": lambda inside: adk_stream(inside, stream=False),
    "adk streamed": lambda inside: adk_stream(inside, stream=True),
}
WAYS = {
    **CHAT_WAYS,
    "text invoke": lambda inside: [langchain_text(inside).invoke("hello")],
    "text ainvoke": lambda inside: langchain_text(inside).ainvoke("hello"),
    "text stream": lambda inside: langchain_text(inside).stream("hello"),
    "text astream": lambda inside: langchain_text(inside).astream("hello"),
}
each_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
each_way_with_usage = pytest.mark.parametrize("way", CHAT_WAYS.values(), ids=CHAT_WAYS)


async def read(result):
    """The current scope at each item of a result, and after it."""
    if hasattr(result, "__aiter__"):
        seen = [current() async for _ in result]
    else:
        seen = [current() for _ in ([await result] if inspect.iscoroutine(result) else result)]
    return [*seen, current()]


def tokens(wire):
    return sorted(span["gen_ai.usage.input_tokens"] for span in wire.spans("model"))


@each_way
async def test_the_model_is_in_its_call_and_its_reader_is_not(wire, way):
    inside = []
    with chainslo.chain("c"):
        caller = current()
        outside = await read(way(lambda: inside.append(current())))

    [call] = wire.spans("model")
    assert [f"{scope.span_id:016x}" for scope in inside] == [call["span_id"]]
    assert len(outside) > 1
    assert set(outside) == {caller}


@pytest.mark.parametrize("reply", [completion(), chunks("done")], ids=["whole", "streamed"])
def test_the_client_under_crewais_own_model_is_in_its_call(wire, reply):
    inside = []
    with provider(reply) as api, chainslo.chain("c"):
        llm = openai(api.url, stream=isinstance(reply, list))
        http = llm._get_sync_client()._client
        http.event_hooks["request"].append(lambda request: inside.append(current()))
        llm.call("hello")

    [call] = wire.spans("model")
    assert [f"{scope.span_id:016x}" for scope in inside] == [call["span_id"]]


@pytest.mark.parametrize("method", ["generate", "agenerate"])
async def test_each_prompt_of_a_batch_is_in_its_own_call(wire, method):
    inside = []
    llm = langchain_async_chat(lambda: inside.append(current()))
    with chainslo.chain("c"):
        await read(getattr(llm, method)([[graphs.says("a")], [graphs.says("b")]]))

    spans = {span["span_id"] for span in wire.spans("model")}
    assert {f"{scope.span_id:016x}" for scope in inside} == spans
    assert len(spans) == 2


def record(input_tokens):
    chainslo.record_model_call("gpt-4o-mini", input_tokens=input_tokens, output_tokens=20)


@each_way_with_usage
async def test_a_model_that_records_its_own_call_counts_once_even_from_a_step(wire, way):
    def inside():
        with chainslo.step("send"):
            record(100)

    with chainslo.chain("c", budget=chainslo.Budget(max_model_calls=1)):
        await read(way(inside))

    spans = wire.spans()
    assert tokens(wire) == [100]
    assert [span["chainslo.outcome"] for span in wire.spans("attempt")] == ["completed"]
    assert {span["parent_id"] for span in spans} <= {"", *(span["span_id"] for span in spans)}


@each_way_with_usage
async def test_a_side_call_inside_a_model_counts_beside_it(wire, way):
    with chainslo.chain("c", budget=chainslo.Budget(max_model_calls=2)):
        await read(way(lambda: record(7)))
        with pytest.raises(chainslo.BudgetExceeded):
            graphs.model().invoke("a third call")

    assert tokens(wire) == [7, 100]


def test_a_callbacks_calls_and_steps_leave_the_models_own_call_alone(wire):
    class Moderator(BaseCallbackHandler):
        def on_llm_new_token(self, token, **kwargs):
            if token == "do":
                with chainslo.step("moderate"):
                    record(7)

        def on_llm_end(self, response, **kwargs):
            record(8)

    with chainslo.chain("c"):
        langchain_chat(str).invoke("hello", {"callbacks": [Moderator()]}, stream=True)

    assert tokens(wire) == [7, 8, 100]
    assert [span["name"] for span in wire.spans("step")] == ["moderate"]


@each_way_with_usage
async def test_a_model_that_fails_after_a_side_call_is_a_failed_call(wire, way):
    def inside():
        record(7)
        raise ConnectionError

    with chainslo.chain("c"), suppress(ConnectionError):
        await read(way(inside))

    assert [span["chainslo.outcome"] for span in wire.spans("model")] == ["completed", "failed"]


def test_a_forwarded_failure_that_middleware_swallows_fails_the_run_once(wire):
    forwarding = graphs.model(lambda: graphs.model(ConnectionError()).invoke("hello"))
    create_agent(forwarding, middleware=[ModelRetryMiddleware(max_retries=0)]).invoke(
        graphs.QUESTION
    )

    for kind in ("model", "attempt"):
        assert [span.get("error.type") for span in wire.spans(kind)] == ["ConnectionError"]


def test_failing_the_run_from_inside_a_model_does_not_fail_the_call(wire):
    with chainslo.chain("c") as run:
        langchain_chat(run.fail).invoke("hello")

    outcomes = [wire.spans(kind)[0]["chainslo.outcome"] for kind in ("model", "attempt")]
    assert outcomes == ["completed", "failed"]
