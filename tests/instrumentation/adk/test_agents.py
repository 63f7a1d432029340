"""LLM, sequential, parallel, loop and custom agents, transfers, and agents as tools."""

import asyncio
import functools

import pytest
from google.adk import Event
from google.adk.agents import BaseAgent, RunConfig
from google.adk.agents.invocation_context import LlmCallsLimitExceededError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import EventActions
from google.adk.plugins import BasePlugin
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, exit_loop
from google.genai import types

from tests.instrumentation.adk.scripted import (
    Chat,
    Hang,
    agent,
    blocked,
    broken,
    call,
    final,
    lookup,
    loop,
    parallel,
    response,
    run,
    sequence,
    text,
    transfer,
)
from tests.instrumentation.cases import Cases

cases = Cases()

PIPELINE = {"outcome": "completed", "steps": ["research", "write"], "model_calls": 3}


def pipeline(chain, *writing):
    research = agent("research", call("lookup"), "notes", tools=[lookup])
    return sequence(chain, research, agent("write", *writing))


@cases.add(outcome="completed", steps=[], model_calls=2, tool_calls=1, framework="adk")
async def a_lone_agent(chain):
    await run(agent(chain, call("lookup"), "done", tools=[lookup]))


@cases.add(**PIPELINE, models=["research", "research", "write"], conversation_id="s")
async def run_async(chain):
    await run(pipeline(chain))


@cases.add(**PIPELINE)
def run_in_its_thread(chain):
    assert len(list(Chat(pipeline(chain)).stream_sync())) == 4


@cases.add(**PIPELINE)
async def run_debug(chain):
    await InMemoryRunner(pipeline(chain)).run_debug("hello", quiet=True)


@cases.add(**PIPELINE)
async def streaming(chain):
    chunks = [text("do", partial=True), text("ne", partial=True), text("done")]
    await run(pipeline(chain, chunks), run_config=RunConfig(streaming_mode="sse"))


@cases.add(runs=[{"outcome": "completed", "attempts": 1, "model_calls": 1}] * 2)
async def each_turn_is_a_run(chain):
    await (await run(agent(chain))).say("and again")


@cases.add(runs=[{"outcome": "completed", "attempts": 1}] * 2)
async def two_sessions_with_the_same_invocation_id(chain):
    for session in "ab":
        await Chat(agent(chain), session=session).say(invocation_id="first")


@cases.add(runs=[{"outcome": "completed", "model_calls": 3, "tool_calls": 1}] * 5)
async def concurrent_runs(chain):
    await asyncio.gather(*(run(pipeline(chain)) for _ in range(5)))


@cases.add(outcome="completed")
async def the_template_root_agent_is_named_after_its_app(chain):
    await InMemoryRunner(agent("root_agent"), app_name=chain).run_debug("hello", quiet=True)


@cases.add(outcome="completed")
async def with_only_default_names_the_service_names_it(chain):
    await InMemoryRunner(agent("root_agent")).run_debug("hello", quiet=True)
    return "tests:root_agent"


@cases.add(outcome="completed")
async def two_apps_whose_roots_have_a_common_name_are_two_chains(chain):
    for app in (chain, f"{chain}_other"):
        await InMemoryRunner(agent("assistant"), app_name=app).run_debug("hello", quiet=True)


@cases.add(outcome="completed")
async def with_only_common_names_the_service_sets_it_apart(chain):
    await run(agent("assistant"))
    return "tests:assistant"


@cases.add(steps=["assistant"])
async def an_agent_tool_keeps_its_common_name(chain):
    tools = [AgentTool(agent("assistant"))]
    await run(agent(chain, call("assistant", request="?"), "done", tools=tools))


@cases.add(outcome="failed", stopped_at="write", error_type="ValueError", model_errors=1)
def a_model_that_raises_under_run(chain):
    with pytest.raises(ValueError, match="down"):
        list(Chat(pipeline(chain, ValueError("down"))).stream_sync())


@cases.add(outcome="failed", error_type="ValueError", model_calls=0, model_errors=1)
async def a_lone_agent_that_raises(chain):
    with pytest.raises(ValueError, match="down"):
        await run(agent(chain, ValueError("down")))


