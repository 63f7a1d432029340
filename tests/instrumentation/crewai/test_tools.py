import itertools
import threading

import pytest
from crewai.tools import tool
from crewai.tools.tool_failure import ToolExecutionFailedError
from langgraph.graph import START, StateGraph

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.scripts import (
    agent,
    crew,
    model,
    pipeline,
    run_with_tools,
    search,
    solo,
    task,
    use,
    write_use,
)

cases = Cases()


@cases.add(outcome="failed", stopped_at="write", error_type="ToolExecutionFailedError")
def a_failure_under_the_raise_policy(chain):
    with pytest.raises(ToolExecutionFailedError):
        run_with_tools(chain, use("post_to_slack", text="boom"), tool_failure_policy="raise")


@cases.add(outcome="completed", tools=["search:failed", "fly:failed", "search"])
def requests_that_cannot_be_run(chain):
    garbled = [{"function": {"name": "search", "arguments": "{not json"}}]
    run_with_tools(chain, garbled, use("fly"), use("search", query="x"))


@cases.add(outcome="completed", tools=["unknown:failed"])
def prose_is_not_taken_for_a_tools_name(chain):
    run_with_tools(chain, write_use("I will write to Ada about her salary"), native=False)


@cases.add(outcome="completed", runaway=False, tools=["meet"] * 4)
def equal_calls_at_once_are_no_loop(chain):
    together = threading.Barrier(4, timeout=60)

    @tool
    def meet() -> str:
        """Wait for the others."""
        together.wait()
        return "met"

    run_with_tools(chain, use("meet") * 4, tools=[meet])


@cases.add(
    runs=[{"outcome": "limited", "cap": "repeated_tool_calls", "runaway": True}] * 2,
)
def one_call_over_and_over(chain):
    run_with_tools(chain, *[use("search", query="x")] * 5)
    run_with_tools(chain, *[write_use("search", query="x")] * 6, native=False)


@cases.add(outcome="completed", runaway=True)
def two_calls_in_turn_which_crewai_does_not_notice(chain):
    run_with_tools(chain, *[use("search", query="x"), use("search", query="y")] * 4)


@cases.add(runs=[{"outcome": "completed", "runaway": False, "tool_calls": 6}] * 3)
def pagination_is_no_loop(chain):
    pages = itertools.count()

    @tool
    def next_page() -> str:
        """Read on."""
        return f"page {next(pages)}"

    run_with_tools(chain, *[use("search", query=f"page {n}") for n in range(6)])
    run_with_tools(chain, *[write_use("search", query=f"page {n}") for n in range(6)], native=False)
    run_with_tools(chain, *[use("next_page")] * 6, tools=[next_page])


PLAN = (
    '{"plan": "p", "ready": true, "steps": [{"step_number": 1, "description": "Look",'
    ' "tool_to_use": "search", "depends_on": []}]}'
)


@cases.add(outcome="completed", tools=["search"])
def an_agent_that_plans_announces_its_call_twice(chain):
    run_with_tools(chain, PLAN, write_use("search", query="x"), native=False, planning=True)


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

    run_with_tools(chain, use("consult"), tools=[consult])


@cases.add(outcome="completed", steps=["load", "research", "write"], labels={"tenant": "acme"})
def a_crew_inside_chain(chain):
    with chainslo.chain(chain, labels={"tenant": "acme"}):
        with chainslo.step("load"):
            pass
        pipeline("team").kickoff()


@cases.add(outcome="limited", cap="max_iter", stopped_at="write")
def a_silent_cap_is_the_outcome_of_the_chain_around_it(chain):
    with chainslo.chain(chain):
        run_with_tools("team", use("search", query="x"), max_iter=1)


@cases.add(outcome="failed", stopped_at="write")
def a_tool_fails_its_run(chain):
    @tool
    def check() -> str:
        """Check."""
        chainslo.current_run().fail("nothing was found")
        return "checked"

    run_with_tools(chain, use("check"), tools=[check])


test_case = cases.test()


@pytest.mark.parametrize("ask", [use, write_use])
@pytest.mark.parametrize("cache", [True, False])
def test_an_answer_from_the_tool_cache_is_replayed(wire, ask, cache):
    calls = [ask("search", query=query) for query in "xyx"]
    worker = agent(model(*calls, "Final Answer: done", native=ask is use), tools=[search])
    crew("team", task("write", worker), cache=cache).kickoff()

    replayed = [span.get("chainslo.replayed", False) for span in wire.spans("tool")]
    assert replayed == [False, False, cache]
