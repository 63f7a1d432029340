"""The demo's CrewAI chain: a real crew that researches a market and writes a brief."""

import json
import logging
import random
from contextlib import suppress
from typing import Any

from crewai import Agent, BaseLLM, Crew, Task
from crewai.events.utils.console_formatter import set_suppress_console_output
from crewai.tools import tool

CHAIN = "market_brief"

_LOOP_RATE = 0.015
_OUTAGE_RATE = 0.015

# CrewAI logs every error on its way out, and here they happen on purpose.
logging.getLogger("crewai").setLevel(logging.CRITICAL)


class ProviderOverloaded(Exception):
    status_code = 529


class _ScriptedClaude(BaseLLM):
    rng: Any
    searches: int = 0
    is_stuck: bool = False
    is_down: bool = False

    def call(self, messages: Any, tools: Any = None, *args: Any, **kwargs: Any) -> Any:
        if self.is_down:
            raise ProviderOverloaded
        self._track_token_usage_internal(
            {
                "prompt_tokens": self.rng.randint(1500, 2500) + 400 * len(messages),
                "cached_prompt_tokens": 1100,
                "completion_tokens": self.rng.randint(150, 700),
            }
        )
        if not tools or not self.searches:
            return "Heat pump sales grew fastest where electricity is cheap."
        if not self.is_stuck:
            self.searches -= 1
        arguments = json.dumps({"query": "heat pump sales", "page": self.searches})
        return [{"id": "call", "function": {"name": "search_news", "arguments": arguments}}]

    def supports_function_calling(self) -> bool:
        return True

    def get_context_window_size(self) -> int:
        return 200_000


@tool
def search_news(query: str, page: int) -> str:
    """Search recent articles."""
    return f"Page {page} of articles on {query}."


def _task(name: str, role: str, tools: list[Any], **script: Any) -> Task:
    llm = _ScriptedClaude(model="claude-haiku-4-5", provider="anthropic", **script)
    agent = Agent(role=role, goal=name, backstory="Thorough.", llm=llm, tools=tools)
    return Task(name=name, description=f"{name} heat pumps", expected_output="Text", agent=agent)


def run_once(rng: random.Random) -> None:
    set_suppress_console_output(True)
    stuck, down = rng.random() < _LOOP_RATE, rng.random() < _OUTAGE_RATE
    searches = rng.randint(1, 2)
    tasks = [
        _task("research", "Analyst", [search_news], rng=rng, searches=searches, is_stuck=stuck),
        _task("write", "Writer", [], rng=rng, is_down=down),
    ]
    agents = [task.agent for task in tasks if task.agent is not None]
    with suppress(ProviderOverloaded):
        Crew(name=CHAIN, agents=agents, tasks=tasks).kickoff()
