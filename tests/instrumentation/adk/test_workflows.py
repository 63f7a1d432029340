"""Workflow graphs."""

import asyncio

import pytest
from google.adk import Event
from google.adk.tools import FunctionTool
from google.adk.workflow import JoinNode, NodeTimeoutError, RetryConfig, node

from tests.instrumentation.adk.scripted import (
    Hang,
    agent,
    blocked,
    lookup,
    run,
    sequence,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()

RETRY = RetryConfig(max_attempts=3, initial_delay=0, jitter=0)


def fetch():
    return "page"


async def store():
    return "stored"


def crash():
    raise KeyError("missing")


@cases.add(outcome="completed", steps=["fetch", "summarise", "store"], models=["summarise"])
async def functions_and_an_agent(chain):
    await run(workflow(chain, fetch, agent("summarise"), store))


@cases.add(outcome="completed", steps=["inner", "inner/fetch", "team", "team/a", "team/b"])
async def a_workflow_and_a_sequential_agent_as_nodes(chain):
    await run(workflow(chain, workflow("inner", fetch), sequence("team", agent("a"), agent("b"))))


@cases.add(outcome="completed", steps=["lookup"], tools=["lookup"])
async def a_tool_as_a_node(chain):
    await run(workflow(chain, FunctionTool(lookup)))


@cases.add(
    outcome="failed",
    stopped_at="inner/crash",
    error_type="KeyError",
    steps=["fetch", "inner:failed", "inner/crash:failed"],
)
async def a_node_that_raises(chain):
    with pytest.raises(KeyError):
        await run(workflow(chain, fetch, workflow("inner", crash), store))


@cases.add(outcome="completed", steps=["write:failed", "write", "store"], model_errors=1)
async def a_retried_node_emits_an_error_event_and_then_succeeds(chain):
    write = node(agent("write", ValueError(), "done"), retry_config=RETRY)
    chat = await run(workflow(chain, write, store))
    assert chat.events[0].error_code == "ValueError"


@cases.add(outcome="failed", stopped_at="crash", steps=["crash:failed"] * 3)
async def retries_that_run_out(chain):
    with pytest.raises(KeyError):
        await run(workflow(chain, node(crash, retry_config=RETRY)))


@cases.add(outcome="limited", cap="timeout", stopped_at="slow", steps=["slow:limited"])
async def a_node_that_times_out(chain):
    with pytest.raises(NodeTimeoutError):
        await run(workflow(chain, node(agent("slow", Hang()), timeout=0.01)))


@cases.add(outcome="failed", stopped_at="write", error_type="SAFETY")
async def a_blocked_agent_node(chain):
    await run(workflow(chain, fetch, agent("write", blocked()), store))


def judge(node_input=None):
    return Event(route="good" if node_input else "missing")


@cases.add(runs=[{"outcome": "completed", "model_calls": 2}] * 2)
async def a_fallback_by_a_route_or_from_a_dynamic_node_makes_up_for_a_block(chain):
    async def plan(ctx):
        answer = await ctx.run_node(agent("write", blocked()), "question")
        return answer or await ctx.run_node(agent("backup"), "question")

    routes = {"good": store, "missing": agent("backup")}
    await run(workflow(chain, agent("write", blocked()), judge, routes))
    await run(workflow(chain, node(plan, rerun_on_resume=True)))


@cases.add(runs=[{"outcome": "failed", "error_type": "SAFETY"}] * 3)
async def a_next_stage_or_a_route_to_no_agent_makes_up_for_nothing(chain):
    async def plan(ctx):
        draft = await ctx.run_node(agent("write", blocked()), "question")
        return await ctx.run_node(agent("edit"), draft)

    await run(workflow(chain, agent("write", blocked()), agent("edit")))
    await run(workflow(chain, agent("write", blocked()), judge, {"missing": store}))
    await run(workflow(chain, node(plan, rerun_on_resume=True)))


@cases.add(outcome="failed", stopped_at="check", error_type="BAD_INPUT")
async def a_function_that_ends_on_an_error_event(chain):
    await run(workflow(chain, node(lambda: Event(error_code="BAD_INPUT"), name="check")))


@cases.add(outcome="completed", steps={"fetch", "store", "join"})
async def a_fan_out_and_a_join(chain):
    await run(workflow(chain, (fetch, store), JoinNode(name="join")))


@cases.add(outcome="failed", stopped_at="crash", steps={"slow:cancelled", "crash:failed"})
async def a_cancelled_branch_is_not_blamed(chain):
    async def slow():
        await Hang()()

    with pytest.raises(KeyError):
        await run(workflow(chain, (slow, crash), JoinNode(name="join")))


def planner(*children, catching=()):
    async def plan(ctx):
        for child in children:
            try:
                await ctx.run_node(child)
            except catching:
                continue
        return "planned"

    return node(plan, rerun_on_resume=True)


@cases.add(outcome="failed", stopped_at="plan/crash", error_type="KeyError")
async def a_dynamic_node_that_raises(chain):
    with pytest.raises(KeyError):
        await run(workflow(chain, planner(fetch, crash)))


@cases.add(outcome="completed", steps=["plan", "plan/crash:failed", "plan/write"])
async def a_dynamic_nodes_error_that_its_caller_handles(chain):
    await run(workflow(chain, planner(crash, agent("write"), catching=Exception)))


@cases.add(outcome="failed", stopped_at="each", steps=["split", "each:failed"], model_calls=3)
async def one_blocked_item_of_a_parallel_worker(chain):
    each = node(agent("each", blocked(), "done"), parallel_worker=True)
    await run(workflow(chain, node(lambda: ["a", "b", "c"], name="split"), each))


@cases.add(outcome="cancelled", stopped_at="quit")
async def a_cancellation_from_inside_that_adk_swallows(chain):
    async def quit():
        raise asyncio.CancelledError

    await run(workflow(chain, fetch, quit, store))


test_case = cases.test()
