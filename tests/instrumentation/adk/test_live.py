"""Live sessions, through ADK's own connection to Gemini, on a scripted socket."""

import asyncio
from contextlib import aclosing, asynccontextmanager
from typing import Any

import pytest
from google.adk import Agent
from google.adk.agents import LiveRequestQueue, RunConfig
from google.adk.models import Gemini
from google.adk.models.gemini_llm_connection import GeminiLlmConnection
from google.genai import types
from websockets.exceptions import ConnectionClosedOK

import chainslo
from tests.instrumentation.adk.scripted import MODEL, Chat, lookup
from tests.instrumentation.cases import Cases

cases = Cases()

CLOSED = ConnectionClosedOK(None, None)
OVER = {"server_content": {"turn_complete": True}}


def says(words):
    return {"server_content": {"model_turn": {"role": "model", "parts": [{"text": words}]}}}


def used(prompt, response):
    return {"usage_metadata": {"prompt_token_count": prompt, "response_token_count": response}}


TURN = [says("Hello"), used(100, 5), says(" there"), {**OVER, **used(100, 20)}]


class Socket:
    """Sends its messages, raises an error among them, and then stays open."""

    session_id = "live"

    def __init__(self, script):
        self._script, self._has_result = iter(script), asyncio.Event()

    async def receive(self):
        for entry in self._script:
            if isinstance(entry, Exception):
                raise entry
            if entry == "await the result":
                await self._has_result.wait()
            else:
                yield types.LiveServerMessage(**entry)
        await asyncio.Event().wait()

    async def send_tool_response(self, **_):
        self._has_result.set()

    async def close(self):
        pass


class Live(Gemini):
    script: Any = ()

    @asynccontextmanager
    async def connect(self, llm_request):
        yield GeminiLlmConnection(Socket(self.script), model_version=self.model)


async def talk(name, *script, until=None):
    chat = Chat(Agent(name=name, model=Live(model=MODEL, script=script), tools=[lookup]))
    config = RunConfig(response_modalities=[types.Modality.TEXT])
    events = chat.runner.run_live(
        **chat.ids, live_request_queue=LiveRequestQueue(), run_config=config
    )
    async with aclosing(events):
        async for event in events:
            if until and until(event):
                break


def billed(calls, tokens_in, tokens_out, outcome="completed", **fields):
    counts = {"model_calls": calls, "input_tokens": tokens_in, "output_tokens": tokens_out}
    return {"outcome": outcome, "unpriced_calls": 0, **counts, **fields}


@cases.add(**billed(6, 600, 120), runaway=False, conversation_id="s")
async def each_turn_is_a_call(chain):
    await talk(chain, *TURN * 6, CLOSED)


@cases.add(**billed(2, 250, 30), tools=["lookup"])
async def a_tool_call_and_usage_that_comes_after_its_turn(chain):
    asks = {"tool_call": {"function_calls": [{"id": "1", "name": "lookup", "args": {}}]}}
    first = [asks, OVER, used(100, 10), "await the result"]
    await talk(chain, *first, says("Found"), OVER, used(150, 20), CLOSED)


@cases.add(runs=[billed(1, 100, 20), billed(1, 100, 5)])
async def hanging_up_after_a_turn_or_in_one_is_no_failure(chain):
    await talk(chain, *TURN, until=lambda event: event.turn_complete)
    await talk(chain, *TURN[:2], until=lambda event: event.usage_metadata)


@cases.add(outcome="failed", error_type="OSError", model_errors=1, input_tokens=200)
async def a_connection_that_breaks(chain):
    with pytest.raises(OSError, match="reset"):
        await talk(chain, *TURN, *TURN[:2], OSError("reset"))


@cases.add(**billed(2, 200, 40, "limited"), cap="max_model_calls")
async def a_budget_ends_the_session(chain):
    budget = chainslo.Budget(max_model_calls=2)
    with chainslo.chain(chain, budget=budget), pytest.raises(chainslo.BudgetExceeded):
        await talk("voice", *TURN * 3)


test_case = cases.test()
