import asyncio
import json

import pytest
from autogen_agentchat import conditions
from autogen_agentchat.agents import AssistantAgent, UserProxyAgent
from autogen_agentchat.base import Handoff
from autogen_agentchat.messages import HandoffMessage
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.openai import OpenAIChatCompletionClient

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, drain, lookup
from tests.conformance.model import MODEL, Say, Use, model, uses
from tests.conformance.scenarios import conformance

APPROVED = conditions.TextMentionTermination


def client(url, **options):
    return OpenAIChatCompletionClient(model=MODEL, base_url=url, api_key="k", **options)


def member(name, url, **options):
    return AssistantAgent(name, client(url), **options)


class AutoGen(Driver):
    title, framework, cap = "AutoGen AgentChat", "autogen", "max_turns"
    modes = ("async", "stream")
    can_pause = True
    can_cancel = streams_stop_when_left = False

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        tools = (
            {"handoffs": [Handoff(target="user", name="lookup")]}
            if needs_approval
            else {"tools": [tool]}
        )
        ends = conditions.TextMessageTermination("clerk") | conditions.HandoffTermination("user")
        team = [member("clerk", url, **tools)]
        return Swarm(team, name=chain, termination_condition=ends, max_turns=rounds + 1)

    async def acall(self, team):
        return (await team.run(task=QUESTION)).messages[-1].content

    def stream(self, team):
        return team.run_stream(task=QUESTION)

    def pause(self, team, mode):
        async def until_asked():
            await drain(self.stream(team))
            return await team.save_state()

        return json.loads(json.dumps(asyncio.run(until_asked()), default=str))

    def resume(self, team, state, mode):
        async def go_on():
            await team.load_state(state)
            await team.run(task=HandoffMessage(source="user", target="clerk", content="Yes."))

        asyncio.run(go_on())


DRIVER = AutoGen()
cases = conformance(DRIVER)


def pair(chain, url, ends, **options):
    team = [member("writer", url), member("critic", url)]
    return RoundRobinGroupChat(team, name=chain, termination_condition=ends, **options)


@cases.add(outcome="completed", steps=["writer", "critic"])
async def members_are_steps_even_if_a_cap_fires_with_the_real_end(chain):
    with model(Say("A draft."), Say("OK")) as served:
        ends = APPROVED("OK") | conditions.MaxMessageTermination(3)
        await pair(chain, served.url, ends).run(task=QUESTION)


@cases.add(outcome="limited", cap="max_messages", stopped_at="critic")
async def a_cap_comes_before_the_real_end(chain):
    with model(Say("A draft.")) as served:
        ends = APPROVED("OK") | conditions.MaxMessageTermination(3)
        await pair(chain, served.url, ends).run(task=QUESTION)


@cases.add(runs=[{"outcome": "completed"}] * 2)
async def a_cap_that_is_the_only_end_is_the_intended_one(chain):
    with model(Say("A draft.")) as served:
        await pair(chain, served.url, conditions.MaxMessageTermination(3)).run(task=QUESTION)
        await pair(chain, served.url, None, max_turns=2).run(task=QUESTION)


@cases.add(outcome="failed", error_type="BadRequestError", stopped_at="critic")
async def a_members_error_keeps_its_type(chain):
    with model(Say("A draft."), 400) as served, pytest.raises(RuntimeError):
        await pair(chain, served.url, APPROVED("OK")).run(task=QUESTION)


@cases.add(outcome="completed", steps=["writer", "critic"], model_calls=2)
async def on_a_runtime_that_the_user_started(chain):
    runtime = SingleThreadedAgentRuntime()
    runtime.start()
    with model(Say("A draft."), Say("OK")) as served:
        await pair(chain, served.url, APPROVED("OK"), runtime=runtime).run(task=QUESTION)
    await runtime.stop()


@cases.add(outcome="completed", steps=["critic"], model_calls=2)
async def the_selectors_call_counts(chain):
    with model(Say("critic"), Say("OK")) as served:
        team = [member("writer", served.url), member("critic", served.url)]
        chooser = client(served.url)
        group = SelectorGroupChat(team, chooser, name=chain, termination_condition=APPROVED("OK"))
        await group.run(task=QUESTION)


@cases.add(outcome="cancelled")
async def a_token_cancels_it(chain):
    token, loop = CancellationToken(), asyncio.get_running_loop()
    with model(lambda: loop.call_soon_threadsafe(token.cancel) and Say("A draft.")) as served:
        team = pair(chain, served.url, APPROVED("OK"))
        with pytest.raises(asyncio.CancelledError):
            await team.run(task=QUESTION, cancellation_token=token)


@cases.add(outcome="completed", attempts=2)
async def a_user_proxy_waits_for_a_person(chain):
    with model(Say("A draft.")) as served:
        team = [member("writer", served.url), UserProxyAgent("boss", input_func=lambda _: "OK")]
        group = RoundRobinGroupChat(team, name=chain, termination_condition=APPROVED("OK"))
        await group.run(task=QUESTION)


@cases.add(runs=[{"outcome": "completed", "steps": [], "model_calls": 1, "tool_calls": 1}] * 2)
async def a_lone_agent_ends_with_its_tools_result(chain):
    with model(uses(1)) as served:
        await member(chain, served.url, tools=[lookup]).run(task=QUESTION)
        await drain(member(chain, served.url, tools=[lookup]).run_stream(task=QUESTION))


@cases.add(outcome="failed", ending="tool_error_as_answer", stopped_tool="nothing")
async def a_lone_agent_ends_with_a_tools_error(chain):
    with model(Use("nothing")) as served:
        await member(chain, served.url, tools=[lookup]).run(task=QUESTION)


@cases.add(outcome="completed", model_calls=1, cached_tokens=400, unpriced_calls=0)
async def a_streamed_model_call(chain):
    with model(Say()) as served:
        counting = client(served.url, stream_options={"include_usage": True})
        await AssistantAgent(chain, counting, model_client_stream=True).run(task=QUESTION)


@cases.add(runs=[{"input_tokens": 1000, "model_calls": 1}, {"cost_usd": 0, "unpriced_calls": 0}])
async def a_cache_hit_is_free(chain):
    with model(Say()) as served:
        cache = ChatCompletionCache(client(served.url))
        for _ in range(2):
            await AssistantAgent(chain, cache).run(task=QUESTION)


test_case = cases.test()
