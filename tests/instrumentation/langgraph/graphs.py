"""Small real graphs and a scripted model."""

import asyncio
import operator
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import RetryPolicy, interrupt

RETRY = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
QUESTION = {"messages": [("user", "hello")]}


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]


def ok(state):
    return {"log": ["ok"]}


def boom(state):
    raise ValueError("boom")


def ask(state):
    return {"log": [interrupt("approve?")]}


async def hang(state):
    await asyncio.Event().wait()


def flaky(failures):
    left = [failures]

    def node(state):
        left[0] -= 1
        return boom(state) if left[0] >= 0 else ok(state)

    return node


def builder(**nodes):
    """Nodes given as a function, or as a function and its options."""
    graph = StateGraph(State)
    for name, node in nodes.items():
        action, options = node if isinstance(node, tuple) else (node, {})
        graph.add_node(name, action, **options)
    return graph


def line(name=None, options=None, **nodes):
    graph = builder(**nodes)
    for start, end in zip([START, *nodes], nodes, strict=False):
        graph.add_edge(start, end)
    return graph.compile(name=name, **(options or {}))


def saved_line(name=None, options=None, **nodes):
    return line(name, {"checkpointer": InMemorySaver(), **(options or {})}, **nodes)


def fan(name=None, options=None, **nodes):
    graph = builder(**nodes)
    for node in nodes:
        graph.add_edge(START, node)
    return graph.compile(name=name, **(options or {}))


def as_task(name, function, **options):
    # `task` renames the very function that it is given.
    return task(name=name, **options)(lambda state: function(state))


def thread(**config):
    return {"configurable": {"thread_id": uuid4().hex}, **config}


def says(text="done", tokens=(100, 20), finish="stop", **fields):
    usage = tokens and {
        "input_tokens": tokens[0],
        "output_tokens": tokens[1],
        "total_tokens": sum(tokens),
    }
    fields = {"usage_metadata": usage, "response_metadata": {"finish_reason": finish}, **fields}
    return AIMessage(text, **fields)


def calls(tool, **arguments):
    return says("", tool_calls=[{"name": tool, "args": arguments, "id": ""}], finish="tool_calls")


class Scripted(BaseChatModel):
    """Gives or raises each item of its script in turn, and then the last one for ever."""

    script: list
    model: str = "gpt-4o-mini"
    asked: int = 0

    @property
    def _llm_type(self):
        return "scripted"

    def _get_ls_params(self, stop=None, **kwargs):
        return {"ls_provider": "openai", "ls_model_name": self.model, "ls_model_type": "chat"}

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        item = self.script[min(self.asked, len(self.script) - 1)]
        self.asked += 1
        item = item() if callable(item) else item
        if isinstance(item, BaseException):
            raise item
        tool_calls = [{**call, "id": uuid4().hex} for call in item.tool_calls]
        message = item.model_copy(update={"tool_calls": tool_calls, "id": uuid4().hex})
        return ChatResult(generations=[ChatGeneration(message=message)])


class BreaksMidStream(Scripted):
    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        yield ChatGenerationChunk(message=AIMessageChunk("half"))
        raise ConnectionResetError


def model(*script, **fields):
    return Scripted(script=list(script or [says()]), **fields)


def asks(llm):
    return lambda state: {"log": [llm.invoke("hello").content]}


def chat(url, **options):
    """A real client, for `tests.instrumentation.provider`. It is slow to import."""
    from langchain_openai import ChatOpenAI

    options = {"model": "gpt-4o-mini", "max_retries": 0, "stream_usage": True, **options}
    return ChatOpenAI(base_url=url, api_key="none", **options)
