import asyncio

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    Executor,
    InMemoryCheckpointStorage,
    Message,
    RunContext,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowConvergenceException,
    executor,
    handler,
    response_handler,
    step,
    workflow,
)
from agent_framework import tool as as_tool
from agent_framework.openai import OpenAIChatCompletionClient

from tests.conformance.checks import *  # noqa: F403
from tests.conformance.driver import QUESTION, Driver, drain, lookup, named
from tests.conformance.model import MODEL, Say, Use, model, uses
from tests.conformance.scenarios import conformance, endless


class AgentFramework(Driver):
    title, framework, cap = "Microsoft Agent Framework", "agent-framework", "max_iterations"
    modes = ("async", "stream")
    can_pause = has_approvals = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False, **limits):
        client = OpenAIChatCompletionClient(MODEL, base_url=url, api_key="k")
        client.function_invocation_configuration.update(max_iterations=rounds + 1, **limits)
        mode = "always_require" if needs_approval else "never_require"
        return Agent(client, name=chain, tools=[as_tool(tool, approval_mode=mode)])

    async def acall(self, agent):
        return (await agent.run(QUESTION)).text

    async def stream(self, agent):
        async with agent.run(QUESTION, stream=True) as updates:
            async for update in updates:
                yield update

    async def answer(self, agent, given, mode, session):
        pending = agent.run(given, stream=mode == "stream", session=session)
        return await (pending.get_final_response() if mode == "stream" else pending)

    def pause(self, agent, mode):
        session = agent.create_session()
        [request] = asyncio.run(self.answer(agent, QUESTION, mode, session)).user_input_requests
        return session.to_dict(), Message("assistant", [request]).to_dict()

    def resume(self, agent, state, mode, approved=True):
        session, [request] = AgentSession.from_dict(state[0]), Message.from_dict(state[1]).contents
        approval = Message("user", [request.to_function_approval_response(approved)])
        asyncio.run(self.answer(agent, approval, mode, session))


DRIVER = AgentFramework()
cases, build = conformance(DRIVER), DRIVER.build


def failing(key: str) -> str:
    raise KeyError(key)


for cap, options in {
    "max_function_calls": {"max_function_calls": 2},
    "max_duration_seconds": {"max_duration_seconds": 1e-9},
    "max_consecutive_errors_per_request": {"tool": named(failing)},
}.items():

    def program(chain, options=options):
        for mode in DRIVER.modes:
            with model(endless()) as served:
                DRIVER.run(build(chain, served.url, **options), mode)

    cases.add(runs=[{"outcome": "limited", "cap": cap}] * 2)(named(program, f"it_hits_{cap}"))


@cases.add(outcome="completed")
async def the_user_takes_the_tools_away(chain):
    with model(Say()) as served:
        await build(chain, served.url).run(QUESTION, options={"tool_choice": "none"})


@cases.add(outcome="completed", tools=["nothing:failed", "ask"], steps=["expert"])
async def an_unknown_tool_and_an_agent_that_is_a_tool(chain):
    with model(Use("nothing"), Use("ask", {"task": "?"}), Say()) as served:
        inner = build("expert", served.url).as_tool(name="ask")
        await build(chain, served.url).run(QUESTION, tools=[inner])


@cases.add(runs=[{"outcome": "cancelled"}, {"outcome": "completed"}])
async def new_input_replaces_a_pause(chain):
    with model(uses(1), Say()) as served:
        agent = build(chain, served.url, needs_approval=True)
        session = agent.create_session()
        for text in (QUESTION, "Never mind."):
            await agent.run(text, session=session)


@cases.add(outcome="waiting")
async def its_reader_leaves_at_the_pause(chain):
    with model(uses(1)) as served:
        agent = build(chain, served.url, needs_approval=True)
        async with agent.run(QUESTION, stream=True, session=agent.create_session()) as updates:
            async for update in updates:
                if update.user_input_requests:
                    break


@cases.add(runs=[])
def a_call_that_is_never_read_is_no_run(chain):
    build(chain, "http://127.0.0.1:1").run(QUESTION, stream=True)


@executor(id="read")
async def read(text: str, context: WorkflowContext[str]) -> None:
    await context.send_message(text)


class Approve(Executor):
    @handler
    async def ask(self, text: str, context: WorkflowContext[str, str]) -> None:
        await context.request_info(text, bool)

    @response_handler
    async def hear(self, asked: str, answer: bool, context: WorkflowContext[str, str]) -> None:
        await context.yield_output("paid")


def graph(chain, last, **options):
    return WorkflowBuilder(name=chain, start_executor=read, **options).add_edge(read, last).build()


@cases.add(outcome="completed", steps=["read", "writer"], model_calls=1)
async def executors_are_steps(chain):
    with model(Say()) as served:
        await drain(graph(chain, build("writer", served.url)).run(QUESTION, stream=True))


@cases.add(outcome="limited", stopped_at="writer", cap="max_iterations")
async def a_silent_cap_in_an_executor_counts_for_the_workflow(chain):
    with model(endless()) as served:
        await graph(chain, build("writer", served.url, rounds=1)).run(QUESTION)


@cases.add(outcome="failed", stopped_at="pay", error_type="KeyError")
async def an_executor_raises(chain):
    @executor(id="pay")
    async def pay(text: str, context: WorkflowContext) -> None:
        raise KeyError(text)

    with pytest.raises(KeyError):
        await graph(chain, pay).run(QUESTION)


@cases.add(outcome="limited", cap="max_iterations")
async def a_workflow_never_converges(chain):
    with pytest.raises(WorkflowConvergenceException):
        await graph(chain, read, max_iterations=3).run(QUESTION)


@cases.add(outcome="waiting", stopped_at="approve")
async def a_workflow_pauses(chain):
    await graph(chain, Approve("approve")).run(QUESTION)


@cases.add(runs=[{"outcome": "completed", "attempts": 2}] * 2)
async def a_workflow_is_resumed_in_memory_and_from_a_checkpoint(chain):
    for from_checkpoint in (False, True):
        storage, options = InMemoryCheckpointStorage(), {}
        flow = graph(chain, Approve("approve"), checkpoint_storage=storage)
        [asked] = (await flow.run(QUESTION)).get_request_info_events()
        if from_checkpoint:
            flow = graph(chain, Approve("approve"), checkpoint_storage=storage)
            options = {
                "checkpoint_id": (await storage.get_latest(workflow_name=chain)).checkpoint_id
            }
        result = await flow.run(responses={asked.request_id: True}, **options)
        assert result.get_outputs() == ["paid"]


@cases.add(outcome="completed", attempts=2)
async def a_functional_workflow_is_resumed_from_a_checkpoint(chain):
    @step
    async def draft(text: str) -> str:
        return text

    @workflow(name=chain)
    async def flow(text: str, ctx: RunContext) -> str:
        return str(await ctx.request_info(await draft(text), bool, request_id="ok"))

    storage = InMemoryCheckpointStorage()
    await flow.build(checkpoint_storage=storage).run(QUESTION)
    last = (await storage.get_latest(workflow_name=chain)).checkpoint_id
    await flow.build(checkpoint_storage=storage).run(responses={"ok": True}, checkpoint_id=last)


test_case = cases.test()
