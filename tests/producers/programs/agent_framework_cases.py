from contextlib import suppress
from uuid import uuid4

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    Content,
    FunctionInvocationLayer,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    executor,
)
from agent_framework.observability import ChatTelemetryLayer, enable_instrumentation

from tests.producers import script
from tests.producers.programs.recorder import case, cases_of_endings, http_request, record

enable_instrumentation(enable_sensitive_data=True)


class Scripted(FunctionInvocationLayer, ChatTelemetryLayer, BaseChatClient):
    model = "gpt-4o-mini"

    def __init__(self, turns):
        super().__init__()
        self._turns = iter(turns)

    async def _inner_get_response(self, **request):
        turn = next(self._turns)
        content = turn.text
        if turn.tool:
            content = Content.from_function_call(
                uuid4().hex, turn.tool, arguments={"query": turn.query}
            )
        return ChatResponse(
            messages=[Message("assistant", [content])],
            model=self.model,
            finish_reason="tool_calls" if turn.tool else "length" if turn.is_cut_off else "stop",
            usage_details={
                "input_token_count": turn.usage.input,
                "output_token_count": turn.usage.output,
                "cache_read_input_token_count": turn.usage.cached,
                "reasoning_output_token_count": turn.usage.reasoning,
            },
        )


def agent(turns, name="support", tools=(script.lookup,)):
    return Agent(Scripted(turns), script.PROMPT, name=name, tools=list(tools))


@case
async def success():
    await agent(script.LOOK_UP).run(script.PROMPT)


@case
async def failure():
    @executor(id="publish")
    async def publish(response: object, context: WorkflowContext) -> None:
        script.lookup(f"broken {script.SECRET}")

    research = agent([script.ANSWER], "research")
    builder = WorkflowBuilder(name="support", start_executor=research)
    with suppress(ConnectionError):
        await builder.add_edge(research, publish).build().run(script.PROMPT)


@case
async def handled_failure():
    await agent(script.BREAK).run(script.PROMPT)


@case
async def nested():
    async def expert(query: str) -> str:
        return (await agent(script.LOOK_UP, "expert").run(query)).text

    await agent(script.DELEGATE, tools=[expert]).run(script.PROMPT)


@case
async def two_runs():
    with http_request():
        await agent(script.LOOK_UP).run(script.PROMPT)
        await agent([script.ANSWER], "review").run(script.PROMPT)


@case
async def loop():
    await agent(script.LOOP).run(script.PROMPT)


@case
async def pages():
    await agent(script.PAGES).run(script.PROMPT)


@case
async def thinking():
    await agent(script.THINK).run(script.PROMPT)


@case
async def unnamed():
    await agent([script.ANSWER], None).run(script.PROMPT)


@case
async def unnamed_workflow():
    research, write = agent(script.LOOK_UP, "research"), agent([script.ANSWER], "write")
    builder = WorkflowBuilder(start_executor=research).add_edge(research, write)
    await builder.build().run(script.PROMPT)


cases_of_endings(lambda turns: agent(turns).run(script.PROMPT))
record()
