"""A scripted model, and short ways to build and run real ADK agents on it."""

import asyncio
import inspect
import warnings
from contextlib import aclosing
from typing import Any

from google.adk import Agent, Runner, Workflow
from google.adk.agents import LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.events import RequestInput
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import InMemorySessionService
from google.adk.tools import FunctionTool, LongRunningFunctionTool
from google.genai import types

MODEL = "gemini-2.5-flash"


class Model(BaseLlm):
    """Plays its script, then repeats the last entry.

    An entry is a text, a response, an error to raise, a list of those, or a function giving one.
    """

    model: str = MODEL
    script: Any = ()
    requests: Any = None
    """A list, shared with the copies that ADK makes."""

    async def generate_content_async(self, llm_request, stream=False):
        self.requests.append(llm_request)
        entry = self.script[min(len(self.requests), len(self.script)) - 1]
        if callable(entry):
            entry = entry()
        if inspect.isawaitable(entry):
            entry = await entry
        for item in entry if isinstance(entry, list) else [entry]:
            if isinstance(item, BaseException):
                raise item
            yield text(item) if isinstance(item, str) else item.model_copy(deep=True)


def model(*script, name=MODEL):
    return Model(model=name, script=script or ("done",), requests=[])


def usage(prompt=100, candidates=20, **counts):
    return types.GenerateContentResponseUsageMetadata(
        prompt_token_count=prompt,
        candidates_token_count=candidates,
        **{f"{name}_token_count": count for name, count in counts.items()},
    )


def response(*parts, **fields):
    content = types.ModelContent(parts=list(parts)) if parts else None
    return LlmResponse(content=content, **{"usage_metadata": usage(), **fields})


def text(words, **fields):
    return response(types.Part(text=words), **fields)


def call(*names, **arguments):
    return response(*(types.Part.from_function_call(name=name, args=arguments) for name in names))


def transfer(name):
    return call("transfer_to_agent", agent_name=name)


def blocked(reason="SAFETY", **fields):
    return response(error_code=reason, finish_reason=reason, **fields)


def agent(name, *script, **options):
    return Agent(name=name, model=model(*script), **options)


def _deprecated(kind):
    def build(name, *sub_agents, **options):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return kind(name=name, sub_agents=list(sub_agents), **options)

    return build


sequence, parallel, loop = map(_deprecated, (SequentialAgent, ParallelAgent, LoopAgent))


def workflow(name, *nodes, edges=(), **options):
    return Workflow(name=name, edges=[("START", *nodes), *edges], **options)


def lookup(query: str = "") -> dict:
    return {"found": query}


def broken(query: str = "") -> dict:
    raise ConnectionError(f"cannot look up {query}")


def refund():
    return {"refunded": True}


def open_ticket():
    return {"status": "pending"}


def cashier(name):
    tool = FunctionTool(refund, require_confirmation=True)
    return agent(name, call("refund"), "done", tools=[tool])


def clerk(name, *tools):
    tools = [LongRunningFunctionTool(open_ticket), *tools]
    return agent(name, call("open_ticket"), "wait", "done", tools=tools)


def approve():
    return RequestInput(message="May I?")


def send():
    return "sent"


class Hang:
    """Something to await for ever, which says when it has been reached."""

    def __init__(self):
        self.reached = asyncio.Event()

    async def __call__(self):
        self.reached.set()
        await asyncio.Event().wait()

    async def cancel(self, work):
        task = asyncio.ensure_future(work)
        await self.reached.wait()
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()


class Chat:
    """One session with one runner."""

    def __init__(self, root, *, resumable=False, sessions=None, session="s", **options):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            resumability = ResumabilityConfig(is_resumable=resumable)
        app = App(name="app", root_agent=root, resumability_config=resumability, **options)
        sessions = sessions or InMemorySessionService()
        self.runner = Runner(app=app, session_service=sessions, auto_create_session=True)
        self.ids = {"user_id": "u", "session_id": session}
        self.events = []

    def stream(self, message="hello", **options):
        return self.runner.run_async(**self.ids, new_message=_content(message), **options)

    def stream_sync(self, message="hello"):
        return self.runner.run(**self.ids, new_message=_content(message))

    async def say(self, message="hello", *, until=None, **options):
        """Read the events, and leave at the first that `until` holds for."""
        async with aclosing(self.stream(message, **options)) as events:
            async for event in events:
                self.events.append(event)
                if until and until(event):
                    break
        return self

    async def resume(self, **options):
        return await self.say(None, invocation_id=self.events[-1].invocation_id, **options)

    @property
    def requests(self):
        """The calls that have waited for an answer, oldest first."""
        return [
            asked
            for event in self.events
            for asked in event.get_function_calls()
            if asked.id in (event.long_running_tool_ids or ())
        ]

    async def answer(self, request=None, *, until=None, **result):
        request = request or self.requests[-1]
        reply = types.FunctionResponse(id=request.id, name=request.name, response=result)
        return await self.say(types.Part(function_response=reply), until=until)


def _content(message):
    return None if message is None else types.UserContent(parts=[message])


async def run(root, *arguments, **options):
    return await Chat(root).say(*arguments, **options)


def final(event):
    return event.is_final_response()


def says(words):
    return lambda event: bool(event.content) and event.content.parts[0].text == words
