from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool as as_tool

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, lookup
from tests.conformance.model import MODEL
from tests.conformance.scenarios import conformance


class CrewAI(Driver):
    title, framework, cap = "CrewAI", "crewai", "max_iter"
    modes = ("sync", "async")
    can_cancel = hasattr(Crew, "akickoff")

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        agent = Agent(
            role="clerk",
            goal="Help.",
            backstory="None.",
            llm=LLM(model=MODEL, base_url=url, api_key="k"),
            tools=[as_tool(tool)],
            max_iter=rounds + 1,
            max_retry_limit=0,
        )
        task = Task(name="answer", description=QUESTION, expected_output="Words.", agent=agent)
        return Crew(name=chain, agents=[agent], tasks=[task], cache=False)

    def call(self, crew):
        return crew.kickoff().raw

    async def acall(self, crew):
        return (await (crew.akickoff() if self.can_cancel else crew.kickoff_async())).raw


DRIVER = CrewAI()
cases = conformance(DRIVER)
test_case = cases.test()
