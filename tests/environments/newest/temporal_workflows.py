"""The sandbox imports this module again for each workflow, chainslo's two lines included."""

import asyncio
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

import chainslo

if workflow.unsafe.in_sandbox():
    chainslo.instrument(endpoint="http://127.0.0.1:1")


@activity.defn
async def ask(url: str) -> str:
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=url, api_key="k")
    reply = await client.chat.completions.create(model="gpt-4o-mini", messages=[])
    return reply.choices[0].message.content


@activity.defn
async def capped(url: str) -> str:
    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
    from openai import AsyncOpenAI

    from tests.conformance.driver import lookup

    chat = OpenAIChatCompletionsModel("gpt-4o-mini", AsyncOpenAI(base_url=url, api_key="k"))
    agent = Agent("clerk", model=chat, tools=[function_tool(lookup)])
    options = {"max_turns": 1, "error_handlers": {"max_turns": lambda _: "Sorry."}}
    return (
        await Runner.run(agent, "?", run_config={"tracing_disabled": True}, **options)
    ).final_output


@activity.defn
def pay(good_from: str) -> None:
    with chainslo.tool("charge"):
        if activity.info().attempt < int(good_from):
            raise ApplicationError("Declined.", type="CardError")


@activity.defn
async def hang(_: str) -> None:
    await asyncio.Event().wait()


class Plan:
    """Does each entry of its plan: an activity and its argument, or one of the words below."""

    approved = False

    @workflow.signal
    def approve(self) -> None:
        self.approved = True

    @workflow.query
    def is_approved(self) -> bool:
        return self.approved

    async def follow(self, plan: list) -> None:
        for at, (what, given) in enumerate(plan):
            with chainslo.chain("inside the sandbox"):
                await self._do(what, given, plan[at + 1 :])

    async def _do(self, what: str, given, rest: list) -> None:
        if what == "wait":
            await workflow.wait_condition(lambda: self.approved)
        elif what == "sleep":
            await workflow.sleep(given)
        elif what == "child":
            await workflow.execute_child_workflow(
                Billing.run, given, id=f"{workflow.info().workflow_id}/child"
            )
        elif what == "continue":
            workflow.continue_as_new(rest)
        elif what == "bug":
            raise KeyError(given)
        elif what == "try":
            try:
                await self._do(*given, rest)
            except ActivityError:
                workflow.logger.debug("Going on without it.")
        else:
            await workflow.execute_activity(
                what,
                given,
                start_to_close_timeout=timedelta(seconds=0.2 if what == "hang" else 60),
                retry_policy=RetryPolicy(timedelta(milliseconds=10), maximum_attempts=2),
            )


@workflow.defn
class Order(Plan):
    @workflow.run
    async def run(self, plan: list) -> None:
        await self.follow(plan)


@workflow.defn
class Billing(Plan):
    @workflow.run
    async def run(self, plan: list) -> None:
        await self.follow(plan)
