"""An ADK workflow that pauses for a person. The model is scripted, so no API key is needed."""

import asyncio

from google.adk import Agent, Workflow
from google.adk.events import RequestInput
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

import chainslo

chainslo.instrument(service="examples", budget=chainslo.Budget(max_model_calls=10))


class ScriptedModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(
            content=types.ModelContent("Refund $40."),
            usage_metadata={"prompt_token_count": 380, "candidates_token_count": 25},
        )


def approve(node_input: str) -> RequestInput:
    return RequestInput(message=node_input)


def pay(node_input: dict) -> None:
    print("paid" if node_input["approved"] else "declined")


assess = Agent(name="assess", model=ScriptedModel(model="gemini-2.5-flash"))
runner = InMemoryRunner(
    node=Workflow(name="kettle_refund", edges=[("START", assess, approve, pay)])
)


async def main() -> None:
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ada")

    async def send(part):
        message = types.UserContent([part])
        events = runner.run_async(user_id="ada", session_id=session.id, new_message=message)
        return [event async for event in events]

    events = await send("My kettle arrived broken.")  # the run is waiting
    [request] = events[-1].get_function_calls()
    answer = types.FunctionResponse(id=request.id, name=request.name, response={"approved": True})
    await send(types.Part(function_response=answer))  # the same run, now completed


asyncio.run(main())