@cases.add(
    outcome="failed",
    stopped_at="inner/find",
    error_type="ConnectionError",
    steps=["inner:failed", "inner/find:failed"],
    tools=["broken:failed"],
)
async def a_tool_that_raises(chain):
    with pytest.raises(ConnectionError):
        await run(sequence(chain, sequence("inner", agent("find", call("broken"), tools=[broken]))))


@cases.add(outcome="failed", error_type="SessionNotFoundError")
async def a_session_that_does_not_exist(chain):
    with pytest.raises(SessionNotFoundError):
        await anext(
            InMemoryRunner(agent(chain)).run_async(
                user_id="u", session_id="gone", new_message=types.UserContent("hello")
            )
        )


@cases.add(outcome="limited", cap="max_llm_calls", stopped_at="spin", model_calls=3, model_errors=0)
async def max_llm_calls(chain):
    spin = agent("spin", call("lookup"), tools=[lookup])
    with pytest.raises(LlmCallsLimitExceededError):
        await run(sequence(chain, spin), run_config=RunConfig(max_llm_calls=3))


# Error events that raise nothing


@cases.add(outcome="failed", error_type="SAFETY", model_calls=1, model_errors=0, input_tokens=100)
async def a_safety_block(chain):
    await run(agent(chain, blocked()))


@cases.add(outcome="failed", stopped_at="first", steps=["first:failed", "second"])
async def a_block_fails_the_run_though_later_agents_answer(chain):
    await run(sequence(chain, agent("first", blocked()), agent("second")))


@cases.add(outcome="failed", stopped_at="write", error_type="MAX_TOKENS")
async def out_of_tokens_before_any_text(chain):
    thought = types.Part(text="let me see", thought=True)
    await run(pipeline(chain, response(thought, finish_reason="MAX_TOKENS")))


@cases.add(runs=[{"outcome": "limited", "ending": "answer_cut_off", "model_calls": 1}] * 2)
async def text_that_was_cut_off_with_or_without_a_code(chain):
    for code in (None, "MAX_TOKENS"):
        await run(agent(chain, text("half", finish_reason="MAX_TOKENS", error_code=code)))


@cases.add(outcome="failed", error_type="RECITATION")
async def a_block_that_adk_makes_no_event_of(chain):
    script = call("lookup"), response(finish_reason="RECITATION")
    await run(agent(chain, *script, tools=[lookup]))


@cases.add(outcome="completed", models=[":failed"])
async def a_callback_that_replaces_a_blocked_answer(chain):
    await run(agent(chain, blocked(), after_model_callback=lambda **_: text("I cannot help")))


@cases.add(outcome="failed", ending="no_model_answer", model_errors=1)
async def a_callback_that_handles_a_model_error(chain):
    await run(agent(chain, ValueError(), on_model_error_callback=lambda **_: text("try later")))


@cases.add(outcome="failed", error_type="UNAVAILABLE", model_errors=1)
async def a_callback_that_turns_a_model_error_into_an_error_event(chain):
    report = response(error_code="UNAVAILABLE")
    await run(agent(chain, ValueError(), on_model_error_callback=lambda **_: report))


class Remote(BaseAgent):
    codes: list

    async def _run_async_impl(self, ctx):
        for code in self.codes:
            content = None if code else types.ModelContent("done")
            yield Event(author=self.name, error_code=code, content=content)


@cases.add(
    runs=[
        {"outcome": "failed", "stopped_at": "remote", "error_type": "A2A_ERROR"},
        {"outcome": "completed"},
    ]
)
async def a_custom_agents_error_event_counts_if_it_is_its_last(chain):
    for codes in (["A2A_ERROR"], ["A2A_ERROR", None]):
        await run(sequence(chain, Remote(name="remote", codes=codes)))


class Cautious(BaseAgent):
    """Asks its second agent only if the first is blocked."""

    hides_the_error: bool = False

    async def _run_async_impl(self, ctx):
        first, second = self.sub_agents
        is_blocked = False
        async for event in first.run_async(ctx):
            is_blocked = bool(event.error_code)
            if is_blocked and self.hides_the_error:
                break
            yield event
        if is_blocked:
            async for event in second.run_async(ctx):
                yield event


class InTurn(BaseAgent):
    async def _run_async_impl(self, ctx):
        for each in self.sub_agents:
            async for event in each.run_async(ctx):
                yield event


