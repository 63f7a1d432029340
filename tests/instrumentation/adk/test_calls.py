"""Model and tool calls: tokens, cost, errors and loops."""

import asyncio
import itertools
import sys
from pathlib import Path

import pytest
from google.adk import Agent
from google.adk.agents import RunConfig
from google.adk.apps.app import EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models import BaseLlm, FallbackModel, LlmRequest
from google.adk.plugins import ReflectAndRetryModelPlugin, ReflectAndRetryToolPlugin
from google.adk.tools import FunctionTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from google.genai.errors import ClientError, ServerError
from mcp import StdioServerParameters

import chainslo
from tests.instrumentation.adk.gemini import chunk, gemini
from tests.instrumentation.adk.scripted import (
    Chat,
    Hang,
    Model,
    agent,
    blocked,
    broken,
    call,
    lookup,
    loop,
    model,
    run,
    sequence,
    text,
    transfer,
    usage,
)
from tests.instrumentation.cases import Cases

cases = Cases()

SSE = {"run_config": RunConfig(streaming_mode="sse")}


@cases.add(runs=[{"input_tokens": 10, "output_tokens": 50, "reasoning_tokens": 30}] * 2)
async def thoughts_count_once_beside_the_candidates_or_inside_them(chain):
    for candidates in (20, 50):
        counts = usage(10, candidates, thoughts=30, total=60)
        await run(agent(chain, text("done", usage_metadata=counts)))


# 200 fresh tokens at $0.30 a million, 800 cached at $0.03, and 100 out at $2.50.
@cases.add(input_tokens=1000, cost_usd=pytest.approx(0.000334))
async def cached_tokens_are_priced_as_such(chain):
    await run(agent(chain, text("done", usage_metadata=usage(1000, 100, cached_content=800))))


@cases.add(runs=[{"model_calls": 2, "input_tokens": 200}] * 2)
async def two_agents_share_a_model_for_two_runs(chain):
    shared = model()
    chat = await run(sequence(chain, Agent(name="a", model=shared), Agent(name="b", model=shared)))
    await chat.say()


@cases.add(outcome="failed", error_type="MALFORMED_FUNCTION_CALL", model_calls=1, input_tokens=6354)
async def a_malformed_function_call_is_still_billed(chain):
    await run(agent(chain, blocked("MALFORMED_FUNCTION_CALL", usage_metadata=usage(6354, 0))))


@cases.add(outcome="completed", model_calls=2)
async def a_plugin_retries_a_malformed_function_call(chain):
    root = agent(chain, blocked("MALFORMED_FUNCTION_CALL"), "done")
    await Chat(root, plugins=[ReflectAndRetryModelPlugin()]).say()


@cases.add(model_calls=1, unpriced_calls=1)
async def a_call_without_usage_is_not_free(chain):
    await run(agent(chain, text("done", usage_metadata=None)))


@cases.add(outcome="completed", model_calls=0, model_errors=0)
async def an_answer_from_a_callback_is_no_model_call(chain):
    await run(agent(chain, before_model_callback=lambda **_: text("cached")))


@cases.add(outcome="failed", model_calls=0, model_errors=1, error_type="OSError")
async def a_stream_that_breaks_after_one_chunk(chain):
    with pytest.raises(OSError, match="reset"):
        await run(agent(chain, [text("do", partial=True), OSError("reset")]), **SSE)


@cases.add(
    runs=[
        {"outcome": "completed", "input_tokens": 1000, "output_tokens": 20},
        {"outcome": "cancelled", "input_tokens": 1000, "output_tokens": 19, "unpriced_calls": 0},
    ]
)
async def a_stream_that_repeats_its_usage_so_far_ends_or_is_left(chain):
    chunks = [text(f"{n} ", partial=True, usage_metadata=usage(1000, n)) for n in range(1, 20)]
    script = [*chunks, text("done", usage_metadata=usage(1000, 20))]
    await run(agent(chain, script), **SSE)

    class Stalling(Model):
        async def generate_content_async(self, llm_request, stream=False):
            for each in chunks:
                yield each
            await hang()

    hang = Hang()
    await hang.cancel(run(Agent(name=chain, model=Stalling()), **SSE))


@cases.add(model_calls=2, tool_calls=1, input_tokens=250, output_tokens=70, unpriced_calls=0)
async def the_real_gemini_client_streaming(chain):
    asks = chunk({"functionCall": {"name": "lookup"}}, reason="STOP", prompt=100, candidates=10)
    answers = [
        chunk({"text": "do"}, prompt=150, candidates=1),
        chunk({"text": "ne"}, reason="STOP", prompt=150, candidates=20, thoughts=40, total=210),
    ]
    with gemini([asks], answers) as client:
        await run(Agent(name=chain, model=client, tools=[lookup]), **SSE)


@cases.add(
    runs=[
        {"outcome": "failed", "error_type": "PROHIBITED_CONTENT", "model_calls": 1},
        {"outcome": "failed", "error_type": "SAFETY", "input_tokens": 9},
        {"outcome": "limited", "ending": "answer_cut_off"},
        {"outcome": "failed", "error_type": "ClientError", "http_status": 403},
    ]
)
async def the_real_gemini_client_refused_blocked_cut_off_and_forbidden(chain):
    script = (
        {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}},
        chunk({"text": "half"}, reason="SAFETY", prompt=9),
        [chunk({"text": "half"}, reason="MAX_TOKENS", prompt=9)],
        403,
    )
    with gemini(*script) as client:
        for options in ({}, {}, SSE):
            await run(Agent(name=chain, model=client), **options)
        with pytest.raises(ClientError):
            await run(Agent(name=chain, model=client))


