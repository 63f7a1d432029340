"""Callers that leave or cancel."""

import asyncio
import gc
import logging
import threading
import time

import pytest
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint
from langgraph.graph import START
from langgraph.types import Command, Send

import chainslo
from chainslo._tracker import observer
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    as_task,
    ask,
    asks,
    boom,
    builder,
    hang,
    line,
    model,
    ok,
    saved_line,
    says,
    thread,
)

cases = Cases()


def leave_at(key, graph, config=None, **options):
    for chunk in graph.stream({}, config, **options):
        if key in chunk:
            return
    raise AssertionError(f"{key} never came")


async def aleave_at(key, graph, config=None, **options):
    async for chunk in graph.astream({}, config, **options):
        if key in chunk:
            return
    raise AssertionError(f"{key} never came")


def leave_both_ways(key, graph, config=lambda: None):
    leave_at(key, graph, config())
    asyncio.run(aleave_at(key, graph, config()))


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "b", "steps": ["a"]}] * 2)
def leaving_while_work_remains(chain):
    leave_both_ways("a", line(chain, a=ok, b=ok))


@cases.add(runs=[{"outcome": "completed", "steps": ["a", "b"]}] * 2)
def leaving_after_the_last_result(chain):
    leave_both_ways("b", line(chain, a=ok, b=ok))


@cases.add(outcome="completed")
def leaving_at_the_last_value(chain):
    for values in line(chain, a=ok, b=ok).stream({}, stream_mode="values"):
        if len(values.get("log", [])) == 2:
            break


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "work"}] * 2)
def leaving_before_send_branches(chain):
    graph = builder(plan=ok, work=ok).add_edge(START, "plan")
    graph.add_conditional_edges("plan", lambda state: [Send("work", {})])
    leave_both_ways("plan", graph.compile(name=chain))


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "last"}, {"outcome": "completed"}])
def leaving_before_and_after_a_deferred_node(chain):
    graph = builder(a=ok, b=ok, last=(ok, {"defer": True})).add_edge(START, "a")
    graph = graph.add_edge("a", "b").add_edge("a", "last").compile(name=chain)
    leave_at("b", graph)
    leave_at("last", graph)


@cases.add(runs=[{"outcome": "waiting", "stopped_at": "b"}] * 2)
def leaving_at_an_interrupt(chain):
    leave_both_ways("__interrupt__", saved_line(chain, a=ok, b=ask, c=ok), thread)


@cases.add(runs=[{"outcome": "waiting", "stopped_at": "b"}] * 2)
def leaving_at_a_breakpoint(chain):
    graph = saved_line(chain, {"interrupt_before": ["b"]}, a=ok, b=ok)
    leave_both_ways("__interrupt__", graph, thread)


@cases.add(outcome="completed", attempts=2)
def resuming_after_leaving_at_an_interrupt(chain):
    graph, config = saved_line(chain, a=ask, b=ok), thread()
    leave_at("__interrupt__", graph, config)
    graph.invoke(Command(resume="yes"), config)


@cases.add(outcome="completed", attempts=2, steps=["a", "b"])
def resuming_after_leaving_early(chain):
    graph, config = saved_line(chain, a=ok, b=ok), thread()
    leave_at("a", graph, config)
    graph.invoke(None, config)


@cases.add(outcome="failed", stopped_at="a", error_type="ValueError")
def leaving_at_the_report_of_an_error(chain):
    for chunk in line(chain, a=boom).stream({}, stream_mode="tasks"):
        if chunk.get("error"):
            break


@cases.add(runs=[{"outcome": "cancelled"}, {"outcome": "completed"}])
def leaving_an_entrypoint_before_and_after_its_result(chain):
    fetch = as_task("fetch", ok)

    @entrypoint()
    async def blocked(state):
        get_stream_writer()({"progress": 1})
        await hang(state)

    @entrypoint()
    def workflow(state):
        return fetch(state).result()

    asyncio.run(aleave_at("progress", blocked, {"run_name": chain}, stream_mode="custom"))
    leave_at("workflow", workflow, {"run_name": chain})


@cases.add(runs=[])
def a_stream_that_nobody_reads(chain):
    line(chain, a=ok).stream({})
    line(chain, a=ok).astream({})