class NotesErrors(BaseAgent):
    async def _run_async_impl(self, ctx):
        for each in self.sub_agents:
            async for event in each.run_async(ctx):
                if event.error_code:
                    ctx.session.state["last_error"] = event.error_code
                yield event


class UntilOneAnswers(BaseAgent):
    async def _run_async_impl(self, ctx):
        for each in self.sub_agents:
            async for event in each.run_async(ctx):
                yield event
            if not event.error_code:
                return


@cases.add(runs=[{"outcome": "completed", "steps": ["first:failed", "second"]}] * 4)
async def a_custom_agents_fallback_makes_up_for_a_block(chain):
    def pair(**options):
        return [agent("first", blocked(), **options), agent("second", **options)]

    await run(Cautious(name=chain, sub_agents=pair()))
    await run(Cautious(name=chain, sub_agents=pair(), hides_the_error=True))
    await run(UntilOneAnswers(name=chain, sub_agents=pair()))
    await run(InTurn(name=chain, sub_agents=pair(output_key="answer")))


@cases.add(runs=[{"outcome": "failed", "stopped_at": "first", "error_type": "SAFETY"}] * 3)
async def a_custom_agents_next_stage_or_blocked_fallback_makes_up_for_nothing(chain):
    for pipeline in (InTurn, NotesErrors):
        await run(pipeline(name=chain, sub_agents=[agent("first", blocked()), agent("second")]))
    both = [agent("first", blocked()), agent("second", blocked())]
    await run(Cautious(name=chain, sub_agents=both))


class Gate(BasePlugin):
    async def before_run_callback(self, *, invocation_context):
        return types.ModelContent("we are closed")


@cases.add(runs=[{"outcome": "completed", "model_calls": 0}] * 2)
async def a_plugin_that_answers_instead_of_the_agent(chain):
    for until in (None, final):
        await Chat(agent(chain), plugins=[Gate("gate")]).say(until=until)


class Rewriter(BasePlugin):
    async def after_model_callback(self, *, callback_context, llm_response):
        return llm_response

    async def after_tool_callback(self, *, result, **_):
        return result

    async def on_event_callback(self, *, invocation_context, event):
        return event.model_copy()


@cases.add(**PIPELINE, tool_calls=1)
async def a_plugin_that_returns_values_hides_nothing(chain):
    chat = await Chat(pipeline(chain), plugins=[Rewriter("rewriter")]).say()
    assert [plugin.name for plugin in chat.runner.plugin_manager.plugins] == ["rewriter"]


# Parallel agents


@cases.add(outcome="completed", steps={"fan", "fan/a", "fan/b", "merge"}, runaway=False)
async def parallel_agents(chain):
    await run(sequence(chain, parallel("fan", agent("a"), agent("b")), agent("merge")))


@cases.add(outcome="failed", stopped_at="bad", steps={"slow:cancelled", "bad:failed"})
async def a_cancelled_sibling_is_not_blamed(chain):
    with pytest.raises(ValueError, match="down"):
        await run(parallel(chain, agent("slow", Hang()), agent("bad", ValueError("down"))))


@cases.add(outcome="failed", stopped_at="a", steps={"a:failed", "b"})
async def a_block_in_one_branch(chain):
    await run(parallel(chain, agent("a", blocked()), agent("b")))


@cases.add(outcome="completed", steps={"slow:cancelled", "winner"})
async def a_race_that_one_branch_wins(chain):
    winner = agent("winner", call("exit_loop"), tools=[exit_loop])
    await run(parallel(chain, agent("slow", Hang()), winner))


# Loops


def approve(tool_context):
    _leave_the_loop(tool_context)


def _leave_the_loop(context):
    context.actions.escalate = True


def stop_if_good(callback_context, good):
    callback_context.actions.escalate = good or None


class Checker(BaseAgent):
    async def _run_async_impl(self, ctx):
        yield Event(author=self.name, actions=EventActions(escalate=False))


@cases.add(outcome="completed", steps=["critic"] * 2)
async def a_loop_that_exits_in_its_last_round(chain):
    critic = agent("critic", "again", call("exit_loop"), tools=[exit_loop])
    await run(loop(chain, critic, max_iterations=2))


