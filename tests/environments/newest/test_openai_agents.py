import asyncio
from contextlib import aclosing

import agents
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    RunState,
    function_tool,
    input_guardrail,
)
from openai import AsyncOpenAI

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, drain, lookup, named
from tests.conformance.model import MODEL, Say, Use, model, uses
from tests.conformance.scenarios import budgeted, conformance, endless
from tests.instrumentation.provider import provider

agents.set_trace_processors([])


class OpenAIAgents(Driver):
    title, framework, cap = "OpenAI Agents SDK", "openai-agents", "max_turns"
    cap_is_silent = streams_stop_when_left = False
    can_pause = has_approvals = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False, **more):
        agent = Agent(
            name=chain,
            model=OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=url, api_key="k")),
            **{"tools": [function_tool(tool, needs_approval=needs_approval)], **more},
        )
        self.turns = rounds + 1
        return agent

    def call(self, agent):
        return Runner.run_sync(agent, QUESTION, max_turns=self.turns).final_output

    async def acall(self, agent):
        return (await Runner.run(agent, QUESTION, max_turns=self.turns)).final_output

    async def stream(self, agent):
        result = Runner.run_streamed(agent, QUESTION, max_turns=self.turns)
        async with aclosing(result.stream_events()) as events:
            async for event in events:
                yield event

    def result_of(self, agent, given, mode, **options):
        async def streamed():
            await drain((result := Runner.run_streamed(agent, given, **options)).stream_events())
            return result

        if mode == "sync":
            return Runner.run_sync(agent, given, **options)
        return asyncio.run(Runner.run(agent, given, **options) if mode == "async" else streamed())

    def pause(self, agent, mode):
        return self.result_of(agent, QUESTION, mode).to_state().to_string()

    def resume(self, agent, text, mode, approved=True):
        state = asyncio.run(RunState.from_string(agent, text))
        (state.approve if approved else state.reject)(state.get_interruptions()[0])
        return self.result_of(agent, state, mode)


DRIVER = OpenAIAgents()
cases, build = conformance(DRIVER), DRIVER.build


@cases.add(outcome="completed", steps=["billing"], tools=["transfer_to_billing", "lookup"])
def an_agent_that_is_handed_to_is_a_step_also_with_tracing_off(chain):
    with model(Use("transfer_to_billing"), uses(1), Say()) as served:
        agent = build(chain, served.url, handoffs=[build("billing", served.url)])
        Runner.run_sync(agent, QUESTION, run_config=RunConfig(tracing_disabled=True))


@cases.add(outcome="limited", stopped_at="a", runaway=True)
def two_agents_hand_off_back_and_forth(chain):
    with model(*[Use("transfer_to_a"), Use("transfer_to_b")] * 9) as served:
        a, b = build("a", served.url), build("b", served.url)
        a.handoffs, b.handoffs = [b], [a]
        with pytest.raises(agents.MaxTurnsExceeded):
            Runner.run_sync(build(chain, served.url, handoffs=[a]), QUESTION, max_turns=13)


@cases.add(outcome="completed", attempts=2, steps=["billing:waiting", "billing"])
def a_pause_after_a_hand_off(chain):
    with model(Use("transfer_to_billing"), uses(1), Say()) as served:
        agent = build(
            chain, served.url, handoffs=[build("billing", served.url, needs_approval=True)]
        )
        DRIVER.resume(agent, DRIVER.pause(agent, "stream"), "stream")


@cases.add(outcome="completed", attempts=2, model_calls=4, tool_errors=0)
def an_agent_that_is_a_tool_pauses_its_caller(chain):
    with model(Use("ask", {"input": "?"}), uses(1), Say(), Say()) as served:
        inner = build("expert", served.url, needs_approval=True).as_tool("ask", "Ask.")
        agent = build(chain, served.url, tools=[inner])
        DRIVER.resume(agent, DRIVER.pause(agent, "async"), "async")


@cases.add(outcome="completed", steps=["expert:failed"], tools=["ask:failed"])
def an_agent_that_is_a_tool_fails_and_its_caller_goes_on(chain):
    with model(Use("ask", {"input": "?"}), 400, Say()) as served:
        inner = build("expert", served.url).as_tool("ask", "Ask.")
        DRIVER.call(build(chain, served.url, tools=[inner]))


@cases.add(outcome="limited", cap="max_model_calls", model_calls=2)
def a_budget_gets_out_of_an_agent_that_is_a_tool(chain):
    with model(Use("ask", {"input": "?"}), endless()) as served, budgeted(max_model_calls=2):
        inner = build("expert", served.url).as_tool("ask", "Ask.")
        DRIVER.call(build(chain, served.url, tools=[inner]))


@cases.add(runs=[{"outcome": "limited", "cap": "max_turns"}] * 2)
def a_handler_hides_the_cap(chain):
    options = {"max_turns": 2, "error_handlers": {"max_turns": lambda _: "Sorry."}}
    for mode in ("async", "stream"):
        with model(endless()) as served:
            result = DRIVER.result_of(build(chain, served.url), QUESTION, mode, **options)
        assert result.final_output == "Sorry."


@cases.add(runs=[{"outcome": "failed", "error_type": "InputGuardrailTripwireTriggered"}] * 2)
def a_guardrail_trips(chain):
    trips = input_guardrail(lambda *_: GuardrailFunctionOutput(None, tripwire_triggered=True))
    for mode in ("async", "stream"):
        with model(Say()) as served, pytest.raises(agents.InputGuardrailTripwireTriggered):
            DRIVER.run(build(chain, served.url, input_guardrails=[trips]), mode)


@cases.add(runs=[{"outcome": "cancelled"}] * 2)
async def a_stream_is_cancelled(chain):
    for how in ("immediate", "after_turn"):
        with model(endless()) as served:
            result = Runner.run_streamed(build(chain, served.url), QUESTION)
            async for event in result.stream_events():
                if event.type == "run_item_stream_event":
                    result.cancel(how)


@cases.add(outcome="failed", ending="tool_error_as_answer", stopped_tool="lookup")
def a_tools_error_is_the_final_output(chain):
    def lookup(key: str) -> str:
        raise KeyError(key)

    with model(uses(1)) as served:
        DRIVER.call(build(chain, served.url, named(lookup), tool_use_behavior="stop_on_first_tool"))


@cases.add(outcome="completed", tools=["lookup:failed"])
def a_tool_times_out(chain):
    async def lookup(key: str) -> str:
        await asyncio.Event().wait()

    with model(uses(1), Say()) as served:
        DRIVER.call(build(chain, served.url, tools=[function_tool(lookup, timeout=0.01)]))


@cases.add(outcome="completed", model_calls=1, input_tokens=70, output_tokens=7, unpriced_calls=0)
def the_responses_api(chain):
    said = {"type": "output_text", "text": "done", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    counts = {"input_tokens": 70, "output_tokens": 7, "total_tokens": 77}
    response = {"id": "r", "model": MODEL, "output": [{**item, "content": [said]}], "usage": counts}
    with provider(response) as served:
        client = AsyncOpenAI(base_url=served.url, api_key="k")
        Runner.run_sync(Agent(chain, model=agents.OpenAIResponsesModel(MODEL, client)), QUESTION)


test_case = cases.test()
