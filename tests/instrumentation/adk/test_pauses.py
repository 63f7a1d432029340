"""Confirmations, long-running tools, requests for input, and resuming an invocation."""

import pytest
from google.adk import Agent
from google.adk.tools import AgentTool, exit_loop
from google.adk.workflow import JoinNode, node

import chainslo
from tests.instrumentation.adk.scripted import (
    Chat,
    agent,
    approve,
    call,
    cashier,
    clerk,
    final,
    loop,
    model,
    parallel,
    run,
    send,
    sequence,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()

RESUMED = {"outcome": "completed", "attempts": 2}


@cases.add(outcome="waiting", stopped_at="pay", steps=["check", "pay:waiting"], tool_calls=0)
async def a_confirmation_is_no_failure(chain):
    await Chat(sequence(chain, agent("check"), cashier("pay")), resumable=True).say()


@cases.add(runs=[{**RESUMED, "tool_calls": 1, "model_calls": 2}] * 2)
async def a_confirmed_tool_with_and_without_resumability(chain):
    for resumable in (True, False):
        chat = await Chat(cashier(chain), resumable=resumable).say()
        await chat.answer(confirmed=True)


@cases.add(**RESUMED, tools=[], steps=["pay:waiting", "pay", "tell"])
async def a_rejected_confirmation(chain):
    chat = await Chat(sequence(chain, cashier("pay"), agent("tell")), resumable=True).say()
    await chat.answer(confirmed=False)


@cases.add(**RESUMED, tools=["transfer:waiting", "transfer"])
async def a_tool_that_asks_for_confirmation_itself(chain):
    def transfer(tool_context):
        if tool_context.tool_confirmation is None:
            tool_context.request_confirmation(hint="Sure?")
            return {"error": "needs approval"}
        return {"sent": True}

    chat = await run(agent(chain, call("transfer"), "done", tools=[transfer]))
    await chat.answer(confirmed=True)


@cases.add(outcome="waiting", tools=["open_ticket"])
async def a_long_running_tool_waits_though_the_agent_spoke_after_it(chain):
    await run(clerk(chain))


@cases.add(**RESUMED, steps=["desk:waiting", "desk/ask:waiting", "desk/ask"])
async def a_nested_agent_keeps_its_name_when_an_answer_goes_straight_to_it(chain):
    chat = await run(sequence(chain, sequence("desk", clerk("ask"))))
    await chat.answer(status="approved")


@cases.add(
    runs=[
        {"outcome": "waiting", "attempts": 2, "stopped_at": "b"},
        {"outcome": "completed", "attempts": 3},
    ]
)
async def two_requests_need_two_answers(chain):
    for answers in (1, 2):
        chat = await Chat(parallel(chain, cashier("a"), cashier("b")), resumable=True).say()
        for request in chat.requests[:answers]:
            await chat.answer(request, confirmed=True)


@cases.add(outcome="waiting", stopped_at="ask")
async def a_loop_that_pauses_has_not_run_out(chain):
    await run(loop(chain, clerk("ask", exit_loop), max_iterations=1))


@cases.add(outcome="waiting", stopped_at="inner/approve")
async def a_node_that_asks_for_input(chain):
    await run(workflow(chain, workflow("inner", approve), send))


@cases.add(**RESUMED, steps=["plan:waiting", "plan/approve:waiting", "plan", "plan/approve"])
async def a_dynamic_node_that_asks_for_input(chain):
    async def plan(ctx):
        return await ctx.run_node(approve)

    chat = await run(workflow(chain, node(plan, rerun_on_resume=True)))
    await chat.answer(result="yes")


@cases.add(outcome="waiting", attempts=2, stopped_at="legal")
async def one_of_two_nodes_is_answered(chain):
    askers = node(approve, name="finance"), node(approve, name="legal")
    chat = await run(workflow(chain, askers, JoinNode(name="join")))
    await chat.answer(chat.requests[0], result="yes")


@cases.add(**RESUMED, tools=["refund"], steps=["pay:waiting", "pay", "send"])
async def a_confirmation_in_an_agent_node(chain):
    chat = await Chat(workflow(chain, cashier("pay"), send), resumable=True).say()
    await chat.answer(confirmed=True)


def concierge(chain):
    script = "Which day?", call("finish_task", result="booked")
    booker = Agent(name="booker", model=model(*script), mode="task")
    return agent(chain, call("booker", request="a table"), "done", sub_agents=[booker])


@cases.add(runs=[{"outcome": "waiting", "stopped_at": "booker"}, {**RESUMED, "model_calls": 4}])
async def a_task_agent_asks_in_plain_text(chain):
    await run(concierge(chain))
    await (await run(concierge(chain))).say("Friday")


@cases.add(runs=[{"outcome": "waiting"}] * 4)
async def leaving_at_a_pause(chain):
    for root in (
        cashier(chain),
        sequence(chain, clerk("ask"), agent("tell")),
        workflow(chain, approve, send),
        concierge(chain),
    ):
        await run(root, until=final)


@cases.add(runs=[{"outcome": "cancelled", "attempts": 1}, {"outcome": "completed", "attempts": 1}])
async def new_input_cancels_the_paused_run(chain):
    await (await run(cashier(chain))).say("never mind")


@cases.add(runs=[RESUMED, {"outcome": "completed", "attempts": 1}])
async def a_late_answer_revives_a_run_that_new_input_replaced(chain):
    chat = await (await run(clerk(chain))).say("meanwhile")
    await chat.answer(status="approved")


@cases.add(outcome="completed", tools=["pay:failed"])
async def a_pause_inside_an_agent_tool_cannot_be_resumed(chain):
    await run(agent(chain, call("pay", request="?"), "sorry", tools=[AgentTool(cashier("pay"))]))


@cases.add(runs=[{**RESUMED, "model_calls": 2, "model_errors": 1, "input_tokens": 200}] * 2)
async def resume_by_invocation_id_after_an_error(chain):
    for build in (sequence, workflow):
        chat = Chat(build(chain, agent("a"), agent("b", ValueError("down"), "ok")), resumable=True)
        with pytest.raises(ValueError, match="down"):
            await chat.say()
        await chat.resume()


@cases.add(runs=[{"outcome": "completed", "attempts": 1}] * 3)
async def resuming_a_finished_invocation_runs_nothing(chain):
    for root in (sequence(chain, agent("a")), workflow(chain, agent("a"), send)):
        await (await Chat(root, resumable=True).say()).resume()
    chat = await Chat(workflow(chain, send), resumable=True).say()
    with chainslo.chain(chain):
        await chat.resume()


@cases.add(**RESUMED)
async def a_chain_block_takes_the_invocations_identity(chain):
    chat = Chat(cashier("pay"))
    with chainslo.chain(chain):
        await chat.say()
    with chainslo.chain(chain):
        await chat.answer(confirmed=True)


test_case = cases.test()
