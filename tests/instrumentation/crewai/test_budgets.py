import itertools
import pickle
import time

import pytest
from crewai import Process
from crewai.events.event_context import get_current_parent_id
from crewai.flow import Flow, start
from crewai.tools import tool

import chainslo
from chainslo import BudgetExceeded
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.scripts import (
    agent,
    capped,
    crew,
    model,
    pipeline,
    solo,
    task,
    use,
    write_use,
)
from tests.support.waiting import wait_for

cases = Cases()


class Runaway:
    """An agent that digs for ever, and a record of what it really did."""

    def __init__(self, *, native=True, same=False, width=1, **options):
        self.dug, depths = [], itertools.repeat(0) if same else itertools.count()

        @tool
        def dig(depth: int) -> str:
            """Dig."""
            self.dug.append(depth)
            return "more soil"

        def reply():
            if not native:
                return write_use("dig", depth=next(depths))
            return [use("dig", depth=next(depths))[0] for _ in range(width)]

        self.llm = model(reply, native=native)
        self.agent = agent(self.llm, tools=[dig], **options)

    def crew(self, **options):
        return crew("team", task("write", self.agent), task("more", agent(role="B")), **options)

    @property
    def calls(self):
        return len(self.llm.prompts), len(self.dug)


def stops(chain, work, **caps):
    open_event = get_current_parent_id()
    with pytest.raises(BudgetExceeded) as raised, capped(chain, **caps):
        work()
    assert type(raised.value) is BudgetExceeded
    assert raised.value.cap in caps
    assert get_current_parent_id() == open_event, "CrewAI fails once 100 events are left open"


def limited(cap, model_calls, stopped_at="write"):
    return {
        "outcome": "limited",
        "cap": cap,
        "stopped_at": stopped_at,
        "model_calls": model_calls,
        "model_errors": 0,
    }


def add_cap(cap, limit, calls, **options):
    def program(chain):
        runaway = Runaway(**options)
        stops(chain, runaway.crew().kickoff, **{cap: limit})
        assert runaway.calls == calls

    program.__name__ = "_".join([cap, *options])
    cases.add(**limited(cap, calls[0]))(program)


# A call has 120 tokens and costs $0.000027.
add_cap("max_cost_usd", 0.00005, (2, 1))
add_cap("max_tokens", 200, (2, 1))
add_cap("max_model_calls", 2, (2, 2))
add_cap("max_model_calls", 2, (2, 2), max_execution_time=60)
add_cap("max_model_calls", 2, (2, 2), max_iter=2)
add_cap("max_tool_calls", 2, (3, 2))
add_cap("max_tool_calls", 2, (3, 2), native=False)
add_cap("max_tool_calls", 2, (1, 2), width=4)
add_cap("max_calls_per_tool", {"dig": 1}, (2, 1))
add_cap("max_repeats", 2, (3, 2), same=True)
add_cap("max_repeats", 2, (4, 1), same=True, native=False)


@cases.add(outcome="limited", cap="max_seconds")
def max_seconds(chain):
    def slowly():
        past_the_cap = time.monotonic() + 0.5
        return wait_for(lambda: time.monotonic() > past_the_cap, "the cap") and "done"

    writer = agent()
    team = crew("team", task("research", agent(model(slowly), "A")), task("write", writer))
    stops(chain, team.kickoff, max_seconds=0.5)
    assert not writer.llm.prompts


@cases.add(**limited("max_model_calls", 1))
def in_an_async_task(chain):
    runaway = Runaway()
    tasks = task("write", runaway.agent, async_execution=True), task("more", agent(role="B"))
    stops(chain, crew("team", *tasks).kickoff, max_model_calls=1)


@cases.add(**limited("max_model_calls", 1))
async def under_akickoff(chain):
    with pytest.raises(BudgetExceeded), capped(chain, max_model_calls=1):
        await Runaway().crew().akickoff()


@cases.add(**limited("max_model_calls", 1))
def in_a_stream(chain):
    stops(chain, lambda: list(Runaway().crew(stream=True).kickoff()), max_model_calls=1)


@cases.add(**limited("max_model_calls", 1, None))
def in_a_lone_agent(chain):
    stops(chain, lambda: Runaway().agent.kickoff("Dig"), max_model_calls=1)


@cases.add(**limited("max_model_calls", 2))
def in_a_coworker_whose_errors_the_manager_only_reads(chain):
    runaway = Runaway()
    manager = model(use("delegate_work_to_coworker", task="Dig", context="", coworker="Writer"))
    options = {"agents": [runaway.agent], "process": Process.hierarchical, "manager_llm": manager}
    stops(chain, crew("team", task("write"), **options).kickoff, max_model_calls=2)
    assert (len(manager.prompts), runaway.calls) == (1, (1, 1))


@cases.add(**limited("max_model_calls", 1))
def in_a_guardrail_that_turns_errors_into_retries(chain):
    write = task("write", agent(model(native=False)), guardrail="Be kind")
    stops(chain, crew("team", write).kickoff, max_model_calls=1)


@cases.add(**limited("max_model_calls", 1, "work/team/write"))
def in_a_flow_method_that_swallows_it(chain):
    class Careless(Flow):
        @start()
        def work(self):
            with pytest.raises(BudgetExceeded):
                pipeline("team").kickoff()
            with pytest.raises(BudgetExceeded) as raised:
                model().call("Hello")
            assert pickle.loads(pickle.dumps(raised.value)).cap == "max_model_calls"

    stops(chain, Careless().kickoff, max_model_calls=1)


@cases.add(runs=[limited("max_model_calls", 0), {"outcome": "completed", "model_errors": 2}])
def a_stop_uses_up_none_of_the_agents_retries(chain):
    team = solo(chain, model(KeyError(), KeyError(), "done"))
    stops(chain, team.kickoff, max_model_calls=0)
    assert team.kickoff().raw == "done"


@cases.add(outcome="completed", model_calls=2)
def a_callback_may_let_the_crew_go_on(chain):
    seen = []
    with capped(chain, max_model_calls=1, on_exceeded=seen.append):
        pipeline("team").kickoff()
    assert [error.cap for error in seen] == ["max_model_calls"]


test_case = cases.test()


def test_a_budget_for_all_chains_needs_no_chain_block(wire):
    chainslo.instrument(budget=chainslo.Budget(max_tool_calls=1))
    runaway = Runaway()

    with pytest.raises(BudgetExceeded, match="max_tool_calls") as raised:
        runaway.crew().kickoff()

    assert type(raised.value) is BudgetExceeded
    assert runaway.calls == (2, 1)
    assert [span["chainslo.cap"] for span in wire.spans("attempt")] == ["max_tool_calls"]
