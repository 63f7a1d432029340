"""Runs that end without an error: the healthy ones first, then their quiet endings."""

import pytest
from google.adk import Agent, Event
from google.adk.agents import BaseAgent, RunConfig
from google.adk.code_executors import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.events import EventActions
from google.adk.models import LlmRequest
from google.adk.tools import AgentTool, exit_loop
from google.adk.workflow import JoinNode, node
from google.genai import types
from pydantic import BaseModel

import chainslo
from tests.instrumentation.adk.gemini import chunk, gemini
from tests.instrumentation.adk.scripted import (
    agent,
    broken,
    call,
    cashier,
    final,
    lookup,
    loop,
    model,
    parallel,
    response,
    run,
    send,
    sequence,
    text,
    transfer,
    workflow,
)
from tests.instrumentation.cases import Cases

cases = Cases()

SOUND = {"outcome": "completed", "ending": None}
SSE = {"run_config": RunConfig(streaming_mode="sse")}
ANSWER = "The refund was sent this morning, and should arrive within three working days."
CUT_OFF = text("The refund was sent this morning, and should", finish_reason="MAX_TOKENS")
EMPTY = response(finish_reason="STOP")


def ended(outcome, ending, **fields):
    return {"outcome": outcome, "ending": ending, "error_type": ending, **fields}


class Verdict(BaseModel):
    valid: bool


def showing(name, result):
    """Its tool's result goes straight to the user."""

    def show(tool_context):
        tool_context.actions.skip_summarization = True
        return result

    return agent(name, call("show"), tools=[show])


def asking(name, expert, **options):
    return agent(name, call("expert", request="?"), ANSWER, tools=[AgentTool(expert, **options)])


# Healthy runs


@cases.add(runs=[SOUND] * 4)
async def a_tool_has_the_last_word(chain):
    critic = agent("critic", call("exit_loop"), tools=[exit_loop])
    await run(loop(chain, agent("write", ANSWER), critic))
    await run(showing(chain, {"rows": [], "error": None}))
    await run(showing(chain, "Error: disk full, at 03:12"))
    await run(asking(chain, agent("expert", ANSWER), skip_summarization=True))


@cases.add(runs=[{**SOUND, "tool_errors": 0}] * 3)
async def an_agent_posts_and_then_says_nothing(chain):
    for options in ({}, SSE):
        await run(agent(chain, call("send"), EMPTY, tools=[send]), **options)
    expert = agent("expert", call("send"), EMPTY, tools=[send])
    await run(asking(chain, expert, skip_summarization=True))


@cases.add(runs=[SOUND] * 8)
async def a_bad_reply_that_is_made_up_for(chain):
    for bad in (EMPTY, CUT_OFF):
        await run(sequence(chain, agent("draft", bad), agent("write", ANSWER)))
        await run(asking(chain, agent("expert", bad)))
        await run(parallel(chain, agent("answer", ANSWER), agent("extra", bad)))
        await run(agent(chain, bad, after_model_callback=lambda **_: text("Please try again")))


@cases.add(runs=[SOUND, SOUND, {"outcome": "completed", "ending": "last_model_error"}])
async def a_title_that_fails_beside_a_good_answer(chain):
    for title in (EMPTY, text("Refund sent and", finish_reason="MAX_TOKENS"), OSError()):

        async def add_title(callback_context, title=title):
            try:
                [each async for each in model(title).generate_content_async(LlmRequest())]
            except OSError:
                callback_context.state["title"] = None

        await run(agent(chain, ANSWER, after_agent_callback=add_title))


@cases.add(**SOUND)
async def a_one_token_classifier(chain):
    config = types.GenerateContentConfig(max_output_tokens=1)
    await run(
        agent(chain, text("spam", finish_reason="MAX_TOKENS"), generate_content_config=config)
    )


@cases.add(runs=[SOUND] * 2)
async def structured_output_as_text_or_by_a_tool_call(chain):
    await run(agent(chain, '{"valid": true}', output_schema=Verdict))
    extraction = call("set_model_response", valid=True)
    await run(agent(chain, extraction, output_schema=Verdict, tools=[lookup]))


@cases.add(**SOUND, attempts=2)
async def a_rejected_confirmation(chain):
    await (await run(cashier(chain))).answer(confirmed=False)


@cases.add(**SOUND, tool_calls=7)
async def six_polls_and_then_done(chain):
    states = iter(["pending"] * 6 + ["done"])

    def poll():
        return {"status": next(states)}

    await run(agent(chain, *[call("poll")] * 7, ANSWER, tools=[poll]))


# Quiet endings


@cases.add(runs=[ended("failed", "empty_answer")] * 5)
async def an_empty_answer(chain):
    await run(agent(chain, EMPTY))
    await run(agent(chain, EMPTY), until=final)
    await run(agent(chain, EMPTY), **SSE)
    await run(workflow(chain, agent("research", ANSWER), agent("write", " \n")))
    handled = {"on_tool_error_callback": lambda **_: {"error": "down"}}
    await run(agent(chain, call("broken"), response(), tools=[broken], **handled))


@cases.add(outcome="completed", ending="empty_answer", rules={"accept": ["empty_answer"]})
async def an_empty_answer_that_the_chain_accepts(chain):
    await run(agent(chain, EMPTY))


