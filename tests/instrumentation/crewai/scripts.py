"""Real crews with scripted models."""

import json
from typing import Any
from uuid import uuid4

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

import chainslo


class Scripted(BaseLLM):
    """A model as users write one: it emits no events. Its last reply repeats for ever.

    A reply is text, tool calls, an exception to raise, or a function that gives one of those.
    """

    replies: Any = None
    prompts: Any = None
    native: bool = True

    def call(self, messages, tools=None, **kwargs):
        self.prompts.append(messages)
        reply = self.replies[min(len(self.prompts), len(self.replies)) - 1]
        reply = reply() if callable(reply) else reply
        if isinstance(reply, BaseException):
            raise reply
        self._track_token_usage_internal({"prompt_tokens": 100, "completion_tokens": 20})
        if isinstance(reply, list):
            return [{**call, "id": uuid4().hex} for call in reply]
        return reply

    def supports_function_calling(self):
        return self.native

    def get_context_window_size(self):
        return 100_000


def model(*replies, native=True):
    return Scripted(
        model="gpt-4o-mini", replies=list(replies or ["done"]), prompts=[], native=native
    )


def use(name, /, **arguments):
    """A native tool call. Add two to call both at once."""
    return [{"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}]


def write_use(name, /, **arguments):
    """The same from a model without native tool calls."""
    return f"Thought: I need a tool\nAction: {name}\nAction Input: {json.dumps(arguments)}"


def agent(llm=None, role="Writer", **options):
    return Agent(role=role, goal="Help", backstory="Keen", llm=llm or model(), **options)


def task(name, worker=None, description=None, **options):
    description = description or f"Do the work of {name}"
    return Task(name=name, description=description, expected_output="Text", agent=worker, **options)


def crew(name, *tasks, **options):
    agents = list({id(each.agent): each.agent for each in tasks if each.agent}.values())
    return Crew(name=name, tasks=list(tasks), **{"agents": agents, **options})


def pipeline(name, writer=None, **options):
    """`research`, which takes one model call, then `write`."""
    research = task("research", agent(role="Researcher"))
    return crew(name, research, task("write", writer or agent()), **options)


def solo(name, llm, **options):
    """One agent with one task, `write`."""
    return crew(name, task("write", agent(llm, **options)))


def capped(chain, **caps):
    return chainslo.chain(chain, budget=chainslo.Budget(**caps))


@tool
def search(query: str) -> str:
    """Search."""
    return f"results for {query}"


@tool("Post to Slack")
def post_to_slack(text: str) -> str:
    """Post a message."""
    if "boom" in text:
        raise PermissionError(text)
    return "posted"


def run_with_tools(chain, *replies, tools=(search, post_to_slack), native=True, **options):
    """Kick off one agent, which gives these replies and then its answer."""
    llm = model(*replies, "Final Answer: done", native=native)
    return solo(chain, llm, tools=list(tools), **options).kickoff()
