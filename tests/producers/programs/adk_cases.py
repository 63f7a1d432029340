"""ADK's own tracing, or with the argument `openinference`, that instrumentor's."""

import os
import sys
from contextlib import suppress

from google.adk import Workflow
from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool
from google.genai import types

from tests.producers import script
from tests.producers.programs.recorder import case, cases_of_endings, http_request, record

os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
if "openinference" in sys.argv:
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument()


class Scripted(BaseLlm):
    model: str = "gemini-2.5-flash"
    turns: list
    width: int = 1
    finish_reason: types.FinishReason = types.FinishReason.STOP

    async def generate_content_async(self, llm_request, stream=False):
        turn = self.turns.pop(0)
        parts = [types.Part(text=turn.text)]
        if turn.tool:
            arguments = {"request" if turn.tool == "expert" else "query": turn.query}
            parts = [
                types.Part.from_function_call(name=turn.tool, args=arguments)
                for _ in range(self.width)
            ]
        yield LlmResponse(
            content=types.Content(role="model", parts=parts),
            model_version=self.model,
            finish_reason=types.FinishReason.MAX_TOKENS if turn.is_cut_off else self.finish_reason,
            usage_metadata=types.GenerateContentResponseUsageMetadata(
                prompt_token_count=turn.usage.input,
                cached_content_token_count=turn.usage.cached,
                candidates_token_count=turn.usage.output - turn.usage.reasoning,
                thoughts_token_count=turn.usage.reasoning,
                total_token_count=turn.usage.input + turn.usage.output,
            ),
        )


def agent(turns, name="support", tools=(script.lookup,), **model):
    scripted = Scripted(turns=list(turns), **model)
    return LlmAgent(name=name, model=scripted, instruction=script.PROMPT, tools=list(tools))


async def run(root, leave_early=False):
    runner = InMemoryRunner(root, app_name="app")
    await runner.session_service.create_session(app_name="app", user_id="u", session_id="chat-1")
    message = types.UserContent(script.PROMPT)
    async for event in runner.run_async(user_id="u", session_id="chat-1", new_message=message):
        if leave_early and event.is_final_response():
            break


@case
async def success():
    await run(agent(script.LOOK_UP))


@case
async def failure():
    steps = [agent([script.ANSWER], "research"), agent(script.BREAK, "publish")]
    with suppress(ConnectionError):
        await run(SequentialAgent(name="support", sub_agents=steps))


@case
async def nested():
    await run(agent(script.DELEGATE, tools=[AgentTool(agent(script.LOOK_UP, "expert"))]))


@case
async def two_runs():
    with http_request():
        await run(agent(script.LOOK_UP))
        await run(agent([script.ANSWER], "review"))


@case
async def loop():
    await run(agent(script.LOOP))


@case
async def pages():
    await run(agent(script.PAGES))


@case
async def thinking():
    await run(agent(script.THINK))


@case
async def parallel_tools():
    await run(agent(script.LOOK_UP, width=2))


@case
async def left_at_the_answer():
    await run(agent(script.LOOK_UP), leave_early=True)


@case
async def confirmation():
    await run(agent(script.LOOK_UP, tools=[FunctionTool(script.lookup, require_confirmation=True)]))


@case
async def blocked():
    await run(agent([script.ANSWER], finish_reason=types.FinishReason.SAFETY))


@case
async def model_failure():
    with suppress(IndexError):
        await run(SequentialAgent(name="support", sub_agents=[agent([], "research")]))


@case
async def workflow():
    def publish():
        return script.lookup(f"broken {script.SECRET}")

    edges = [("START", agent([script.ANSWER], "research"), publish)]
    with suppress(ConnectionError):
        await run(Workflow(name="support", edges=edges))


cases_of_endings(lambda turns: run(agent(turns)))


@case
async def pages_without_content():
    os.environ["ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS"] = "false"
    del os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"]
    await run(agent(script.PAGES))


record()
