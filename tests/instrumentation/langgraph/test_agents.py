"""Agents, their middleware, and model and tool calls."""

import asyncio
import sys
import warnings
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
)
from langchain_core.caches import InMemoryCache
from langchain_core.tools import ToolException, tool
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, interrupt

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    QUESTION,
    BreaksMidStream,
    asks,
    builder,
    calls,
    line,
    model,
    ok,
    says,
    thread,
)

cases = Cases()


@tool
def search(query: str) -> str:
    """Search."""
    if query == "raise":
        raise KeyError(query)
    return f"nothing on {query}"


SEARCH = calls("search", query="a")


def agent(chain, llm, *middleware, tools=(search,), **options):
    return create_agent(llm, list(tools), middleware=middleware, name=chain, **options)


def both_ways(make):
    make().invoke(QUESTION)
    asyncio.run(make().ainvoke(QUESTION))


@cases.add(
    runs=[
        {
            "outcome": "completed",
            "steps": ["model", "tools", "model"],
            "tools": ["search"],
            "model_calls": 2,
            "input_tokens": 200,
            "output_tokens": 40,
            "cost_usd": pytest.approx(200 * 0.15e-6 + 40 * 0.6e-6),
        }
    ]
    * 2
)
def middleware_nodes_are_no_steps(chain):
    both_ways(lambda: agent(chain, model(SEARCH, says()), ModelCallLimitMiddleware(run_limit=9)))


@cases.add(runs=[{"outcome": "limited", "stopped_at": "model", "model_calls": 2}] * 2)
def the_silent_model_call_limit(chain):
    both_ways(lambda: agent(chain, model(SEARCH), ModelCallLimitMiddleware(run_limit=2)))


@cases.add(outcome="limited")
def a_subclass_of_the_model_call_limit(chain):
    class Frugal(ModelCallLimitMiddleware):
        pass

    agent(chain, model(SEARCH), Frugal(run_limit=1)).invoke(QUESTION)


@cases.add(outcome="limited", stopped_at="tools", tool_calls=1)
def the_silent_tool_call_limit(chain):
    limit = ToolCallLimitMiddleware(tool_name="search", run_limit=1, exit_behavior="end")
    agent(chain, model(SEARCH), limit).invoke(QUESTION)


@cases.add(runs=[{"outcome": "limited", "stopped_at": step} for step in ("model", "tools")])
def the_loud_call_limits(chain):
    for limit in (ModelCallLimitMiddleware, ToolCallLimitMiddleware):
        with pytest.raises(Exception, match="limit"):
            agent(chain, model(SEARCH), limit(run_limit=1, exit_behavior="error")).invoke(QUESTION)


@cases.add(outcome="completed", tool_calls=1, model_calls=3)
def a_tool_call_limit_that_only_blocks_the_call(chain):
    agent(chain, model(SEARCH, SEARCH, says()), ToolCallLimitMiddleware(run_limit=1)).invoke(
        QUESTION
    )


@cases.add(outcome="limited", stopped_at="agent")
def create_react_agent_out_of_steps(chain):
    with warnings.catch_warnings(action="ignore"):
        graph = create_react_agent(model(SEARCH), [search], name=chain)
    answer = graph.invoke(QUESTION, {"recursion_limit": 4})
    assert answer["messages"][-1].content.startswith("Sorry")


@cases.add(outcome="limited", stopped_at="research/model")
def a_silent_cap_in_a_subgraph(chain):
    capped = agent("capped", model(SEARCH), ModelCallLimitMiddleware(run_limit=1))
    line(chain, research=lambda state: capped.invoke(QUESTION) and None, write=ok).invoke({})


@cases.add(outcome="completed")
def a_capped_agent_that_the_graph_runs_again_with_success(chain):
    capped = agent("capped", model(SEARCH, says()), ModelCallLimitMiddleware(run_limit=1))
    graph = builder(research=lambda state: capped.invoke(QUESTION) and ok(state))
    graph.add_conditional_edges("research", lambda s: "research" if len(s["log"]) < 2 else END)
    graph.add_edge(START, "research").compile(name=chain).invoke({})


def retries():
    return ModelRetryMiddleware(max_retries=1, initial_delay=0)


