"""The demo's Google ADK chain: a real Workflow that settles an insurance claim."""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator
from contextlib import suppress
from contextvars import ContextVar

from google.adk import Agent, Workflow
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types

CHAIN = "claims_intake"

_TIMEOUT_RATE = 0.02
_BLOCK_RATE = 0.01

_rng: ContextVar[random.Random] = ContextVar("rng")

# ADK logs a traceback for every node that fails, and here they fail on purpose.
logging.getLogger("google_adk").setLevel(logging.CRITICAL)


class PolicyServiceTimeout(TimeoutError):
    pass


class _ScriptedGemini(BaseLlm):
    model: str = "gemini-2.5-flash"
    block_rate: float = 0.0

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        rng = _rng.get()
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=rng.randint(1800, 4200),
            cached_content_token_count=1200,
            candidates_token_count=rng.randint(120, 480),
            thoughts_token_count=rng.randint(100, 900),
        )
        if rng.random() < self.block_rate:
            reason = types.FinishReason.SAFETY
            yield LlmResponse(error_code=reason.name, finish_reason=reason, usage_metadata=usage)
            return
        newest = llm_request.contents[-1].parts or []
        if llm_request.tools_dict and not any(part.function_response for part in newest):
            arguments = {"number": f"P-{rng.randrange(10**6):06}"}
            part = types.Part.from_function_call(name="find_policy", args=arguments)
        else:
            part = types.Part(text="The water damage is covered, less the excess.")
        yield LlmResponse(
            content=types.ModelContent(parts=[part]),
            finish_reason=types.FinishReason.STOP,
            usage_metadata=usage,
        )


async def find_policy(number: str) -> dict[str, object]:
    """Look up a policy by its number."""
    if _rng.get().random() < _TIMEOUT_RATE:
        raise PolicyServiceTimeout
    return {"number": number, "excess_usd": 250}


async def file_claim() -> str:
    return "filed"


_assess = Agent(name="assess", model=_ScriptedGemini(), tools=[find_policy])
_reply = Agent(name="reply", model=_ScriptedGemini(block_rate=_BLOCK_RATE))
_workflow = Workflow(name=CHAIN, edges=[("START", _assess, file_claim, _reply)])


async def _settle_claim(rng: random.Random) -> None:
    _rng.set(rng)
    async with InMemoryRunner(node=_workflow, app_name=CHAIN) as runner:
        await runner.run_debug("A pipe burst in my kitchen.", quiet=True)


def run_once(rng: random.Random) -> None:
    with suppress(PolicyServiceTimeout):
        asyncio.run(_settle_claim(rng))
