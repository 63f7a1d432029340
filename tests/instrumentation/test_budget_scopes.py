"""A budget holds across pauses, processes and a conversation."""

import pytest
from langgraph.types import Command, interrupt

import chainslo
from chainslo import _settings
from chainslo._tracker import spending
from tests.instrumentation.adk import scripted as adk
from tests.instrumentation.langgraph.graphs import asks, model, saved_line, thread


@pytest.fixture(params=["in one process", "in a new process each time"])
def next_process(request):
    spending._remembered.clear()
    return spending._remembered.clear if "new" in request.param else lambda: None


def approving(llm):
    def approve(state):
        llm.invoke("hello")
        for _ in range(8):
            interrupt("approve?")

    return saved_line("approvals", approve=approve)


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_run_is_stopped_after_several_approvals(wire, next_process, durability):
    chainslo.instrument(budget=chainslo.Budget(max_model_calls=3))
    graph, config = approving(llm := model()), thread()
    graph.invoke({}, config, durability=durability)

    for _ in range(2):
        next_process()
        graph.invoke(Command(resume=True), config, durability=durability)
    next_process()
    with pytest.raises(chainslo.BudgetExceeded):
        graph.invoke(Command(resume=True), config, durability=durability)

    assert llm.asked == 3
    graph.invoke({}, config)
    assert llm.asked == 4, "new input is a new run"


def test_an_attempts_budget_starts_afresh(wire):
    chainslo.instrument(budget=chainslo.Budget(max_model_calls=1, scope="attempt"))
    graph, config = approving(llm := model()), thread()
    for given in ({}, Command(resume=True), Command(resume=True)):
        graph.invoke(given, config)
    assert llm.asked == 3


def test_a_conversations_budget_covers_its_runs_and_no_others(wire, next_process):
    chainslo.instrument(budget=chainslo.Budget(max_tokens=200, scope="conversation"))
    graph, config = saved_line("chat", answer=asks(llm := model())), thread()
    for _ in range(2):
        graph.invoke({}, config)
        next_process()

    with pytest.raises(chainslo.BudgetExceeded):
        graph.invoke({}, config)
    graph.invoke({}, thread())
    assert llm.asked == 3


async def test_an_adk_session_carries_it(wire, next_process):
    chainslo.instrument(budget=chainslo.Budget(max_model_calls=2, scope="conversation"))
    chat = adk.Chat(adk.agent("clerk"))
    for _ in range(2):
        await chat.say()
        next_process()

    with pytest.raises(chainslo.BudgetExceeded):
        await chat.say()


@pytest.mark.parametrize(
    "text",
    [
        "max_model_calls=2,max_seconds=1.5,scope=attempt",
        " max_model_calls = 2 max_seconds=1.5; scope=attempt,\r",
        "max_model_calls=2,max_sconds=3,max_tokens=-1,max_seconds=1.5,scope=attempt",
    ],
)
def test_a_budget_from_the_environment(text):
    budget = _settings.load({}, {"CHAINSLO_BUDGET": text}).budget
    assert budget == chainslo.Budget(max_model_calls=2, max_seconds=1.5, scope="attempt")