SWALLOWED = {"outcome": "failed", "stopped_at": "model", "error_type": "ConnectionError"}


@cases.add(runs=[{**SWALLOWED, "model_calls": 0, "model_errors": 2}] * 2)
def an_error_that_the_retry_middleware_turns_into_an_answer(chain):
    both_ways(lambda: agent(chain, model(ConnectionError), retries()))


@cases.add(**SWALLOWED)
def a_swallowed_error_inside_chain(chain):
    with chainslo.chain(chain):
        agent("inner", model(ConnectionError), retries()).invoke(QUESTION)


@cases.add(runs=[{"outcome": "completed", "model_calls": 1, "model_errors": 1}] * 2)
def a_model_that_recovers_or_falls_back(chain):
    agent(chain, model(ConnectionError, says()), retries()).invoke(QUESTION)
    agent(chain, model(ConnectionError), ModelFallbackMiddleware(model())).invoke(QUESTION)


@cases.add(runs=[{"outcome": "failed", "ending": "no_model_answer", "model_errors": 1}] * 2)
def a_model_error_that_the_users_code_handles(chain):
    def node(state):
        try:
            return asks(model(ConnectionError))(state)
        except ConnectionError:
            return {"log": ["default"]}

    @wrap_model_call
    def default_answer(request, handler):
        try:
            return handler(request)
        except ConnectionError:
            return says("default")

    line(chain, a=node).invoke({})
    agent(chain, model(ConnectionError), default_answer).invoke(QUESTION)


@cases.add(
    runs=[
        {"outcome": "failed", "stopped_at": "model", "error_type": reason}
        | {"model_calls": 1, "input_tokens": 6354, "unpriced_calls": 0}
        for reason in ("MALFORMED_FUNCTION_CALL", "content_filter", "length")
    ]
)
def a_blocked_answer_fails_the_run_and_is_priced(chain):
    for reason in ("MALFORMED_FUNCTION_CALL", "content_filter", "length"):
        agent(chain, model(says("", (6354, 0), reason))).invoke(QUESTION)


@cases.add(outcome="limited", ending="answer_cut_off")
def a_truncated_answer(chain):
    agent(chain, model(says("half an ans", finish="length"))).invoke(QUESTION)


@cases.add(outcome="completed", model_calls=2)
def a_blocked_answer_that_a_later_node_makes_up_for(chain):
    line(chain, a=asks(model(says("", finish="SAFETY"))), fallback=asks(model())).invoke({})


@cases.add(outcome="failed", error_type="ConnectionResetError", models=["a:failed"])
def a_model_stream_that_breaks_after_one_chunk(chain):
    graph = line(chain, a=lambda state: list(BreaksMidStream(script=[]).stream("hello")))
    with pytest.raises(ConnectionResetError):
        graph.invoke({})


@cases.add(outcome="failed", stopped_at="tools", error_type="KeyError", tools=["search:failed"])
def a_tool_that_raises(chain):
    with pytest.raises(KeyError):
        agent(chain, model(calls("search", query="raise"))).invoke(QUESTION)


@cases.add(outcome="completed", tools=["search:failed", "search:failed"])
def a_tool_error_that_the_model_is_told_of(chain):
    middleware = ToolRetryMiddleware(max_retries=1, initial_delay=0)
    agent(chain, model(calls("search", query="raise"), says()), middleware).invoke(QUESTION)


@cases.add(outcome="completed", tools=["search:failed", "imagined:failed", "search"])
def bad_arguments_and_an_unknown_tool(chain):
    agent(chain, model(calls("search", wrong=1), calls("imagined"), SEARCH, says())).invoke(
        QUESTION
    )


@cases.add(
    runs=[{"outcome": "incomplete", "stopped_at": "post"}] * 2 + [{"outcome": "completed"}],
    rules={"required_tools": ["post"]},
)
def an_agent_that_never_posted(chain):
    @tool
    def post(channel: str) -> str:
        """Post."""
        if channel == "gone":
            raise ToolException("no such channel")
        return "posted"

    post.handle_tool_error = True
    for script in ([], [calls("post", channel="gone")], [calls("post", channel="ops")]):
        agent(chain, model(*script, says()), tools=[post]).invoke(QUESTION)