@cases.add(outcome="completed", model_calls=1, model_errors=1, input_tokens=100)
async def each_try_of_a_fallback_model_is_a_call(chain):
    models = [model(ServerError(503, {}), name="gemini-2.5-pro"), model()]
    await run(Agent(name=chain, model=FallbackModel(models=models)))


class Forwarding:
    async def generate_content_async(self, llm_request, stream=False):
        async for item in super().generate_content_async(llm_request, stream):
            yield item


@cases.add(runs=[{"model_calls": 1, "model_errors": 0, "unpriced_calls": 0}] * 2)
async def a_model_that_hands_the_request_on_counts_once(chain):
    class Subclass(Forwarding, Model):
        pass

    class Router(BaseLlm):
        def generate_content_async(self, llm_request, stream=False):
            return model().generate_content_async(llm_request)

    for each in (Subclass(script=["done"], requests=[]), Router(model="router")):
        await run(Agent(name=chain, model=each))


@cases.add(outcome="completed", model_calls=2)
async def compaction_is_part_of_the_runs_cost(chain):
    summarizer = LlmEventSummarizer(llm=model("summary"))
    config = EventsCompactionConfig(compaction_interval=1, overlap_size=0, summarizer=summarizer)
    await Chat(agent(chain), events_compaction_config=config).say()


@cases.add(outcome="completed", model_calls=1, input_tokens=100)
async def a_model_called_directly_in_a_chain_block(chain):
    with chainslo.chain(chain):
        async for _ in model().generate_content_async(LlmRequest()):
            pass


# Tools


@cases.add(outcome="completed", tools=["broken:failed", "lookup"])
async def a_tool_error_that_a_plugin_handles(chain):
    root = agent(chain, call("broken"), call("lookup"), "done", tools=[broken, lookup])
    await Chat(root, plugins=[ReflectAndRetryToolPlugin()]).say()


@cases.add(outcome="completed", tools=["invented:failed", "needs:failed"])
async def a_made_up_tool_and_a_missing_argument(chain):
    def needs(argument: str):
        return argument

    await run(agent(chain, call("invented"), call("needs"), "done", tools=[needs]))


@cases.add(tool_calls=1)
async def a_tool_subclass_that_calls_its_base_counts_once(chain):
    class Logged(FunctionTool):
        async def run_async(self, *, args, tool_context):
            return await super().run_async(args=args, tool_context=tool_context)

    await run(agent(chain, call("lookup"), "done", tools=[Logged(lookup)]))


@cases.add(outcome="completed", tools=["lookup", "lookup:failed"])
async def mcp_tools(chain):
    program = Path(__file__).parents[1] / "langgraph" / "mcp_server.py"
    server = StdioServerParameters(command=sys.executable, args=[str(program)])
    toolset = McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=60))
    script = call("lookup", key="a"), call("lookup", key="missing"), "done"
    chat = Chat(agent(chain, *script, tools=[toolset]))
    async with chat.runner:
        await chat.say()


# Loops


@cases.add(outcome="completed", runaway=True)
async def the_same_call_again_and_again(chain):
    await run(agent(chain, *[call("lookup", query="same")] * 5, "done", tools=[lookup]))


@cases.add(runs=[{"runaway": False, "tool_calls": 6}] * 3)
async def pagination_polling_and_a_fan_out_are_no_loops(chain):
    progress = itertools.count()

    def poll():
        return next(progress)

    async def sample():
        await asyncio.sleep(0)

    for script in (
        [call("lookup", query=str(page)) for page in range(6)],
        [call("poll")] * 6,
        [call(*["sample"] * 6)],
    ):
        await run(agent(chain, *script, "done", tools=[lookup, poll, sample]))


@cases.add(runaway=True, tool_calls=0)
async def two_agents_that_keep_saying_the_same(chain):
    await run(loop(chain, agent("writer", "draft"), agent("critic", "no"), max_iterations=6))


@cases.add(runaway=True)
async def two_agents_that_keep_handing_over(chain):
    billing = agent("billing", transfer(chain))
    await run(agent(chain, *[transfer("billing")] * 5, "done", sub_agents=[billing]))


test_case = cases.test()


async def test_a_model_span_follows_the_conventions_and_ends_before_its_tool(wire):
    counts = usage(100, 20, cached_content=60, thoughts=5, tool_use_prompt=7, total=132)
    asks = call("lookup", query="a").model_copy(
        update={
            "usage_metadata": counts,
            "cache_creation_token_count": 30,
            "model_version": "gemini-2.5-flash-001",
            "finish_reason": types.FinishReason.STOP,
        }
    )
    await run(agent("one", asks, "done", tools=[lookup]), **SSE)

    span, [tool] = wire.spans("model")[0], wire.spans("tool")
    assert {name: value for name, value in span.items() if name.startswith("gen_ai.")} == {
        "gen_ai.operation.name": "generate_content",
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "gemini-2.5-flash",
        "gen_ai.response.model": "gemini-2.5-flash-001",
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 107,
        "gen_ai.usage.output_tokens": 25,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.cache_write.input_tokens": 30,
        "gen_ai.usage.reasoning.output_tokens": 5,
    }
    assert span["end"] <= tool["start"]
    assert tool["gen_ai.tool.name"] == "lookup"
    assert tool["gen_ai.tool.call.id"]
    assert len(tool["chainslo.fingerprint"]) == 16


@pytest.mark.parametrize(("vertex", "provider"), [(False, "gcp.gemini"), (True, "gcp.vertex_ai")])
async def test_geminis_client_says_who_the_provider_is(wire, vertex, provider):
    with gemini(chunk({"text": "done"}, reason="STOP", prompt=9), vertex=vertex) as client:
        await run(Agent(name="one", model=client))

    assert [span["gen_ai.provider.name"] for span in wire.spans("model")] == [provider]