@cases.add(runs=[{"outcome": "limited", "cap": "max_iterations", "stopped_at": "refine"}] * 4)
async def a_loop_that_could_have_exited_but_ran_out(chain):
    for critic in (
        agent("critic", tools=[exit_loop]),
        sequence("inner", agent("critic", tools=[approve])),
        agent("critic", after_agent_callback=functools.partial(stop_if_good, good=False)),
        Checker(name="checker"),
    ):
        await run(sequence(chain, loop("refine", critic, max_iterations=2), agent("publish")))


@cases.add(outcome="completed", steps=["polish"] * 3)
async def a_loop_with_no_exit_is_meant_to_run_out(chain):
    await run(loop(chain, agent("polish", tools=[lookup]), max_iterations=3))


@cases.add(outcome="completed", steps=["draft:failed", "draft"])
async def a_later_round_makes_up_for_a_block(chain):
    await run(loop(chain, agent("draft", blocked(), "done"), max_iterations=2))


# Transfers


def desk(name, *refunding):
    refunds = agent("refunds", *refunding)
    billing = agent("billing", transfer("refunds"), sub_agents=[refunds])
    return agent(name, transfer("billing"), sub_agents=[billing])


@cases.add(
    runs=[
        {"outcome": "completed", "steps": ["billing", "billing/refunds"], "model_calls": 3},
        {"outcome": "completed", "steps": ["billing/refunds"], "model_calls": 1},
    ]
)
async def an_agent_keeps_its_name_when_the_next_turn_starts_at_it(chain):
    await (await run(desk(chain))).say("thanks")


@cases.add(outcome="failed", stopped_at="billing/refunds", error_type="ValueError")
async def an_error_after_a_transfer(chain):
    with pytest.raises(ValueError, match="down"):
        await run(desk(chain, ValueError("down")))


def bouncing(name, *ending):
    sales, billing = agent("sales", transfer("billing")), agent("billing", transfer(name))
    return agent(name, transfer("sales"), *ending, sub_agents=[sales, billing])


@cases.add(outcome="completed", steps=["sales", "billing"], models=["", "sales", "billing", ""])
async def transfers_to_a_peer_and_back(chain):
    await run(bouncing(chain, "done"))


@cases.add(
    outcome="failed",
    stopped_at="desk",
    steps=["desk", "desk/sales", "desk/billing", "desk:failed"],
)
async def transfers_under_a_sequential_agent_do_not_nest_ever_deeper(chain):
    with pytest.raises(ValueError, match="down"):
        await run(sequence(chain, bouncing("desk", ValueError("down"))))


@cases.add(outcome="completed", steps=["job", "job/a", "job/b"])
async def a_transfer_to_a_sequential_agent(chain):
    job = sequence("job", agent("a"), agent("b"))
    await run(agent(chain, transfer("job"), sub_agents=[job]))


# Agents as tools


def boss(chain, expert, **options):
    return agent(chain, call("expert", request="?"), "done", tools=[AgentTool(expert, **options)])


@cases.add(outcome="completed", steps=["expert"], tools=["expert"], models=["", "expert", ""])
async def an_agent_tool_is_a_step_and_no_run_of_its_own(chain):
    await run(boss(chain, agent("expert"), include_plugins=False))


@cases.add(outcome="failed", stopped_at="expert/b", tools=["expert:failed"])
async def an_agent_tool_that_raises(chain):
    with pytest.raises(ValueError, match="down"):
        await run(boss(chain, sequence("expert", agent("a"), agent("b", ValueError("down")))))


@cases.add(outcome="completed", steps=["expert:failed"], tools=["expert:failed"])
async def the_caller_answers_after_a_blocked_agent_tool(chain):
    await run(boss(chain, agent("expert", blocked())))


@cases.add(outcome="failed", stopped_at="expert", error_type="SAFETY")
async def a_blocked_agent_tool_whose_result_is_the_answer(chain):
    await run(boss(chain, agent("expert", blocked()), skip_summarization=True))


@cases.add(outcome="completed", steps=["expert:failed"], tools=["expert:failed"])
async def a_single_turn_sub_agent_whose_error_becomes_text(chain):
    expert = agent("expert", ValueError("down"), mode="single_turn")
    await run(agent(chain, call("expert", request="?"), "done", sub_agents=[expert]))


test_case = cases.test()
