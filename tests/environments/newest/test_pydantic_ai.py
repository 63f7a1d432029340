import asyncio

import pydantic_ai
import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRetry,
    Tool,
    UsageLimits,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel as Scripted
from pydantic_ai.providers.openai import OpenAIProvider

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, drain, lookup, named
from tests.conformance.model import MODEL, Say, Use, model, uses
from tests.conformance.scenarios import conformance


def chat(url):
    return OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="k"))


class PydanticAI(Driver):
    title, framework, cap = "Pydantic AI", "pydantic-ai", "request_limit"
    cap_is_silent = False
    raises_tool_errors = can_pause = has_approvals = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        self.limits = UsageLimits(request_limit=rounds + 1)
        return Agent(
            chat(url),
            name=chain,
            tools=[Tool(tool, requires_approval=needs_approval)],
            output_type=[str, DeferredToolRequests],
        )

    def call(self, agent):
        return agent.run_sync(QUESTION, usage_limits=self.limits).output

    async def acall(self, agent):
        return (await agent.run(QUESTION, usage_limits=self.limits)).output

    async def stream(self, agent):
        async with agent.run_stream(QUESTION, usage_limits=self.limits) as result:
            async for text in result.stream_text(debounce_by=None):
                yield text

    def history_of(self, agent, mode, *given, **options):
        async def streamed():
            async with agent.run_stream(*given, **options) as result:
                await result.get_output()
                return result.all_messages_json().decode()

        if mode == "stream":
            return asyncio.run(streamed())
        return asyncio.run(agent.run(*given, **options)).all_messages_json().decode()

    def pause(self, agent, mode):
        return self.history_of(agent, mode, QUESTION)

    def resume(self, agent, state, mode, approved=True):
        history = ModelMessagesTypeAdapter.validate_json(state)
        [call] = [each for each in history if each.kind == "response"][-1].tool_calls
        answers = DeferredToolResults(approvals={call.tool_call_id: approved})
        return self.history_of(agent, mode, message_history=history, deferred_tool_results=answers)

    def trace_by_itself(self):
        Agent.instrument_all()


DRIVER = PydanticAI()
cases, build = conformance(DRIVER), DRIVER.build


@cases.add(runs=[{"outcome": "completed"}] * 3)
async def an_unnamed_agent_is_still_named_after_its_variable(chain):
    named_by_its_variable = Agent(Scripted())
    async with named_by_its_variable.iter(QUESTION) as run:
        await drain(run)
    named_by_its_variable = Agent(Scripted())
    await named_by_its_variable.run(QUESTION)
    named_by_its_variable = Agent(Scripted())
    async with named_by_its_variable.run_stream_events(QUESTION) as events:
        await drain(events)
    return "named_by_its_variable"


@cases.add(outcome="completed", model_calls=1, input_tokens=1000)
def a_sync_stream(chain):
    with model(Say()) as served:
        assert build(chain, served.url).run_stream_sync(QUESTION).get_output() == "done"


@cases.add(outcome="completed", steps=["expert"], model_calls=3, input_tokens=3000)
def a_delegate_that_shares_its_usage_counts_once(chain):
    async def lookup(context: pydantic_ai.RunContext, key: str) -> str:
        return (await build("expert", served.url).run(key, usage=context.usage)).output

    with model(uses(1), Say()) as served:
        DRIVER.call(build(chain, served.url, named(lookup)))


@cases.add(outcome="completed", model_calls=1, model_errors=1)
def a_fallback_answers(chain):
    with model(400) as first, model(Say()) as second:
        Agent(FallbackModel(chat(first.url), chat(second.url)), name=chain).run_sync(QUESTION)


@cases.add(outcome="completed", tools=["lookup:failed", "nothing:failed", "lookup"])
def a_retry_and_an_unknown_tool_go_back_to_the_model(chain):
    def lookup(key: str) -> str:
        if key == "1":
            raise ModelRetry("Try another.")
        return key

    with model(uses(1), Use("nothing"), uses(2), Say()) as served:
        DRIVER.call(build(chain, served.url, named(lookup)))


@cases.add(outcome="completed", attempts=3, tools=["lookup", "lookup"])
def a_tool_asks_for_approval_twice(chain):
    def lookup(context: pydantic_ai.RunContext, key: str) -> str:
        if not context.tool_call_approved:
            raise ApprovalRequired
        return key

    with model(uses(1), uses(2), Say()) as served:
        agent = build(chain, served.url, named(lookup))
        again = DRIVER.resume(agent, DRIVER.pause(agent, "async"), "async")
        DRIVER.resume(agent, again, "async")


@cases.add(runs=[{"outcome": "completed", "attempts": 1}] * 2)
def a_later_turn_is_a_new_run(chain):
    agent = Agent(Scripted(), name=chain)
    agent.run_sync("And now?", message_history=agent.run_sync(QUESTION).all_messages())


@cases.add(outcome="completed", ending=None)
def structured_output(chain):
    assert Agent(Scripted(), name=chain, output_type=list[int]).run_sync(QUESTION).output == [0]


@cases.add(outcome="limited", cap="timeout")
async def it_times_out(chain):
    async def lookup(key: str) -> str:
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await Agent(Scripted(), name=chain, tools=[named(lookup)]).run(QUESTION, timeout=0.2)


test_case = cases.test()
