from tempfile import TemporaryDirectory

import pytest
from crewai import LLM, Agent, Crew, Task
from crewai.flow import Flow, listen, start
from crewai.tools import tool as as_tool

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, lookup
from tests.conformance.model import MODEL, Say, model
from tests.conformance.scenarios import conformance


class CrewAI(Driver):
    title, framework, cap = "CrewAI", "crewai", "max_iter"
    modes = ("sync", "async")
    tool_tries = 1 if hasattr(Flow, "resume") else 3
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
            cache=False,
        )
        task = Task(name="answer", description=QUESTION, expected_output="Words.", agent=agent)
        return Crew(name=chain, agents=[agent], tasks=[task], cache=False)

    def call(self, crew):
        return crew.kickoff().raw

    async def acall(self, crew):
        return (await (crew.akickoff() if self.can_cancel else crew.kickoff_async())).raw


def named(flow, chain):
    flow.__name__ = chain
    return flow


DRIVER = CrewAI()
cases = conformance(DRIVER)


@cases.add(outcome="completed", steps=["answer"])
def a_task_is_the_only_step(chain):
    with model(Say()) as served:
        DRIVER.call(DRIVER.build(chain, served.url))


@cases.add(
    outcome="failed",
    stopped_at="send",
    steps=["draft", "draft/inner", "draft/inner/answer", "send:failed"],
)
def a_flows_methods_are_steps(chain):
    class Mail(Flow):
        @start()
        def draft(self):
            return DRIVER.call(DRIVER.build("inner", served.url))

        @listen(draft)
        def send(self):
            raise KeyError

    with model(Say()) as served, pytest.raises(KeyError):
        named(Mail, chain)().kickoff()


if hasattr(Flow, "resume"):
    from crewai.flow import HumanFeedbackPending, human_feedback
    from crewai.flow.persistence import SQLiteFlowPersistence

    @cases.add(outcome="completed", attempts=2)
    def a_flow_pauses_and_is_resumed(chain):
        class Later:
            def request_feedback(self, context, flow):
                raise HumanFeedbackPending(context=context)

        class Review(Flow):
            @start()
            @human_feedback(message="Good?", provider=Later())
            def draft(self):
                return "text"

            @listen(draft)
            def send(self, feedback):
                return "sent"

        with TemporaryDirectory() as folder:
            store = SQLiteFlowPersistence(f"{folder}/flows.db")
            paused = named(Review, chain)(persistence=store).kickoff()
            Review.from_pending(paused.context.flow_id, store).resume("yes")


test_case = cases.test()
