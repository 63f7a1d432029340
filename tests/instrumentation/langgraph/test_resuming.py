"""Runs that take more than one call."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.func import entrypoint
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt
from pydantic import BaseModel, ValidationError

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    State,
    as_task,
    ask,
    asks,
    boom,
    fan,
    flaky,
    line,
    model,
    ok,
    saved_line,
    thread,
)

cases = Cases()
YES = Command(resume="yes")


@cases.add(outcome="waiting", stopped_at="b", error_type=None, steps=["a", "b:waiting"])
def an_interrupt(chain):
    saved_line(chain, a=ok, b=ask).invoke({}, thread())


@cases.add(runs=[{"outcome": "completed", "attempts": 2, "input_tokens": 200}] * 4)
async def a_resumed_interrupt_is_one_run_with_the_cost_of_both_parts(chain):
    graph = saved_line(chain, a=asks(model()), b=ask, c=asks(model()))
    for durability in ("sync", "exit"):
        graph.invoke({}, config := thread(), durability=durability)
        await graph.ainvoke(YES, config, durability=durability)
        await graph.ainvoke({}, config := thread(), durability=durability)
        graph.invoke(YES, config, durability=durability)


@cases.add(outcome="completed", attempts=3, steps=["a:waiting", "a:waiting", "a"])
def a_node_that_pauses_twice(chain):
    graph = saved_line(chain, a=lambda state: {"log": [interrupt(1), interrupt(2)]})
    config = thread()
    for given in ({}, YES, YES):
        graph.invoke(given, config)


@cases.add(outcome="completed", attempts=2, steps=["a:waiting", "a/b:waiting", "a", "a/b"])
def an_interrupt_in_a_subgraph(chain):
    graph = saved_line(chain, a=line(b=ask))
    graph.invoke({}, config := thread())
    graph.invoke(YES, config)


@cases.add(outcome="waiting", stopped_at="b", attempts=2)
def parallel_interrupts_of_which_one_is_answered(chain):
    graph = fan(chain, {"checkpointer": InMemorySaver()}, a=ask, b=ask)
    graph.invoke({}, config := thread())
    (first,) = next(task for task in graph.get_state(config).tasks if task.name == "a").interrupts
    graph.invoke(Command(resume={first.id: "yes"}), config)


@cases.add(runs=[{"outcome": "waiting", "stopped_at": "review"}] * 2)
def a_later_branch_of_the_same_name_does_not_undo_a_pause(chain):
    def review(item):
        return ask(item) if item["is_risky"] else ok(item)

    items = [{"is_risky": True}, {"is_risky": False}]
    graph = StateGraph(State).add_node(review)
    graph.add_conditional_edges(START, lambda state: [Send("review", item) for item in items])
    graph.compile(name=chain).invoke({}, {"max_concurrency": 1})

    @entrypoint(checkpointer=InMemorySaver())
    def workflow(state):
        risky = as_task("review", review)(items[0])
        risky.exception()
        return [as_task("review", review)(items[1]).result(), risky.result()]

    workflow.invoke({}, thread(run_name=chain))


@cases.add(outcome="failed", stopped_at="b")
def a_failure_beside_an_interrupt(chain):
    with pytest.raises(ValueError, match="boom"):
        fan(chain, {"checkpointer": InMemorySaver()}, a=ask, b=boom).invoke({}, thread())


@cases.add(outcome="waiting", stopped_at="a", attempts=2)
def an_answer_that_fails_validation_leaves_the_run_paused(chain):
    class Approval(BaseModel):
        amount: int

    graph = saved_line(chain, a=lambda state: interrupt("?", response_schema=Approval) and None)
    graph.invoke({}, config := thread())
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"amount": "many"}), config)


@cases.add(runs=[{"outcome": "waiting", "stopped_at": "b", "steps": ["a"]}] * 3)
def breakpoints(chain):
    saved_line(chain, {"interrupt_before": ["b"]}, a=ok, b=ok).invoke({}, thread())
    saved_line(chain, {"interrupt_after": ["a"]}, a=ok, b=ok).invoke({}, thread())
    graph = saved_line(chain, a=ok, b=ok)
    list(graph.stream({}, thread(), interrupt_before=["b"], stream_mode="messages"))


@cases.add(outcome="waiting", stopped_at="outer/b")
def a_breakpoint_in_a_subgraph(chain):
    saved_line(chain, outer=line(None, {"interrupt_before": ["b"]}, a=ok, b=ok)).invoke(
        {}, thread()
    )


@cases.add(outcome="completed", attempts=1)
def a_breakpoint_after_the_last_node_leaves_nothing_to_wait_for(chain):
    graph = saved_line(chain, {"interrupt_after": ["a"]}, a=ok)
    graph.invoke({}, config := thread())
    graph.invoke(None, config)


@cases.add(runs=[{"outcome": "completed", "attempts": 2, "steps": ["a", "b"]}] * 3)
async def state_that_is_edited_at_a_breakpoint(chain):
    graph = saved_line(chain, {"interrupt_before": ["b"]}, a=ok, b=ok)
    for resume in ("thread", "checkpoint", "async"):
        graph.invoke({}, config := thread())
        graph.update_state(config, {"log": ["one"]})
        edited = graph.update_state(config, {"log": ["two"]})
        if resume == "async":
            await graph.ainvoke(None, config)
        else:
            graph.invoke(None, edited if resume == "checkpoint" else config)


@cases.add(outcome="completed", attempts=2)
def an_edit_that_stands_in_for_the_last_step(chain):
    graph = saved_line(chain, {"interrupt_before": ["b"]}, a=ok, b=ok)
    graph.invoke({}, config := thread())
    graph.update_state(config, {"log": ["by hand"]}, as_node="b")
    graph.invoke(None, config)


@cases.add(outcome="completed", attempts=2)
def an_edit_of_a_paused_subgraph(chain):
    graph = saved_line(chain, outer=line(None, {"interrupt_before": ["b"]}, a=ok, b=ok))
    graph.invoke({}, config := thread())
    inner = graph.get_state(config, subgraphs=True).tasks[0].state.config
    graph.update_state(inner, {"log": ["edit"]})
    graph.invoke(None, config)


@cases.add(outcome="completed", attempts=2, steps=["a", "b:failed", "b"], stopped_at=None)
def resuming_after_an_error(chain):
    graph = saved_line(chain, a=ok, b=flaky(1))
    with pytest.raises(ValueError, match="boom"):
        graph.invoke({}, config := thread())
    graph.invoke(None, config)


@cases.add(outcome="completed", attempts=2)
def resuming_after_the_recursion_limit(chain):
    graph, config = saved_line(chain, a=ok, b=ok, c=ok), thread()
    with pytest.raises(GraphRecursionError):
        graph.invoke({}, {**config, "recursion_limit": 2})
    graph.invoke(None, config)


@cases.add(outcome="completed", attempts=2, rules={"required_steps": ["a", "c"]})
def required_steps_may_lie_in_different_attempts(chain):
    graph = saved_line(chain, a=ok, b=ask, c=ok)
    graph.invoke({}, config := thread())
    graph.invoke(YES, config)


@cases.add(outcome="completed", attempts=2, steps=["fetch", "review:waiting", "review"])
def an_interrupt_in_the_functional_api(chain):
    fetch, review = as_task("fetch", ok), as_task("review", ask)

    @entrypoint(checkpointer=InMemorySaver())
    def workflow(state):
        return review(fetch(state).result()).result()

    workflow.invoke({}, config := thread(run_name=chain))
    workflow.invoke(YES, config)


@cases.add(runs=[{"outcome": "completed", "attempts": 1}] * 2)
def each_turn_of_a_conversation_is_a_run(chain):
    graph = saved_line(chain, a=ok)
    graph.invoke({}, config := thread())
    assert graph.invoke({"log": ["next"]}, config) == {"log": ["ok", "next", "ok"]}


@cases.add(outcome="completed", attempts=2)
def calls_that_run_nothing_are_no_runs(chain):
    graph = saved_line(chain, a=ask)
    graph.invoke({}, config := thread())
    graph.invoke(YES, config)
    graph.invoke(YES, config)
    asyncio.run(graph.ainvoke(None, config))
    list(graph.stream(None, config))
    with chainslo.chain(chain):
        graph.invoke(None, config)


@cases.add(runs=[{"steps": ["a", "b"]}, {"steps": ["b"], "attempts": 1}])
def a_command_that_restarts_a_finished_thread_is_a_new_run(chain):
    graph = saved_line(chain, a=ok, b=ok)
    graph.invoke({}, config := thread())
    graph.invoke(Command(goto="b"), config)


@cases.add(runs=[{"outcome": "cancelled", "stopped_at": "a"}, {"outcome": "waiting"}] * 2)
async def new_input_cancels_a_paused_run(chain):
    graph = saved_line(chain, a=ask)
    graph.invoke({}, config := thread())
    graph.invoke({"log": ["never mind"]}, config)
    await graph.ainvoke({}, config := thread())
    await graph.ainvoke({"log": ["never mind"]}, config)


@cases.add(runs=[{"outcome": "cancelled"}, {"outcome": "waiting"}] * 2)
async def new_input_cancels_a_paused_run_that_was_edited(chain):
    graph = saved_line(chain, {"interrupt_before": ["b"]}, a=ok, b=ok)
    for is_async in (False, True):
        graph.invoke({}, config := thread())
        graph.update_state(config, {"log": ["edit"]})
        await graph.ainvoke({}, config) if is_async else graph.invoke({}, config)


@cases.add(runs=[{"outcome": "failed"}, {"outcome": "completed"}])
def new_input_leaves_a_failed_run_failed(chain):
    graph = saved_line(chain, a=flaky(1))
    with pytest.raises(ValueError, match="boom"):
        graph.invoke({}, config := thread())
    graph.invoke({}, config)


@cases.add(runs=[{"steps": ["a", "b"], "attempts": 1}] + [{"steps": ["b"], "attempts": 1}] * 2)
def time_travel_is_a_new_run(chain):
    graph = saved_line(chain, a=ok, b=ok)
    graph.invoke({}, config := thread())
    before_b = next(past for past in graph.get_state_history(config) if past.next == ("b",))
    graph.invoke(None, before_b.config)
    graph.invoke(None, graph.update_state(before_b.config, {"log": ["fork"]}))


@cases.add(runs=[{"outcome": "cancelled"}, {"outcome": "waiting", "steps": ["b", "c:waiting"]}])
def time_travel_cancels_the_paused_run_that_it_leaves_behind(chain):
    graph = saved_line(chain, a=ok, b=ok, c=ask)
    graph.invoke({}, config := thread())
    before_b = next(past for past in graph.get_state_history(config) if past.next == ("b",))
    graph.invoke(None, before_b.config)


@cases.add(outcome="completed", attempts=2)
def a_thread_id_that_is_bound_to_the_graph_or_not_text(chain):
    graph = saved_line(chain, a=ask).with_config(configurable={"thread_id": 7})
    graph.invoke({})
    graph.invoke(YES)


@cases.add(outcome="failed", error_type="ValueError")
def a_resume_without_a_config_gets_langgraphs_own_error(chain):
    with pytest.raises(ValueError, match="Checkpointer requires"):
        saved_line(chain, a=ask).invoke(YES)


@cases.add(outcome="waiting", stopped_at="a")
def a_pause_inside_chain(chain):
    with chainslo.chain(chain):
        saved_line(a=ask).invoke({}, thread())


@cases.add(outcome="completed", attempts=1, steps=["a:waiting", "a"])
def a_pause_that_is_answered_inside_the_same_chain(chain):
    graph = saved_line(a=ask)
    with chainslo.chain(chain):
        graph.invoke({}, config := thread())
        graph.invoke(YES, config)


@cases.add(runs=[{"outcome": "completed", "attempts": 2}] * 3)
def a_resume_continues_the_run_in_or_out_of_chain(chain):
    graph = saved_line("inner", a=ask)
    for run_id, wrapped in ((None, True), (None, False), ("order-1", False)):
        with chainslo.chain(chain, run_id=run_id):
            graph.invoke({}, config := thread())
        (chainslo.chain(chain)(graph.invoke) if wrapped else graph.invoke)(YES, config)


@cases.add(runs=[{"outcome": "completed", "attempts": 2}, {"outcome": "completed"}])
def a_paused_run_is_not_left_waiting_when_a_run_with_another_id_resumes_it(chain):
    graph, config = saved_line(a=ask), thread()
    for run_id, given in (("request-1", {}), ("request-2", YES)):
        with chainslo.chain(chain, run_id=run_id):
            graph.invoke(given, config)


@cases.add(outcome="completed", steps=["a", "a/inner:waiting", "b"])
def a_pause_on_another_thread_does_not_pause_the_graph_around_it(chain):
    other = saved_line(inner=ask)
    line(chain, a=lambda state: other.invoke({}, thread()) and None, b=ok).invoke({})


test_case = cases.test()


def test_a_pause_is_no_error(wire):
    saved_line("paused", a=ask).invoke({}, {"configurable": {"thread_id": "t-1"}})
    step, attempt = wire.spans("step") + wire.spans("attempt")
    assert not any(span["is_error"] or "error.type" in span for span in (step, attempt))
    assert attempt["gen_ai.conversation.id"] == "t-1"


def test_new_input_costs_no_extra_checkpoint_read_and_leaves_the_config_alone(wire):
    reads = []

    class Counting(InMemorySaver):
        def get_tuple(self, config):
            reads.append(config)
            return super().get_tuple(config)

    config = {"configurable": {"thread_id": "1"}, "metadata": {"own": 1}, "callbacks": []}
    line(None, {"checkpointer": Counting()}, a=ok).invoke({}, config)
    assert len(reads) == 1
    assert config == {"configurable": {"thread_id": "1"}, "metadata": {"own": 1}, "callbacks": []}
