"""A crew of two, recorded by chainslo. It needs no API key: start `chainslo serve`, then run it."""

import os

# CrewAI's own reporting, which it reads when imported.
os.environ.setdefault("CREWAI_DISABLE_TELEMETRY", "true")
os.environ.setdefault("CREWAI_DISABLE_VERSION_CHECK", "true")
os.environ.setdefault("CREWAI_TRACING_ENABLED", "false")

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

import chainslo

chainslo.instrument()


class ScriptedModel(BaseLLM):
    """Stands in for `LLM(model="gpt-4o-mini")`."""

    replies: list[str]

    def call(self, messages, *args, **kwargs):
        self._track_token_usage_internal({"prompt_tokens": 900, "completion_tokens": 120})
        return self.replies.pop(0)


@tool
def search(query: str) -> str:
    """Search the news."""
    return f"Sales of {query} rose by a fifth."


llm = ScriptedModel(
    model="gpt-4o-mini",
    replies=[
        'Action: search\nAction Input: {"query": "heat pumps"}',
        "Final Answer: Sales rose by a fifth.",
        "Final Answer: Heat pumps had a good year.",
    ],
)
analyst = Agent(role="Analyst", goal="Find facts", backstory="Careful", llm=llm, tools=[search])
writer = Agent(role="Writer", goal="Be brief", backstory="Plain", llm=llm)

# The crew's name is the chain, and each task's name is a step.
crew = Crew(
    name="market-brief",
    agents=[analyst, writer],
    tasks=[
        Task(name="research", description="Study {topic}", expected_output="Facts", agent=analyst),
        Task(name="write", description="Write a brief", expected_output="A line", agent=writer),
    ],
)
print(crew.kickoff({"topic": "heat pumps"}))
