"""Readers that stop early, cancellation and the abort signal."""

import asyncio
import logging
import threading
from contextlib import suppress

import pytest
from google.adk import Event
from google.adk.agents import BaseAgent, RunConfig
from google.adk.tools import exit_loop
from google.adk.workflow import RetryConfig, node
from google.genai import types

import chainslo
from tests.instrumentation.adk.scripted import (
    Chat,
    Hang,
    agent,
    blocked,
    call,
    final,
    lookup,
    loop,
    parallel,
    run,
    says,
    sequence,
    text,
    transfer,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()


def pair(build, chain):
    return build(chain, agent("a", "first"), agent("b", "last"))


async def break_out(root, until):
    """Python closes the generator only later, from another task or when the loop shuts down."""
    async for event in Chat(root).stream():
        if until(event):
            break


@cases.add(outcome="completed", models=[""], input_tokens=100)
async def break_at_the_final_response(chain):
    await break_out(agent(chain), final)


@cases.add(runs=[{"outcome": "completed", "model_calls": 2}] * 6)
async def leaving_at_the_last_agents_answer(chain):
    for build in (sequence, parallel, workflow):
        await Chat(pair(build, chain), resumable=True).say(until=says("last"))
        await break_out(pair(build, chain), says("last"))


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "b", "model_calls": 1}] * 4)
async def the_first_final_response_cuts_a_pipeline_short(chain):
    for build in (sequence, workflow):
        await run(pair(build, chain), until=final)
        await break_out(pair(build, chain), final)


@cases.add(outcome="cancelled", stopped_at="b", steps={"a", "b:cancelled"}, model_calls=2)
async def a_parallel_answer_that_was_never_read(chain):
    await run(pair(parallel, chain), until=final)


@cases.add(runs=[{"outcome": "completed", "attempts": 1, "model_calls": 1}] * 2)
async def the_next_run_does_not_nest_under_one_that_was_left_open(chain):
    left_open = Chat(agent(chain)).stream()
    await anext(left_open)
    await run(agent(chain))
    await left_open.aclose()


@cases.add(runs=[{"outcome": "completed"}, {"outcome": "cancelled", "stopped_at": "b"}])
async def a_break_inside_a_chain_block(chain):
    for words in ("last", "first"):
        with chainslo.chain(chain):
            await break_out(pair(workflow, "inner"), says(words))


@cases.add(outcome="cancelled", stopped_at="find", model_calls=1, tool_calls=0)
async def leaving_before_a_tool_has_run(chain):
    await run(sequence(chain, agent("find", call("lookup"), tools=[lookup])), until=bool)


@cases.add(outcome="cancelled", stopped_at="billing")
async def leaving_at_a_transfer(chain):
    root = agent(chain, transfer("billing"), sub_agents=[agent("billing")])
    await run(root, until=lambda event: event.actions.transfer_to_agent)


@cases.add(outcome="cancelled", stopped_at="a", model_calls=0, model_errors=1)
async def leaving_half_way_through_a_streamed_answer(chain):
    root = sequence(chain, agent("a", [text("do", partial=True), text("done")]))
    await run(root, until=bool, run_config=RunConfig(streaming_mode="sse"))


@cases.add(runs=[{"outcome": "completed"}, {"outcome": "cancelled"}, {"outcome": "limited"}])
async def leaving_a_loop_at_its_exit_before_it_or_at_its_end(chain):
    for script, rounds in ((call("exit_loop"), 3), ("again", 3), ("again", 1)):
        critic = agent("critic", script, tools=[exit_loop])
        await run(loop(chain, critic, max_iterations=rounds), until=final)


@cases.add(runs=[{"outcome": "completed"}, {"outcome": "cancelled", "stopped_at": "revise"}])
async def leaving_at_a_node_whose_route_decides_what_is_left(chain):
    for route in ("good", "bad"):
        judge = node(lambda route=route: Event(output="judged", route=route), name="judge")
        await run(workflow(chain, judge, {"bad": agent("revise")}), until=final)


@cases.add(runs=[{"outcome": "failed", "stopped_at": "a", "error_type": "SAFETY"}] * 2)
async def leaving_at_a_block(chain):
    for build in (sequence, workflow):
        await run(build(chain, agent("a", blocked()), agent("b")), until=final)