@cases.add(outcome="completed", steps=["triage", "triage/model", "triage/tools", "billing"])
def a_tool_that_hands_off_to_the_parent_graph(chain):
    @tool
    def transfer() -> Command:
        """Hand off."""
        return Command(goto="billing", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_node("billing", lambda state: {})
    graph.add_node("triage", agent("first", model(calls("transfer")), tools=[transfer]))
    graph.add_edge(START, "triage").compile(name=chain).invoke(QUESTION)


@cases.add(
    outcome="completed",
    steps=["model", "tools", "tools/helper:failed", "tools/helper/model:failed", "model"],
)
def an_agent_in_a_tool_is_a_step_whose_failure_the_caller_reads(chain):
    @tool
    def delegate() -> str:
        """Ask the helper."""
        return agent("helper", model(ConnectionError), retries()).invoke(QUESTION) and "sorry"

    agent(chain, model(calls("delegate"), says()), tools=[delegate]).invoke(QUESTION)


@cases.add(
    runs=[
        {"outcome": "waiting", "stopped_at": "tools", "attempts": 1},
        {"outcome": "completed", "attempts": 2, "tool_calls": 1},
        {"outcome": "completed", "attempts": 2, "tool_calls": 0},
    ]
)
def an_approval_that_is_pending_given_or_refused(chain):
    for decision in (None, "approve", "reject"):
        approval = HumanInTheLoopMiddleware({"search": True})
        graph = agent(chain, model(SEARCH, says()), approval, checkpointer=InMemorySaver())
        graph.invoke(QUESTION, config := thread())
        if decision:
            graph.invoke(Command(resume={"decisions": [{"type": decision}]}), config)


@cases.add(outcome="completed", attempts=2, tools=["confirm:waiting", "confirm"])
def an_interrupt_inside_a_tool(chain):
    @tool
    def confirm() -> str:
        """Ask a person."""
        return interrupt("sure?")

    llm = model(calls("confirm"), says())
    graph = agent(chain, llm, tools=[confirm], checkpointer=InMemorySaver())
    graph.invoke(QUESTION, config := thread())
    graph.invoke(Command(resume="yes"), config)


@cases.add(runs=[{"runaway": True}, {"runaway": False}])
def the_same_call_again_and_again_is_a_runaway(chain):
    agent(chain, model(*[SEARCH] * 4, says())).invoke(QUESTION)
    agent(chain, model(*(calls("search", query=q) for q in "abcdef"), says())).invoke(QUESTION)


@cases.add(model_calls=3, unpriced_calls=3)
def unknown_usage_or_an_unknown_model_is_not_free(chain):
    no_usage, zeros, unknown = (
        model(says(tokens=None)),
        model(says(tokens=(0, 0))),
        model(model="x"),
    )
    line(chain, a=asks(no_usage), b=asks(zeros), c=asks(unknown)).invoke({})


@cases.add(cost_usd=pytest.approx(100 * 0.15e-6 + 20 * 0.6e-6), unpriced_calls=0)
def a_hit_in_the_llm_cache_is_free(chain):
    cached = asks(model(cache=InMemoryCache()))
    line(chain, a=cached, b=cached).invoke({})


@cases.add(outcome="completed", models=["draft"], tools=["search"], framework="python")
async def langchain_calls_inside_chain_need_no_graph(chain):
    await model().ainvoke("outside any run")
    with chainslo.chain(chain), chainslo.step("draft"):
        await search.ainvoke({"query": "a"})
        await model().ainvoke("hello")


@cases.add(outcome="completed", tools=["lookup:failed"] + ["lookup"] * 4, runaway=True)
async def mcp_tools(chain):
    arguments = [str(Path(__file__).with_name("mcp_server.py"))]
    client = MultiServerMCPClient(
        {"tests": {"transport": "stdio", "command": sys.executable, "args": arguments}}
    )
    llm = model(calls("lookup", key="missing"), *[calls("lookup", key="a")] * 4, says())
    async with client.session("tests") as session:
        await agent(chain, llm, tools=await load_mcp_tools(session)).ainvoke(QUESTION)


test_case = cases.test()
