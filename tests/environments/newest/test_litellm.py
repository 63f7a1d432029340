import litellm
import pytest
from litellm import completion as imported_before_instrument

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.clients import shapes
from tests.instrumentation.clients.shapes import HELLO, SOUND
from tests.instrumentation.provider import chunks, completion, provider

litellm.telemetry = False
cases = Cases()
MINI, SONNET = "openai/gpt-4o-mini", f"anthropic/{shapes.SONNET}"


def asking(model, server):
    return {"model": model, "api_base": server.url, "api_key": "none"}


@cases.add(runs=[SOUND] * 8)
async def each_provider_sync_and_async_whole_and_streamed(chain):
    for model, whole, events in (
        (MINI, completion(), chunks("do", "ne")),
        (SONNET, shapes.message(), shapes.message_events()),
    ):
        with provider(whole, whole, events) as server:
            ask = {**asking(model, server), "messages": HELLO}
            with chainslo.chain(chain):
                assert imported_before_instrument(**ask).choices[0].message.content == "done"
            with chainslo.chain(chain):
                await litellm.acompletion(**ask)
            with chainslo.chain(chain):
                stream = litellm.completion(**ask, stream=True)
                assert type(stream) is litellm.CustomStreamWrapper
                assert list(stream)
            with chainslo.chain(chain):
                assert [each async for each in await litellm.acompletion(**ask, stream=True)]


@cases.add(runs=[SOUND, SOUND, {"cost_usd": pytest.approx(0.13), "model_calls": 1}])
def responses_and_embeddings(chain):
    with provider(shapes.response(), shapes.response_events(), shapes.vectors(10**6)) as server:
        with chainslo.chain(chain):
            litellm.responses(**asking(MINI, server), input="hello")
        with chainslo.chain(chain):
            list(litellm.responses(**asking(MINI, server), input="hello", stream=True))
        with chainslo.chain(chain):
            litellm.embedding(**asking("text-embedding-3-large", server), input=["a"])


@cases.add(outcome="limited", model_calls=1)
def a_budget_refuses(chain):
    budget = chainslo.Budget(max_model_calls=1)
    with provider(completion()) as server:
        with pytest.raises(chainslo.BudgetExceeded), chainslo.chain(chain, budget=budget):  # noqa: PT012
            for _ in range(2):
                litellm.completion(**asking(MINI, server), messages=HELLO, num_retries=3)
        assert len(server.requests) == 1


@cases.add(model_calls=1, model_errors=1, input_tokens=1000)
async def under_adk_a_call_counts_once(chain):
    from google.adk import Agent
    from google.adk.models.lite_llm import LiteLlm
    from google.adk.runners import InMemoryRunner

    with provider(completion(), 400) as server, chainslo.chain(chain):
        runner = InMemoryRunner(Agent(name="clerk", model=LiteLlm(**asking(MINI, server))))
        await runner.run_debug("hello", quiet=True)
        with pytest.raises(litellm.BadRequestError):
            await runner.run_debug("again", quiet=True)


test_case = cases.test()
