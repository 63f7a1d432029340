"""Runs that ADK ends as a success, though a required step or tool never succeeded."""

from google.adk import Event
from google.adk.workflow import node

from tests.instrumentation.adk.scripted import (
    Chat,
    agent,
    approve,
    call,
    clerk,
    lookup,
    run,
    send,
    sequence,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()

RESUMED = {"outcome": "completed", "attempts": 2}


def choose(route):
    return node(lambda: Event(output="chosen", route=route), name="choose")


@cases.add(
    runs=[{"outcome": "completed"}, {"outcome": "incomplete", "stopped_at": "send"}],
    rules={"required_steps": ["send"]},
)
async def a_route_with_no_edge_skips_a_required_step(chain):
    for route in ("keep", "skip"):
        await run(workflow(chain, choose(route), {"keep": send}))


@cases.add(
    runs=[{"outcome": "completed"}, {"outcome": "incomplete", "stopped_at": "lookup"}],
    rules={"required_tools": ["lookup"]},
)
async def an_agent_that_never_calls_a_required_tool(chain):
    for script in ([call("lookup"), "done"], ["I have looked it up"]):
        await run(workflow(chain, agent("find", *script, tools=[lookup])))


@cases.add(
    runs=[{"outcome": "incomplete"}] * 3,
    rules={"required_tools": ["post"]},
)
async def a_required_tool_that_failed_or_was_kept_from_running(chain):
    def post():
        return {"status": "error", "error_message": "channel not found"}

    for options in (
        {"tools": [post]},
        {"tools": [post], "before_tool_callback": lambda **_: {"result": "not allowed"}},
        {"tools": [lookup]},
    ):
        await run(agent(chain, call("post"), "posted", **options))


@cases.add(**RESUMED, rules={"required_tools": ["open_ticket"], "required_steps": ["ask", "tell"]})
async def an_answered_long_running_tool(chain):
    chat = await Chat(sequence(chain, clerk("ask"), agent("tell")), resumable=True).say()
    await chat.answer(status="approved")


@cases.add(outcome="incomplete", attempts=2, stopped_at="tell", rules={"required_steps": ["tell"]})
async def without_resumability_the_next_agent_never_runs(chain):
    chat = await run(sequence(chain, clerk("ask"), agent("tell")))
    await chat.answer(status="approved")


@cases.add(
    **RESUMED,
    steps=["draft", "approve:waiting", "approve", "send"],
    model_calls=1,
    rules={"required_steps": ["approve"]},
)
async def an_answered_node_is_done_though_it_does_not_run_again(chain):
    chat = await run(workflow(chain, agent("draft"), approve, send))
    await chat.answer(result="yes")


test_case = cases.test()
