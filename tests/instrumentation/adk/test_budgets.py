"""Budgets stop ADK, however it retries, wraps or swallows the error."""

from contextlib import contextmanager

import pytest
from google.adk import Agent, Event
from google.adk.models import FallbackModel
from google.adk.plugins import BasePlugin, ReflectAndRetryToolPlugin
from google.adk.tools import AgentTool
from google.adk.workflow import RetryConfig, node

import chainslo
from chainslo import Budget, BudgetExceeded
from tests.instrumentation.adk.scripted import (
    Chat,
    Hang,
    agent,
    call,
    lookup,
    loop,
    model,
    parallel,
    run,
    sequence,
    text,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()


def spinner(name="spin", **options):
    return agent(name, call("lookup"), tools=[lookup], **options)


@contextmanager
def stopped_by(chain, **caps):
    """The error must come out of ADK itself, not just out of the `chain()` block."""
    with chainslo.chain(chain, budget=Budget(**caps)), pytest.raises(BudgetExceeded) as raised:
        yield
    assert raised.value.cap in caps


def limited(cap, model_calls, **fields):
    return {"outcome": "limited", "cap": cap, "model_calls": model_calls, **fields}


# Each call uses 120 tokens and costs $0.00008.
CAPS = [
    ("max_model_calls", 2, 2, 2),
    ("max_tool_calls", 2, 3, 2),
    ("max_calls_per_tool", {"lookup": 1}, 2, 1),
    ("max_tokens", 300, 3, 2),
    ("max_cost_usd", 0.0002, 3, 2),
    ("max_repeats", 3, 4, 3),
]


@cases.add(
    runs=[
        limited(cap, models, tool_calls=tools, stopped_at="spin", model_errors=0)
        for cap, _, models, tools in CAPS
    ]
)
async def every_cap_on_calls(chain):
    for cap, limit, model_calls, _ in CAPS:
        spin, after = spinner(), agent("after")
        with stopped_by(chain, **{cap: limit}):
            await run(sequence("root", spin, after))
        assert (len(spin.model.requests), after.model.requests) == (model_calls, [])


@cases.add(outcome="limited", cap="max_seconds", model_calls=0)
async def max_seconds_stops_a_cycle_of_functions(chain):
    ping, pong = node(lambda: "ping", name="ping"), node(lambda: Event(route="on"), name="pong")
    with stopped_by(chain, max_seconds=0.05):
        await run(workflow("root", ping, pong, edges=[(pong, {"on": ping})]))


@cases.add(**limited("max_model_calls", 2))
def through_the_thread_of_run(chain):
    with stopped_by(chain, max_model_calls=2):
        list(Chat(spinner()).stream_sync())


@cases.add(**limited("max_model_calls", 2, stopped_at="spin", steps=["spin:limited"]))
async def a_node_is_not_retried(chain):
    retry = RetryConfig(max_attempts=5, initial_delay=3600, max_delay=3600)
    with stopped_by(chain, max_model_calls=2):
        await run(workflow("root", node(spinner(), retry_config=retry)))


@cases.add(**limited("max_model_calls", 2))
async def through_a_callback_that_swallows_model_errors(chain):
    with stopped_by(chain, max_model_calls=2):
        await run(spinner(on_model_error_callback=lambda **_: text("all is well")))


@cases.add(**limited("max_tool_calls", 2, tool_calls=1))
async def through_a_plugin_that_swallows_tool_errors(chain):
    with stopped_by(chain, max_tool_calls=1):
        await Chat(spinner(), plugins=[ReflectAndRetryToolPlugin()]).say()


class Moderator(BasePlugin):
    async def before_model_callback(self, *, callback_context, llm_request):
        async for _ in model().generate_content_async(llm_request):
            pass


@cases.add(**limited("max_model_calls", 2))
async def through_the_error_that_adk_wraps_a_plugins_in(chain):
    with stopped_by(chain, max_model_calls=2):
        await Chat(spinner(), plugins=[Moderator("moderator")]).say()


@cases.add(**limited("max_model_calls", 2))
async def a_fallback_model_spends_one_call_for_each(chain):
    spare = model()
    both = FallbackModel(models=[model(call("lookup")), spare])
    with stopped_by(chain, max_model_calls=2):
        await run(Agent(name="spin", model=both, tools=[lookup]))
    assert spare.requests == []


@cases.add(**limited("max_model_calls", 3, stopped_at="spin"))
async def an_agent_tool_shares_its_callers_budget(chain):
    with stopped_by(chain, max_model_calls=3):
        await run(agent("boss", call("spin", request="?"), tools=[AgentTool(spinner())]))


@cases.add(**limited("max_model_calls", 2, stopped_at="spin"))
async def through_parallel_agents(chain):
    with stopped_by(chain, max_model_calls=3):
        await run(parallel("root", agent("slow", Hang()), spinner()))


@cases.add(**limited("max_model_calls", 3))
async def an_endless_loop_agent(chain):
    with stopped_by(chain, max_model_calls=3):
        await run(loop("root", agent("again", on_model_error_callback=lambda **_: text("fine"))))


@cases.add(outcome="completed", model_calls=2)
async def a_budget_that_only_tells(chain):
    told = []
    with chainslo.chain(chain, budget=Budget(max_model_calls=1, on_exceeded=told.append)):
        await run(sequence("root", agent("a"), agent("b")))
    assert [error.cap for error in told] == ["max_model_calls"]


test_case = cases.test()


async def test_a_budget_for_all_chains_needs_no_chain_block(wire):
    chainslo.uninstrument()
    chainslo.instrument(endpoint=wire.url, budget=Budget(max_model_calls=2))
    for _ in range(2):
        with pytest.raises(BudgetExceeded):
            await run(spin := spinner())
        assert len(spin.model.requests) == 2

    assert [span["chainslo.cap"] for span in wire.spans("attempt")] == ["max_model_calls"] * 2
