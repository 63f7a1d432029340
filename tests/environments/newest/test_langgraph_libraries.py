"""Libraries that are built on LangGraph."""

import json
from itertools import count

import pytest
from deepagents import create_deep_agent
from deepagents.middleware import RubricMiddleware
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm

import chainslo
from tests.conformance.model import MODEL, Say, Use
from tests.conformance.model import model as conformance_model
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import QUESTION, calls, model, says

cases = Cases()


def swarm(name, rounds):
    turns = count()

    def member(own, other):
        def reply():
            turn = next(turns)
            said = f"Over to you, {'really ' * turn}"
            hand_off = calls(f"transfer_to_{other}").model_copy(update={"content": said})
            return hand_off if turn < rounds else says()

        return create_agent(model(reply), [create_handoff_tool(agent_name=other)], name=own)

    members = [member("sales", "billing"), member("billing", "sales")]
    return create_swarm(members, default_active_agent="sales").compile(name=name)


@cases.add(outcome="completed", runaway=False, ending=None)
def agents_that_hand_over_and_back(chain):
    swarm(chain, 2).invoke(QUESTION)


@cases.add(outcome="completed", runaway=True)
def agents_that_hand_over_40_times_with_varying_text(chain):
    swarm(chain, 40).invoke(QUESTION)


@cases.add(outcome="limited", cap="max_repeats")
def max_repeats_stops_them(chain):
    budget = chainslo.Budget(max_repeats=3)
    with pytest.raises(chainslo.BudgetExceeded), chainslo.chain(chain, budget=budget):
        swarm(chain, 40).invoke(QUESTION)


def graded(name, result):
    criterion = {"name": "polite", "passed": result == "satisfied", "gap": "rude"}
    grader = model(says(json.dumps({"result": result, "explanation": "", "criteria": [criterion]})))
    middleware = [RubricMiddleware(model=grader, max_iterations=2)]
    create_agent(model(), middleware=middleware, name=name).invoke({**QUESTION, "rubric": "polite"})


@cases.add(outcome="completed", ending=None)
def a_rubric_that_is_met(chain):
    graded(chain, "satisfied")


@cases.add(outcome="limited", cap="max_iterations")
def a_rubric_that_is_never_met(chain):
    graded(chain, "needs_revision")


@cases.add(outcome="completed", model_calls=3, tool_errors=0, ending=None)
def a_supervisor_delegates(chain):
    with conformance_model(Use("transfer_to_billing"), Say("Paid."), Say()) as served:
        chat = ChatOpenAI(model=MODEL, base_url=served.url, api_key="k")
        billing = create_agent(chat, name="billing")
        create_supervisor([billing], model=chat).compile(name=chain).invoke(QUESTION)


@cases.add(outcome="completed", model_calls=3, tool_calls=1, tool_errors=0)
def a_deep_agent_gives_a_task_to_a_subagent(chain):
    task = Use("task", {"description": "Look it up.", "subagent_type": "general-purpose"})
    with conformance_model(task, Say("Found."), Say()) as served:
        chat = ChatOpenAI(model=MODEL, base_url=served.url, api_key="k")
        create_deep_agent(chat, name=chain).invoke(QUESTION)


test_case = cases.test()