@cases.add(runs=[ended("limited", "answer_cut_off", stopped_at="write")] * 3)
async def a_last_stage_that_is_cut_off(chain):
    notes = "Notes. " * 50
    await run(sequence(chain, agent("research", notes), agent("write", CUT_OFF)))
    await run(agent(chain, transfer("write"), sub_agents=[agent("write", CUT_OFF)]))
    quote = node(lambda node_input: {"answer": node_input}, name="quote")
    await run(workflow(chain, agent("write", CUT_OFF), quote))


@cases.add(runs=[ended("failed", "broken_answer")] * 3)
async def an_answer_that_breaks_off(chain):
    await run(agent(chain, [text(each, partial=True) for each in ("The refund", " was")]), **SSE)
    half = {"text": "The refund was"}
    with gemini([chunk(half, prompt=9)], chunk(half, reason="OTHER", prompt=9)) as client:
        for options in (SSE, {}):
            await run(Agent(name=chain, model=client), **options)


class Failing(BaseCodeExecutor):
    def execute_code(self, invocation_context, code_execution_input):
        return CodeExecutionResult(stderr="NameError")


@cases.add(runs=[*[ended("failed", "broken_tool_call")] * 2, SOUND])
async def a_call_or_code_that_never_ran(chain):
    await run(agent(chain, "print(default_api.lookup(query='a'))", tools=[lookup]))
    code = "```python\nprint(x)\n```"
    await run(agent(chain, code, code_executor=Failing()))
    await run(agent(chain, code, ANSWER, code_executor=Failing()))


@cases.add(runs=[ended("failed", "missing_output", stopped_at="judge")] * 2)
async def no_structured_output(chain):
    for reply in ("It is valid", EMPTY):
        await run(sequence(chain, agent("judge", reply, output_schema=Verdict)))


@cases.add(
    runs=[ended("failed", "tool_error_as_answer", stopped_tool=tool) for tool in ("show", "expert")]
)
async def a_tools_error_is_the_answer(chain):
    await run(showing(chain, {"status": "error", "error_message": "no such order"}))
    await run(asking(chain, agent("expert", EMPTY), skip_summarization=True))


# Routes, joins and transfers


def choose(route):
    return node(lambda: Event(output="chosen", route=route), name="choose")


def check(node_input):
    return Event(route="retry" if node_input == "bad" else "shipped")


@cases.add(runs=[SOUND] * 3)
async def a_route_that_ends_the_workflow_on_purpose(chain):
    for route in ("done", None):
        await run(workflow(chain, choose(route), {"billing": send}))
    await run(workflow(chain, send, check, {"retry": agent("again")}))


class Dispatcher(BaseAgent):
    async def _run_async_impl(self, ctx):
        yield Event(author=self.name, actions=EventActions(transfer_to_agent="biling"))


@cases.add(runs=[ended("incomplete", "dead_end", stopped_at="choose")] * 3)
async def a_route_or_a_transfer_that_names_nothing(chain):
    for route in ("biling", "refunds"):
        await run(workflow(chain, choose(route), {"billing": send}))
    await run(sequence(chain, Dispatcher(name="choose", sub_agents=[agent("billing")])))


@cases.add(runs=[SOUND, ended("incomplete", "dead_end", stopped_at="join")])
async def a_half_filled_join_counts_only_if_no_branch_ended(chain):
    for route in ("refuse", "price"):
        price, stock, fetch = (node(send, name=name) for name in ("price", "stock", "fetch"))
        join, routes = JoinNode(name="join"), {"price": price, "stock": stock, "refuse": send}
        edges = [("START", fetch, join), (price, join), (stock, join)]
        await run(workflow(chain, choose(route), routes, edges=edges))


def escalate(to: str, why: str, tool_context):
    tool_context.actions.transfer_to_agent = to
    return f"passed on, because {why}"


def passing(name, own_tool):
    def script(target):
        for n in range(6):
            if own_tool:
                asks = call("escalate", to=target, why=f"reason {n}")
            else:
                asks = call("transfer_to_agent", agent_name=target, transfer_reason=f"reason {n}")
            yield response(types.Part(text=f"Over to you, take {n}"), *asks.content.parts)

    billing = agent("billing", *script(name), tools=[escalate])
    return agent(name, *script("billing"), ANSWER, tools=[escalate], sub_agents=[billing])


@cases.add(runs=[{"runaway": True}, {"outcome": "limited", "cap": "max_repeats"}] * 2)
async def two_agents_hand_over_in_ever_new_words(chain):
    for own_tool in (False, True):
        await run(passing(chain, own_tool))
        budget = chainslo.Budget(max_repeats=3)
        with chainslo.chain(chain, budget=budget), pytest.raises(chainslo.BudgetExceeded):
            await run(passing("desk", own_tool))


@cases.add(**SOUND, runaway=False)
async def handing_over_for_new_work_each_time_is_no_loop(chain):
    work = [each for n in range(6) for each in (call("lookup", query=str(n)), transfer("desk"))]
    clerk = agent("clerk", *work, tools=[lookup])
    with chainslo.chain(chain, budget=chainslo.Budget(max_repeats=3)):
        await run(agent("desk", *[transfer("clerk")] * 6, ANSWER, sub_agents=[clerk]))


test_case = cases.test()