@cases.add(
    runs=[
        {"outcome": "failed", "error_type": "KeyError"},
        {"outcome": "failed", "error_type": "KeyError", "stopped_at": "inner/a"},
    ]
)
async def leaving_at_the_event_that_announces_an_exception(chain):
    await break_out(agent(chain, KeyError()), final)
    await break_out(workflow(chain, workflow("inner", agent("a", KeyError()))), final)


@cases.add(outcome="completed")
def break_at_the_final_response_of_run(chain):
    next(Chat(agent(chain)).stream_sync())


@cases.add(outcome="cancelled", stopped_at="b")
def break_out_of_run_while_work_remains(chain):
    started = threading.Event()

    async def hang():
        started.set()
        await Hang()()

    for _ in Chat(sequence(chain, agent("a"), agent("b", hang))).stream_sync():
        assert started.wait(60)
        break


@cases.add(
    runs=[
        {
            "outcome": "cancelled",
            "stopped_at": "b",
            "steps": ["a", "b:cancelled"],
            "model_calls": 1,
            "model_errors": 1,
        }
    ]
    * 2
)
async def task_cancellation_during_a_model_call(chain):
    for build in (sequence, workflow):
        hang = Hang()
        await hang.cancel(run(build(chain, agent("a"), agent("b", hang))))


@cases.add(
    runs=[
        {"outcome": "cancelled", "stopped_at": "write"},
        {"outcome": "cancelled", "stopped_at": "plan"},
        {"outcome": "cancelled", "stopped_at": "b"},
    ]
)
async def task_cancellation_after_an_error_event(chain):
    hang, retry = Hang(), RetryConfig(initial_delay=0, jitter=0)
    write = node(agent("write", KeyError(), hang), retry_config=retry)
    await hang.cancel(run(workflow(chain, write)))

    async def plan(ctx):
        with suppress(Exception):
            await ctx.run_node(agent("try", KeyError()))
        await hang()

    hang = Hang()
    await hang.cancel(run(workflow(chain, node(plan, rerun_on_resume=True))))
    hang = Hang()
    await hang.cancel(run(sequence(chain, agent("a", blocked()), agent("b", hang))))


@cases.add(outcome="cancelled", tools=["wait:cancelled"])
async def task_cancellation_during_a_tool(chain):
    hang = Hang()

    async def wait():
        await hang()

    await hang.cancel(run(agent(chain, call("wait"), tools=[wait])))


class Reporter(BaseAgent):
    hang: object

    async def _run_async_impl(self, ctx):
        yield Event(author=self.name, content=types.ModelContent("working on it"))
        await self.hang()


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "report"}] * 2)
async def a_progress_message_is_no_result_once_work_has_gone_on(chain):
    hang = Hang()
    await hang.cancel(run(sequence(chain, Reporter(name="report", hang=hang))))

    async def report():
        yield Event(message="working on it")
        await hang()

    hang = Hang()
    await hang.cancel(run(workflow(chain, report)))


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "b"}] * 2)
async def an_abort_during_the_last_model_call(chain):
    for build in (sequence, workflow):
        signal = asyncio.Event()
        root = build(chain, agent("a"), agent("b", lambda signal=signal: signal.set() or "late"))
        chat = await run(root, abort_signal=signal)
        assert chat.events[-1].error_code == "INVOCATION_ABORTED"


@cases.add(runs=[{"outcome": "cancelled", "model_calls": 0}] * 2)
async def an_abort_before_the_start(chain):
    signal = asyncio.Event()
    signal.set()
    for root in (agent(chain), pair(sequence, chain)):
        await run(root, abort_signal=signal)


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "b"}, {"outcome": "completed"}])
async def an_abort_between_agents_or_after_the_last(chain):
    for words in ("first", "last"):
        signal = asyncio.Event()
        async for event in Chat(pair(workflow, chain)).stream(abort_signal=signal):
            if says(words)(event):
                signal.set()


test_case = cases.test()


@pytest.mark.parametrize("build", [None, sequence, workflow])
def test_a_break_ends_every_span_and_logs_no_error(wire, caplog, build):
    async def main():
        await break_out(pair(build, "pair") if build else agent("one", "last"), says("last"))
        # With or without us, a workflow logs an error if the loop stops before it has closed.
        while build is workflow and len(asyncio.all_tasks()) > 1:
            await asyncio.sleep(0)

    asyncio.run(main())

    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
    spans = [span for span in wire.spans() if span["chainslo.kind"] != "heartbeat"]
    assert [span["chainslo.outcome"] for span in spans] == ["completed"] * (5 if build else 2)
