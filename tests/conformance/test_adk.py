import asyncio
from contextlib import aclosing
from functools import cached_property

from google import genai
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.events import Event
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, drain, lookup
from tests.conformance.scenarios import conformance

ASKED = types.Content(role="user", parts=[types.Part(text=QUESTION)])


class Local(Gemini):
    url: str

    @cached_property
    def api_client(self):
        return genai.Client(api_key="k", http_options={"base_url": self.url})


class Adk(Driver):
    title, framework, cap = "Google ADK", "adk", "max_llm_calls"
    modes = ("async", "stream")
    cap_is_silent = False
    raises_tool_errors = can_pause = has_approvals = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        agent = LlmAgent(
            name=chain,
            model=Local(model="gemini-2.5-flash", url=url),
            tools=[FunctionTool(tool, require_confirmation=needs_approval)],
        )
        runner = InMemoryRunner(app=App(name="shop", root_agent=agent))
        runner.most_calls = rounds + 1
        return runner

    async def session(self, runner):
        place = {"app_name": "shop", "user_id": "u", "session_id": "s"}
        service = runner.session_service
        return await service.get_session(**place) or await service.create_session(**place)

    async def stream(self, runner, message=ASKED, mode=StreamingMode.SSE):
        await self.session(runner)
        config = RunConfig(max_llm_calls=runner.most_calls, streaming_mode=mode)
        events = runner.run_async(
            user_id="u", session_id="s", new_message=message, run_config=config
        )
        async with aclosing(events):
            async for event in events:
                yield event

    async def acall(self, runner):
        events = [event async for event in self.stream(runner, mode=StreamingMode.NONE)]
        return events[-1].content.parts[0].text

    def pause(self, runner, mode):
        self.run(runner, mode)
        return [event.model_dump_json() for event in asyncio.run(self.session(runner)).events]

    def resume(self, runner, state, mode, approved=True):
        async def go_on():
            session, events = await self.session(runner), [*map(Event.model_validate_json, state)]
            for event in events:
                await runner.session_service.append_event(session, event)
            asked = [call for event in events for call in event.get_function_calls()][-1]
            answer = types.FunctionResponse(
                id=asked.id, name=asked.name, response={"confirmed": approved}
            )
            message = types.Content(role="user", parts=[types.Part(function_response=answer)])
            await drain(self.stream(runner, message))

        asyncio.run(go_on())


DRIVER = Adk()
cases = conformance(DRIVER)
test_case = cases.test()