@cases.add(runs=[{"steps": ["a", "b"]}, {"steps": ["c"]}])
def a_run_between_two_reads_of_another_is_its_own(chain):
    stream = line(chain, a=ok, b=ok).stream({})
    next(stream)
    assert chainslo.current_run() is None
    line(chain, c=ok).invoke({})
    list(stream)


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "b"}, {"outcome": "completed"}])
async def a_chain_does_not_wait_for_a_left_stream_to_be_closed(chain):
    for last in "ab":
        async with chainslo.chain(chain):
            await aleave_at(last, line(a=ok, b=ok))


@cases.add(outcome="cancelled", stopped_at="a")
async def a_callers_timeout(chain):
    started = asyncio.Event()

    async def node(state):
        started.set()
        await hang(state)

    running = asyncio.create_task(line(chain, a=node).ainvoke({}))
    await started.wait()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(running, 0)


@cases.add(outcome="cancelled", stopped_at="outer/inner", model_calls=1, input_tokens=100)
async def a_late_answer_adds_cost_but_does_not_complete_a_cancelled_run(chain):
    asked, may_answer = threading.Event(), threading.Event()
    slow = model(lambda: asked.set() or (may_answer.wait(60) and says()))

    async def outer(state):
        return await line(inner=asks(slow)).ainvoke({})

    async def read():
        async for _ in line(chain, outer=outer).astream({}):
            pass

    reading = asyncio.create_task(read())
    await asyncio.to_thread(asked.wait, 60)
    reading.cancel()
    with pytest.raises(asyncio.CancelledError):
        await reading
    may_answer.set()


@cases.add(outcome="cancelled", stopped_at="a", model_calls=0, model_errors=1)
async def a_cancelled_model_call(chain):
    asked = asyncio.Event()

    class Hanging(type(model())):
        async def _agenerate(self, *args, **kwargs):
            asked.set()
            await hang({})

    async def node(state):
        await Hanging(script=[]).ainvoke("hello")

    running = asyncio.create_task(line(chain, a=node).ainvoke({}))
    await asked.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running


test_case = cases.test()


def test_a_stream_still_open_when_its_loop_shuts_down_logs_nothing(wire, caplog):
    kept = []

    async def main():
        kept.append(line("kept", a=ok, b=ok).astream({}))
        await anext(kept[0])

    with caplog.at_level(logging.WARNING):
        asyncio.run(main())
        gc.collect()
    assert caplog.records == []
    assert [span["chainslo.outcome"] for span in wire.spans("attempt")] == ["cancelled"]


def test_streamed_chunks_are_what_they_would_be_without_chainslo(wire):
    def chunks():
        graph = saved_line(a=asks(model()), b=line(c=ok))
        return list(graph.stream({}, thread(), stream_mode=["values", "updates"]))

    instrumented = chunks()
    chainslo.uninstrument()
    assert instrumented == chunks()


@pytest.fixture
def impatient(monkeypatch):
    """A stream counts as idle as soon as its reader has an item."""
    monkeypatch.setattr(observer, "_IDLE_NANOSECONDS", 0)


@pytest.mark.parametrize(("last", "outcome"), [(ok, "completed"), (ask, "waiting")])
def test_a_finished_stream_that_is_kept_ends_its_run(wire, impatient, last, outcome):
    kept = saved_line(a=ok, b=last).stream({}, thread())
    next(kept), next(kept)
    left_at = time.time_ns()

    [attempt] = wire.wait_for("attempt")
    assert attempt["chainslo.outcome"] == outcome
    assert attempt["end"] <= left_at
    assert list(kept) == []
    assert len(wire.spans("attempt")) == 1


@pytest.mark.parametrize(
    "mode", ["updates", "values", "messages", "tasks", "checkpoints", "debug", "custom"]
)
@pytest.mark.parametrize("is_async", [False, True])
async def test_a_slow_reader_loses_nothing(wire, impatient, mode, is_async):
    def report(state):
        get_stream_writer()("working")
        return ok(state)

    graph = saved_line(a=asks(model()), b=line(c=report, d=ok), e=asks(model()))
    options = {"stream_mode": mode, "subgraphs": True}
    # A flush looks at every open attempt, as the passing of time does.
    if is_async:
        async for _ in graph.astream({}, thread(), **options):
            wire.spans()
    else:
        for _ in graph.stream({}, thread(), **options):
            wire.spans()

    [attempt], steps = wire.spans("attempt"), wire.spans("step")
    assert [step["name"] for step in steps] == ["a", "b/c", "b/d", "b", "e"]
    assert {span["chainslo.outcome"] for span in (attempt, *steps)} == {"completed"}
    assert len(wire.spans("model")) == 2
