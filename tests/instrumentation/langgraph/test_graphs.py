"""Graphs that run to an end, one way or another, in one call."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.runnables import RunnableLambda
from langgraph.cache.memory import InMemoryCache
from langgraph.errors import (
    GraphDrained,
    GraphRecursionError,
    InvalidUpdateError,
    NodeTimeoutError,
)
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.runtime import RunControl
from langgraph.types import CachePolicy, Command, Send
from typing_extensions import TypedDict

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    RETRY,
    as_task,
    ask,
    asks,
    boom,
    builder,
    fan,
    flaky,
    hang,
    line,
    model,
    ok,
)

cases = Cases()


async def drain(stream):
    return [chunk async for chunk in stream]


ENTRY_POINTS = [
    lambda graph: graph.invoke({}),
    lambda graph: graph.invoke({}, version="v2"),
    lambda graph: asyncio.run(graph.ainvoke({})),
    lambda graph: list(graph.stream({})),
    lambda graph: list(graph.stream(input={}, stream_mode="messages", subgraphs=True)),
    lambda graph: asyncio.run(drain(graph.astream({}))),
    lambda graph: asyncio.run(drain(graph.astream({}, stream_mode="messages"))),
    lambda graph: asyncio.run(drain(graph.astream_events({}, version="v2"))),
    lambda graph: graph.batch([{}]),
    lambda graph: asyncio.run(graph.abatch([{}])),
    lambda graph: (RunnableLambda(dict) | graph).invoke({}),
    lambda graph: graph.invoke({}, {"callbacks": CallbackManager([])}),
    lambda graph: graph.with_config(callbacks=[BaseCallbackHandler()]).invoke({}),
]
COMPLETED = {"outcome": "completed", "steps": ["a", "b", "b/c"], "models": ["a", "b/c"]}
FAILED = {"outcome": "failed", "stopped_at": "b/c", "error_type": "ValueError"}


@cases.add(runs=[COMPLETED] * len(ENTRY_POINTS))
def every_entry_point_gives_the_same_run(chain):
    for enter in ENTRY_POINTS:
        enter(line(chain, a=asks(model()), b=line(c=asks(model()))))


@cases.add(runs=[FAILED] * len(ENTRY_POINTS))
def every_entry_point_gives_the_same_failure(chain):
    for enter in ENTRY_POINTS:
        with pytest.raises(ValueError, match="boom"):
            enter(line(chain, a=ok, b=line(c=boom), d=ok))


@cases.add(runs=[{"outcome": "waiting", "stopped_at": "b/c"}] * len(ENTRY_POINTS))
def every_entry_point_gives_the_same_pause(chain):
    for enter in ENTRY_POINTS:
        enter(line(chain, a=ok, b=line(c=ask), d=ok))


@cases.add(runs=[{"outcome": "completed", "steps": ["a", "b"]}] * 8)
async def each_input_of_a_batch_is_a_run(chain):
    graph = line(chain, a=ok, b=ok)
    graph.batch([{}] * 4)
    await graph.abatch([{}] * 4)


@cases.add(outcome="completed", attempts=1, steps=["a:failed", "a:failed", "a", "b"])
def a_retried_node(chain):
    line(chain, a=(flaky(2), {"retry_policy": RETRY}), b=ok).invoke({})


@cases.add(outcome="failed", stopped_at="a", steps=["a:failed"] * 3)
def a_node_that_runs_out_of_retries(chain):
    with pytest.raises(ValueError, match="boom"):
        line(chain, a=(boom, {"retry_policy": RETRY}), b=ok).invoke({})


@cases.add(outcome="completed", steps=["a:failed"])
def a_node_with_an_error_handler(chain):
    line(chain, a=(boom, {"error_handler": ok})).invoke({})


@cases.add(outcome="failed", stopped_at="a", error_type="KeyError")
def an_error_handler_that_raises(chain):
    with pytest.raises(KeyError):
        line(chain, a=(boom, {"error_handler": lambda state: state["missing"]})).invoke({})


@cases.add(outcome="completed", steps=["a", "a/inner:failed"])
def a_node_that_catches_its_subgraphs_error(chain):
    def careful(state):
        with pytest.raises(ValueError, match="boom"):
            line(inner=boom).invoke({})

    line(chain, a=careful).invoke({})


@cases.add(outcome="failed", stopped_at="a/inner", error_type="RuntimeError")
def a_node_that_wraps_its_subgraphs_error(chain):
    def wraps(state):
        try:
            line("named", inner=boom).invoke({})
        except ValueError as error:
            raise RuntimeError from error

    with pytest.raises(RuntimeError):
        line(chain, a=wraps).invoke({})


@cases.add(outcome="failed", stopped_at="bad", steps={"slow:cancelled", "bad:failed"})
async def a_cancelled_sibling_is_not_blamed(chain):
    started = asyncio.Event()

    async def slow(state):
        started.set()
        await hang(state)

    async def bad(state):
        await started.wait()
        boom(state)

    with pytest.raises(ValueError, match="boom"):
        await fan(chain, slow=slow, bad=bad).ainvoke({})


@cases.add(outcome="completed", steps=["work", "work", "work", "merge"], runaway=False)
def send_branches(chain):
    graph = builder(work=ok, merge=ok).add_edge("work", "merge")
    graph.add_conditional_edges(START, lambda state: [Send("work", {}) for _ in range(3)])
    graph.compile(name=chain).invoke({})


@cases.add(outcome="failed", stopped_at="a", error_type="ValueError")
def a_router_that_raises(chain):
    graph = builder(a=ok, b=ok).add_edge(START, "a").add_conditional_edges("a", boom)
    with pytest.raises(ValueError, match="boom"):
        graph.compile(name=chain).invoke({})


@cases.add(outcome="failed", error_type="InvalidUpdateError")
def an_update_that_the_graph_refuses(chain):
    graph = StateGraph(TypedDict("Single", {"value": int}))
    for name in "ab":
        graph.add_node(name, lambda state: {"value": 1}).add_edge(START, name)
    with pytest.raises(InvalidUpdateError):
        graph.compile(name=chain).invoke({"value": 0})


@cases.add(outcome="completed", steps=["a", "a/inner", "b"])
def a_hand_off_to_the_parent_graph(chain):
    inner = line(inner=lambda state: Command(goto="b", graph=Command.PARENT))
    builder(a=inner, b=ok).add_edge(START, "a").compile(name=chain).invoke({})


@cases.add(
    runs=[{"outcome": "completed", "steps": ["a", "b"]}] * 3, rules={"required_steps": ["a"]}
)
async def a_cached_node_is_not_a_skipped_step(chain):
    ran = []
    cached = (lambda state: ran.append(1) or ok(state), {"cache_policy": CachePolicy()})
    graph = line(chain, {"cache": InMemoryCache()}, a=cached, b=ok)
    graph.invoke({})
    graph.invoke({})
    await graph.ainvoke({})
    assert ran == [1]


@cases.add(outcome="incomplete", stopped_at="notify", rules={"required_steps": ["notify"]})
def a_route_that_skips_a_required_step(chain):
    graph = builder(a=ok, notify=ok).add_edge(START, "a")
    graph.add_conditional_edges("a", lambda state: "__end__").compile(name=chain).invoke({})


@cases.add(outcome="limited", stopped_at="b", error_type="GraphRecursionError")
def the_recursion_limit(chain):
    graph = builder(a=ok, b=ok).add_edge(START, "a").add_edge("a", "b").add_edge("b", "a")
    with pytest.raises(GraphRecursionError):
        graph.compile(name=chain).invoke({}, {"recursion_limit": 5})


@cases.add(outcome="limited", stopped_at="b", steps=["a", "b"])
def the_recursion_limit_when_all_work_is_done(chain):
    with pytest.raises(GraphRecursionError):
        line(chain, a=ok, b=ok).invoke({}, {"recursion_limit": 2})


@cases.add(outcome="limited", stopped_at="outer/spin")
def the_recursion_limit_of_a_subgraph(chain):
    inner = builder(spin=ok).add_edge(START, "spin").add_edge("spin", "spin").compile()
    with pytest.raises(GraphRecursionError):
        line(chain, outer=inner).invoke({}, {"recursion_limit": 5})


@cases.add(outcome="limited", stopped_at="late", error_type="NodeTimeoutError")
async def a_node_that_times_out_beside_another(chain):
    with pytest.raises(NodeTimeoutError):
        await fan(chain, early=hang, late=(hang, {"timeout": 0.05})).ainvoke({})


@cases.add(outcome="limited", stopped_at="a", error_type="TimeoutError")
async def a_step_timeout(chain):
    graph = line(chain, a=hang)
    graph.step_timeout = 0.05
    with pytest.raises(TimeoutError):
        await graph.ainvoke({})


@cases.add(outcome="failed", stopped_at="a", error_type="TimeoutError")
def a_nodes_own_timeout_error_is_a_failure(chain):
    def slow_api(state):
        raise TimeoutError("Timed out")

    with pytest.raises(TimeoutError):
        line(chain, a=slow_api).invoke({})


@cases.add(outcome="failed", stopped_at="a", error_type="NodeCancelledError")
def a_node_that_raises_cancelled_error_by_itself(chain):
    def confused(state):
        raise asyncio.CancelledError

    with pytest.raises(Exception, match="CancelledError"):
        line(chain, a=confused).invoke({})


@cases.add(outcome="cancelled", stopped_at="b")
def a_drain(chain):
    control = RunControl()
    with pytest.raises(GraphDrained):
        line(chain, a=lambda state: control.request_drain(), b=ok).invoke({}, control=control)


@cases.add(outcome="cancelled", stopped_at="a")
def ctrl_c(chain):
    def interrupted(state):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        line(chain, a=interrupted).invoke({})


@cases.add(outcome="completed", steps=["fetch", "fetch", "write", "write/check"])
def the_functional_api_is_named_after_its_function(chain):
    fetch, check = as_task("fetch", ok), as_task("check", ok)
    write = task(name="write")(lambda state: check(state).result())

    @entrypoint()
    def functional_report(state):
        return [fetch(state).result(), fetch(state).result(), write(state).result()]

    functional_report.invoke({})
    return "functional_report"


@cases.add(outcome="failed", stopped_at="write", steps=["fetch:failed", "fetch", "write:failed"])
async def a_task_that_raises_after_one_that_was_retried(chain):
    once = flaky(1)

    @task(retry_policy=RETRY)
    async def fetch(state):
        return once(state)

    @task
    async def write(state):
        boom(state)

    @entrypoint()
    async def workflow(state):
        return await write(await fetch(state))

    with pytest.raises(ValueError, match="boom"):
        await workflow.ainvoke({}, {"run_name": chain})


@cases.add(outcome="failed", stopped_at="workflow", steps=["fetch"])
def an_entrypoint_that_raises_outside_any_task(chain):
    fetch = as_task("fetch", ok)

    @entrypoint()
    def workflow(state):
        boom(fetch(state).result())

    with pytest.raises(ValueError, match="boom"):
        workflow.with_config(run_name=chain).invoke({})


@cases.add(runs=[{"steps": ["fetch"]}] * 2)
def a_cached_task(chain):
    fetch = as_task("fetch", ok, cache_policy=CachePolicy())

    @entrypoint(cache=InMemoryCache())
    def workflow(state):
        return fetch(state).result()

    for _ in range(2):
        workflow.invoke({}, {"run_name": chain})


@cases.add(outcome="completed", steps=["only_in_this_case"])
def an_unnamed_graph_is_named_after_its_service_and_first_node(chain):
    line(only_in_this_case=ok).invoke({})
    return "tests:only_in_this_case"


@cases.add(outcome="completed", steps=["a"])
def a_runnable_with_its_nodes_name_is_no_second_step(chain):
    line(chain, a=lambda state: RunnableLambda(ok, name="a").invoke(state)).invoke({})


@cases.add(steps=["a", "a/threaded", "a/pooled"], models=["a/threaded", "a/pooled"])
def graphs_in_raw_threads_belong_to_their_node(chain):
    def node(state):
        worker = threading.Thread(target=line(threaded=asks(model())).invoke, args=({},))
        worker.start()
        worker.join()
        with ThreadPoolExecutor() as pool:
            pool.submit(line(pooled=asks(model())).invoke, {}).result()

    line(chain, a=node).invoke({})


@cases.add(runs=[{"steps": ["a", "a/parse", "a/parse/audit"], "tools": ["save"]}] * 3)
async def plain_steps_and_chains_nest_in_a_node(chain):
    def node(state):
        with chainslo.step("parse"), chainslo.chain("audit"), chainslo.tool("save"):
            assert chainslo.current_run().chain == chain

    graph = line(chain, a=node)
    graph.invoke({})
    await graph.ainvoke({})
    await drain(graph.astream_events({}, version="v2"))


@cases.add(outcome="failed", stopped_at="a", steps=["a:failed", "b"])
def a_node_that_fails_the_run_without_raising(chain):
    line(chain, a=lambda state: chainslo.current_run().fail("empty"), b=ok).invoke({})


@cases.add(outcome="completed", attempts=1, steps=["a", "b", "save"], framework="langgraph")
def chain_names_the_run_and_keeps_steps_at_the_top(chain):
    with chainslo.chain(chain):
        line("first", a=ok).invoke({})
        line("second", b=ok).invoke({})
        with chainslo.step("save"):
            pass


@cases.add(outcome="completed", steps=["a:failed", "fallback"])
def a_graphs_error_that_the_chain_handles(chain):
    with chainslo.chain(chain):
        with pytest.raises(ValueError, match="boom"):
            line(a=boom).invoke({})
        with chainslo.step("fallback"):
            pass


@cases.add(outcome="failed", stopped_at="a")
def a_graphs_error_that_leaves_the_chain(chain):
    with pytest.raises(ValueError, match="boom"), chainslo.chain(chain):
        line(a=boom).invoke({})


@cases.add(runs=[{"outcome": "limited", "stopped_at": "b"}, {"outcome": "completed"}])
def a_cap_counts_only_in_the_chains_last_graph_call(chain):
    for retry in (False, True):
        with chainslo.chain(chain):
            with pytest.raises(GraphRecursionError):
                line(a=ok, b=ok).invoke({}, {"recursion_limit": 1})
            if retry:
                line(c=ok).invoke({})


test_case = cases.test()
