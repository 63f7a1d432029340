from contextlib import suppress

from pydantic_ai import Agent, InstrumentationSettings
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from tests.producers import script
from tests.producers.programs.recorder import case, cases_of_endings, http_request, record

Agent.instrument_all()


def scripted(turns):
    remaining = iter(turns)

    def answer(messages, info):
        turn = next(remaining)
        part = ToolCallPart(turn.tool, {"query": turn.query}) if turn.tool else TextPart(turn.text)
        usage = RequestUsage(
            input_tokens=turn.usage.input,
            output_tokens=turn.usage.output,
            cache_read_tokens=turn.usage.cached,
            output_reasoning_tokens=turn.usage.reasoning,
        )
        return ModelResponse(
            [part], usage=usage, finish_reason="length" if turn.is_cut_off else None
        )

    return FunctionModel(answer, model_name="gpt-4o-mini")


async def expert(query: str) -> str:
    return await ask(script.LOOK_UP, "expert")


async def ask(turns, name="support", model=None):
    agent = Agent(
        model or scripted(turns),
        name=name,
        instructions=script.PROMPT,
        tools=[script.lookup, expert],
    )
    return (await agent.run(script.PROMPT)).output


@case
async def success():
    await ask(script.LOOK_UP)


@case
async def failure():
    with suppress(ConnectionError):
        await ask(script.BREAK)


@case
async def nested():
    await ask(script.DELEGATE)


@case
async def two_runs():
    with http_request():
        await ask(script.LOOK_UP)
        await ask([script.ANSWER], "review")


@case
async def loop():
    await ask(script.LOOP)


@case
async def pages():
    await ask(script.PAGES)


@case
async def thinking():
    await ask(script.THINK)


@case
async def unnamed():
    await ask([script.ANSWER], None)


@case
async def fallback():
    def refuse(messages, info):
        raise ModelHTTPError(429, "gpt-4o", script.SECRET)

    models = FunctionModel(refuse, model_name="gpt-4o"), scripted([script.ANSWER])
    await ask([], model=FallbackModel(*models))


cases_of_endings(lambda turns: ask([*turns, script.ANSWER]))


@case
async def pages_without_content():
    Agent.instrument_all(InstrumentationSettings(include_content=False))
    await ask(script.PAGES)


record()
