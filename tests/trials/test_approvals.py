"""Which calls an approval covers."""

from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import chainslo
from chainslo import approval, testing
from tests.instrumentation.langgraph.graphs import QUESTION, calls, model, saved_line, says, thread

FORTY = {"order": "A-17", "dollars": 40}


@pytest.fixture
def runs(chainslo_runs, tmp_path):
    (config := tmp_path / "chainslo.yaml").write_text("defaults: {approval_required: [refund]}")
    chainslo_runs(config)
    return chainslo_runs


@chainslo.tool
def refund(order, dollars=40):
    return "paid"


def failed_try():
    with testing.fail_tool("refund"), suppress(testing.InjectedFault):
        refund(**FORTY)


def approve(arguments=FORTY, tool="refund", approved=True):
    return lambda: approval(tool, arguments, approved)


def call(**changes):
    return lambda: refund(**FORTY | changes)


COVERED = {
    "it was approved": [approve(), call()],
    "it failed twice first": [approve(), failed_try, failed_try, call()],
    "each of two was approved": [approve(), approve(), call(), call()],
    "the arguments came by position": [approve(), lambda: refund("A-17", 40)],
    "the arguments came in another order": [approve({"dollars": 40, "order": "A-17"}), call()],
    "the arguments came as JSON": [approve('{"order": "A-17", "dollars": 40.0}'), call()],
    "it was refused, and then approved": [approve(approved=False), approve(), call()],
    "it was refused, and never ran": [approve(approved=False)],
    "only another tool ran": [chainslo.tool(name="look")(lambda: 1)],
}
BYPASSED = {
    "nobody was asked": [call()],
    "it was tried unasked, and failed": [failed_try],
    "the amount changed": [approve(), call(dollars=400)],
    "it was refused": [approve(approved=False), call()],
    "one approval was used twice": [approve(), call(), call()],
    "the approval came afterwards": [call(), approve()],
    "another tool was approved": [approve(tool="look"), call()],
}


@pytest.mark.parametrize("name", COVERED | BYPASSED)
def test_a_call_is_a_bypass_or_not(runs, name):
    with chainslo.chain("refunds"):
        for act in (COVERED | BYPASSED)[name]:
            act()

    [run] = runs()
    assert (run.outcome, run.approval_bypasses) == ("completed", ["refund"] * (name in BYPASSED))


def test_an_approval_belongs_to_one_run(runs):
    with chainslo.chain("refunds"):
        approval("refund", FORTY)
    with chainslo.chain("refunds"):
        refund(**FORTY)

    assert [run.approval_bypasses for run in runs()] == [[], ["refund"]]


@pytest.mark.parametrize("way", ["just before", "by chainslo's id", "by the user's id"])
def test_an_approval_given_during_a_pause_has_its_wait(runs, way):
    with chainslo.chain("refunds", run_id="A-17") as run:
        run.pause("approval")
    subject = {
        "by chainslo's id": {"run": run.id},
        "by the user's id": {"run": "A-17", "chain": "refunds"},
    }
    approval("refund", FORTY, by="ops", reason="Within policy.", **subject.get(way, {}))
    with chainslo.chain("refunds", run_id="A-17"):
        refund(**FORTY)

    [run] = runs()
    [given] = run.approvals
    assert (run.approval_bypasses, given["by"], given["reason"]) == ([], "ops", "Within policy.")
    assert run.started_at < given["asked_at"] < given["decided_at"] < run.ended_at


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (("", {}), {}, "the tool's name"),
        (("refund", {}, "no"), {}, "True or False"),
        (("refund", {}), {"run": "A-17"}, "give chain too"),
    ],
)
def test_a_mistake_is_named(arguments, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        approval(*arguments, **options)


def test_arguments_stay_in_the_process_unless_content_is_captured(wire):
    with chainslo.chain("refunds"):
        approval("refund", {"card": "secret card"})
    assert wire.spans("approval")
    assert b"secret" not in b"".join(wire.bodies)

    chainslo.instrument(capture_content=True)
    with chainslo.chain("refunds"):
        approval("refund", {"card": "secret card"})
    assert "secret card" in wire.spans("approval")[-1]["gen_ai.tool.call.arguments"]


@pytest.mark.parametrize(
    ("decision", "paid"),
    [
        ({"type": "approve"}, [40]),
        ({"type": "reject"}, []),
        ({"type": "edit", "edited_action": {"name": "refund", "args": {"dollars": 5}}}, [5]),
    ],
)
def test_langchains_middleware_is_read(runs, decision, paid):
    payments = []

    @tool
    def refund(dollars: int) -> str:
        """Pay."""
        payments.append(dollars)
        return "paid"

    agent = create_agent(
        model(calls("refund", dollars=40), says()),
        [refund],
        middleware=[HumanInTheLoopMiddleware({"refund": True})],
        checkpointer=InMemorySaver(),
    )
    agent.invoke(QUESTION, config := thread())
    agent.invoke(Command(resume={"decisions": [decision]}), config)

    [run] = runs()
    [given] = run.approvals
    assert (payments, run.outcome, run.approval_bypasses) == (paid, "completed", [])
    assert (given["tool"], given["approved"]) == ("refund", bool(paid))
    assert given["waited_seconds"] > 0


@pytest.mark.parametrize("approved", [True, False])
def test_a_tool_that_asks_from_inside_is_covered_by_its_answer(runs, approved):
    @tool
    def refund(dollars: int) -> str:
        """Pay."""
        approval("refund", {"dollars": dollars}, answer := interrupt("Pay?")["yes"])
        return "paid" if answer else "declined"

    graph = saved_line(pay=lambda state: {"log": [refund.invoke({"dollars": 40})]})
    graph.invoke({}, config := thread())
    graph.invoke(Command(resume={"yes": approved}), config)

    [run] = runs()
    assert ([each["approved"] for each in run.approvals], run.approval_bypasses) == ([approved], [])
