import itertools
import threading

import pytest
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.tools import tool
from crewai.tools.tool_failure import ToolExecutionFailedError, ToolFailure
from langgraph.graph import START, StateGraph

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.scripts import (
    model,
    pipeline,
    post_to_slack,
    search,
    solo,
    use,
    write_use,
)

cases = Cases()

MUST_POST = {"required_tools": ["post_to_slack"]}
NEVER_POSTED = {"outcome": "incomplete", "stopped_at": "post_to_slack"}


def run(chain, *replies, tools=(search, post_to_slack), native=True, **options):
    llm = model(*replies, "Final Answer: done", native=native)
    return solo(chain, llm, tools=list(tools), **options).kickoff()


@tool("Post to Slack")
def refusing_slack(text: str) -> ToolFailure:
    """Post a message."""
    return ToolFailure(message="no such channel")


@cases.add(runs=[{"outcome": "completed", "tools": ["post_to_slack"]}] * 2, rules=MUST_POST)
def a_tool_has_one_name_however_the_model_calls_it(chain):
    run(chain, use("post_to_slack", text="hi"))
    run(chain, write_use("Post to Slak", text="hi"), native=False)


@cases.add(**NEVER_POSTED, tool_calls=0, rules=MUST_POST)
def an_agent_that_only_says_it_posted(chain):
    run(chain)


@cases.add(**NEVER_POSTED, tools=["post_to_slack:failed"], rules=MUST_POST)
def a_tool_that_raises(chain):
    run(chain, use("post_to_slack", text="boom"))


@cases.add(**NEVER_POSTED, tools=["post_to_slack:failed"] * 3, runaway=False, rules=MUST_POST)
def crewai_retries_a_tool_called_in_prose(chain):
    run(chain, write_use("post_to_slack", text="boom"), native=False)


@cases.add(runs=[NEVER_POSTED] * 3, rules=MUST_POST)
def a_tool_that_returns_its_failure(chain):
    run(chain, use("post_to_slack", text="hi"), tools=[refusing_slack])
    ignoring = {"tools": [refusing_slack], "tool_failure_policy": "ignore"}
    run(chain, use("post_to_slack", text="hi"), **ignoring)
    run(chain, *[write_use("post_to_slack", text="hi")] * 2, native=False, **ignoring)


@cases.add(**NEVER_POSTED, tools=["post_to_slack:failed"], rules=MUST_POST)
def a_tool_that_a_hook_blocks(chain):
    def block(context):
        return False

    register_before_tool_call_hook(block)
    try:
        run(chain, use("post_to_slack", text="hi"))
    finally:
        unregister_before_tool_call_hook(block)


@cases.add(outcome="failed", stopped_at="write", error_type="ToolExecutionFailedError")
def a_failure_under_the_raise_policy(chain):
    with pytest.raises(ToolExecutionFailedError):
        run(chain, use("post_to_slack", text="boom"), tool_failure_policy="raise")


@cases.add(outcome="completed", tools=["search:failed", "fly:failed", "search"])
def requests_that_cannot_be_run(chain):
    garbled = [{"function": {"name": "search", "arguments": "{not json"}}]
    run(chain, garbled, use("fly"), use("search", query="x"))


@cases.add(outcome="completed", tools=["unknown:failed"])
def prose_is_not_taken_for_a_tools_name(chain):
    run(chain, write_use("I will write to Ada about her salary"), native=False)


@cases.add(outcome="completed", runaway=False, tools=["meet"] * 4)
def equal_calls_at_once_are_no_loop(chain):
    together = threading.Barrier(4, timeout=60)

    @tool
    def meet() -> str:
        """Wait for the others."""
        together.wait()
        return "met"

    run(chain, use("meet") * 4, tools=[meet])


@cases.add(
    runs=[{"outcome": "limited", "cap": "repeated_tool_calls", "runaway": True}] * 2,
)
def one_call_over_and_over(chain):
    run(chain, *[use("search", query="x")] * 5)
    run(chain, *[write_use("search", query="x")] * 6, native=False)


@cases.add(outcome="completed", runaway=True)
def two_calls_in_turn_which_crewai_does_not_notice(chain):
    run(chain, *[use("search", query="x"), use("search", query="y")] * 4)


@cases.add(runs=[{"outcome": "completed", "runaway": False, "tool_calls": 6}] * 3)
def pagination_is_no_loop(chain):
    pages = itertools.count()

    @tool
    def next_page() -> str:
        """Read on."""
        return f"page {next(pages)}"

    run(chain, *[use("search", query=f"page {n}") for n in range(6)])
    run(chain, *[write_use("search", query=f"page {n}") for n in range(6)], native=False)
    run(chain, *[use("next_page")] * 6, tools=[next_page])


PLAN = (
    '{"plan": "p", "ready": true, "steps": [{"step_number": 1, "description": "Look",'
    ' "tool_to_use": "search", "depends_on": []}]}'
)


@cases.add(outcome="completed", tools=["search"])
def an_agent_that_plans_announces_its_call_twice(chain):
    run(chain, PLAN, write_use("search", query="x"), native=False, planning=True)


def graph_of(name, node):
    return StateGraph(dict).add_node("node", node).add_edge(START, "node").compile(name=name)


@cases.add(
    outcome="completed",
    framework="langgraph",
    steps=["node", "node/team", "node/team/research", "node/team/write"],
    model_calls=2,
)
def a_crew_inside_langgraph(chain):
    graph_of(chain, lambda state: {"text": pipeline("team").kickoff().raw}).invoke({})


@cases.add(outcome="failed", stopped_at="node/team/write", error_type="KeyError")
async def a_crew_fails_inside_langgraph(chain):
    async def node(state):
        await solo("team", model(KeyError()), max_retry_limit=0).akickoff()

    with pytest.raises(KeyError):
        await graph_of(chain, node).ainvoke({})


@cases.add(
    outcome="completed",
    framework="crewai",
    steps=["write", "write/lookup", "write/lookup/node"],
    tools=["consult"],
)
def langgraph_inside_a_tool(chain):
    @tool
    def consult() -> str:
        """Run a graph."""
        return str(graph_of("lookup", lambda state: {"found": 1}).invoke({}))

    run(chain, use("consult"), tools=[consult])


@cases.add(outcome="completed", steps=["load", "research", "write"], labels={"tenant": "acme"})
def a_crew_inside_chain(chain):
    with chainslo.chain(chain, labels={"tenant": "acme"}):
        with chainslo.step("load"):
            pass
        pipeline("team").kickoff()


@cases.add(outcome="limited", cap="max_iter", stopped_at="write")
def a_silent_cap_is_the_outcome_of_the_chain_around_it(chain):
    with chainslo.chain(chain):
        run("team", use("search", query="x"), max_iter=1)


@cases.add(outcome="failed", stopped_at="write")
def a_tool_fails_its_run(chain):
    @tool
    def check() -> str:
        """Check."""
        chainslo.current_run().fail("nothing was found")
        return "checked"

    run(chain, use("check"), tools=[check])


test_case = cases.test()
