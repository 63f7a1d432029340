"""The agent's budget and the server use the same prices and the same loop rule."""

from datetime import timedelta

import pytest
from genai_prices.data_snapshot import get_snapshot
from hypothesis import example, given, settings
from hypothesis import strategies as st

from chainslo import Budget
from chainslo._budget import price
from chainslo._judging.rules import Rules
from chainslo._judging.summary import summarise
from chainslo._judging.usage import Usage
from chainslo._judging.vocabulary import Kind
from chainslo._tracker.meter import Meter, PastCall
from chainslo_server.config import parse_config
from tests.judging.rows import START, facts_of, new_run, stored

BEDROCK_SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
OWN = {
    "my-finetune": {"input": 3, "output": 12, "cache_write": 4},
    "vllm/*": {"input": 1, "output": 2},
}
SERVER = parse_config(f"prices: {OWN}").price_list()
LISTED = [(seller.id, model.id) for seller in get_snapshot().providers for model in seller.models]

tokens = st.none() | st.integers(0, 400_000)
usages = st.builds(Usage, st.integers(1, 2_000_000), *[tokens] * 5)
names = st.sampled_from(LISTED) | st.tuples(
    st.sampled_from(["", "openai", "azure.ai.openai", "gcp.gemini", "ollama", "vllm", "gateway"]),
    st.sampled_from(["My-Finetune", "gpt-4o-2024-08-06", "ollama/gpt-oss-20b", BEDROCK_SONNET]),
)


def by_server(provider, model, usage, seconds=0):
    run = new_run()
    run.now += timedelta(seconds=seconds)
    counts = {"input_tokens": None, "output_tokens": None, "attributes": usage.attributes()}
    rows = stored(run.model(model, provider=provider, **counts).spans)
    [call] = summarise(rows, Rules(), SERVER.rates).spans
    return None if call.unpriced else call.nanodollars


def by_budget(provider, model, usage, seconds=0):
    cost = price(OWN, [model], provider, int(START.timestamp() + seconds) * 10**9, usage)
    return None if cost.unpriced else cost.nanodollars


@settings(max_examples=400)
@given(names, usages, st.integers(0, 86_000))
@example(("deepseek", "deepseek-chat"), Usage(1000, 1000), 9 * 3600)
def test_a_call_costs_the_same(name, usage, seconds):
    assert by_budget(*name, usage, seconds) == by_server(*name, usage, seconds)


@pytest.mark.parametrize(
    ("provider", "model", "usage", "dollars"),
    [
        ("anthropic", "claude-sonnet-4-5", Usage(100_000, 0, 0, 100_000, 100_000), 0.60),
        ("openai", "ollama/gpt-oss-20b", Usage(100_000, 0), None),
        ("openai", BEDROCK_SONNET, Usage(100_000, 0), 0.33),
    ],
)
def test_what_a_budget_charges(provider, model, usage, dollars):
    assert by_budget(provider, model, usage) == (dollars and round(dollars * 1e9))


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=3),
    st.integers(1, 7),
    st.booleans(),
)
def test_a_budget_stops_the_repeats_that_the_server_calls_a_loop(block, rounds, parallel):
    """Each call has its number as its input, and fails or not as the block says."""
    run, meter = new_run(), Meter(Budget(max_repeats=3))
    for at, (number, fails) in enumerate(block * rounds):
        outcome, hashed = "failed" if fails else "completed", number * 2 + fails
        run.tool("t", outcome, fingerprint=hashed, seconds=1, parallel=parallel)
        start = 0 if parallel else at
        meter.remember(Kind.TOOL, PastCall(b"%d" % number, b"%d" % hashed, fails, start, start + 1))

    meter.admit("chain", Kind.TOOL, "t", b"%d" % block[0][0])

    assert bool(meter.stopped) == (facts_of(run.end(), loop_repeats=3).runaway.runaway == "loop")
