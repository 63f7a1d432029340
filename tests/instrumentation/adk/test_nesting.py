"""ADK inside other code that makes runs, and the reverse."""

from typing import TypedDict

import pytest
from google.adk import Agent
from google.adk.agents import BaseAgent
from google.adk.models import BaseLlm
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy

import chainslo
from chainslo import Budget, BudgetExceeded
from tests.instrumentation.adk.scripted import (
    Chat,
    agent,
    blocked,
    call,
    cashier,
    lookup,
    run,
    sequence,
    text,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()


class State(TypedDict, total=False):
    answer: str


def graph(name, function, **options):
    builder = StateGraph(State).add_node(function, **options)
    return builder.add_edge(START, function.__name__).compile(name=name)


def chat_model():
    counts = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    return GenericFakeChatModel(messages=iter([AIMessage("done", usage_metadata=counts)]))


@cases.add(outcome="completed", framework="adk", steps=["a", "b", "report"], model_calls=2)
async def inside_a_chain_block_its_steps_stay_top_level(chain):
    with chainslo.chain(chain):
        await run(sequence("root", agent("a"), agent("b")))
        with chainslo.step("report"):
            pass


@cases.add(runs=[{"outcome": "failed", "stopped_at": "a"}, {"outcome": "waiting"}])
async def a_block_or_a_pause_decides_the_chain_block(chain):
    for root in (sequence("root", agent("a", blocked())), cashier("root")):
        with chainslo.chain(chain):
            await run(root)


@cases.add(outcome="completed", attempts=2)
async def a_run_id_joins_two_invocations(chain):
    for script in (blocked(), "done"):
        with chainslo.chain(chain, run_id="order-7"):
            await run(agent("root", script))


class Custom(BaseAgent):
    async def _run_async_impl(self, ctx):
        with chainslo.step("prepare"):
            async for event in self.sub_agents[0].run_async(ctx):
                yield event


@cases.add(outcome="completed", steps=["prepare", "prepare/a", "prepare/a/query"])
async def plain_steps_in_a_custom_agent_and_in_a_tool(chain):
    def search():
        with chainslo.step("query"):
            return "found"

    await run(Custom(name=chain, sub_agents=[agent("a", call("search"), "done", tools=[search])]))


@cases.add(framework="langgraph", outcome="completed", steps=["ask", "ask/team", "ask/team/a"])
async def inside_a_langgraph_node(chain):
    async def ask(state):
        await run(sequence("team", agent("a")))

    await graph(chain, ask).ainvoke({})


@cases.add(outcome="failed", stopped_at="ask/team/a", error_type="SAFETY")
def a_block_inside_a_sync_langgraph_node(chain):
    def ask(state):
        list(Chat(sequence("team", agent("a", blocked()))).stream_sync())

    graph(chain, ask).invoke({})


@cases.add(outcome="limited", cap="max_model_calls", model_calls=2, stopped_at="ask/spin")
def a_budget_through_adks_thread_and_langgraphs_retries(chain):
    def ask(state):
        list(Chat(agent("spin", call("lookup"), tools=[lookup])).stream_sync())

    retrying = graph("outer", ask, retry_policy=RetryPolicy(initial_interval=0, retry_on=Exception))
    with chainslo.chain(chain, budget=Budget(max_model_calls=2)), pytest.raises(BudgetExceeded):
        retrying.invoke({})


@cases.add(
    framework="adk",
    steps=["research", "research/inner", "research/inner/think", "write"],
    model_calls=2,
    input_tokens=107,
)
async def a_graph_inside_a_workflow_node(chain):
    def think(state):
        chat_model().invoke("hello")

    async def research():
        await graph("inner", think).ainvoke({})
        return "notes"

    await run(workflow(chain, research, agent("write")))


@cases.add(outcome="failed", stopped_at="inner/think", error_type="KeyError")
async def a_graph_that_fails_inside_a_tool(chain):
    def think(state):
        raise KeyError

    def research():
        return graph("inner", think).invoke({})

    with pytest.raises(KeyError):
        await run(agent(chain, call("research"), tools=[research]))


@cases.add(model_calls=1, model_errors=0, input_tokens=7)
async def a_model_that_forwards_to_langchain_counts_once(chain):
    class Bridge(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            yield text((await chat_model().ainvoke("hello")).text, usage_metadata=None)

    await run(Agent(name=chain, model=Bridge(model="bridge")))


test_case = cases.test()
