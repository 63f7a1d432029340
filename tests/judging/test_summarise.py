"""From a trace's spans to its run's facts. `tests/producers` has other producers' ancestry."""

import random

import pytest

from chainslo._judging.vocabulary import Attribute
from tests.judging.rows import RECEIVED, START, facts_of, new_run, stored, summary_of

NO_USAGE = {"input_tokens": None, "output_tokens": None}
SECOND = int(START.timestamp())

CASES = {
    "calls of all attempts add up": (
        lambda r: r.model().end("failed").resume(seconds=5).model().tool("t").end(),
        {"model_calls": 2, "tool_calls": 1, "input_tokens": 200, "cost_usd": 0.00028},
    ),
    "only the time after a pause is a wait": (
        lambda r: r.end("waiting").resume(seconds=30).end("failed").resume(seconds=5).end(),
        {"waited_seconds": 30, "active_seconds": 0},
    ),
    "heartbeats are not counted as spans": (
        lambda r: r.heartbeat().step("a").heartbeat().end(),
        {"spans": 2},
    ),
    "a call that raised is an error, and free": (
        lambda r: r.model(outcome="failed", **NO_USAGE).end(),
        {"model_calls": 0, "model_errors": 1, "unpriced_calls": 0},
    ),
    "a blocked answer is a call, and billed": (
        lambda r: r.model(outcome="failed", attributes={Attribute.BLOCKED: True}).end(),
        {"model_calls": 1, "model_errors": 0, "cost_usd": 0.00014},
    ),
    "an answer with no usage is unpriced": (
        lambda r: r.model(**NO_USAGE).end(),
        {"unpriced_calls": 1, "cost_usd": 0},
    ),
    "so is a model with no price": (lambda r: r.model("unknown").end(), {"unpriced_calls": 1}),
    "an answer from a cache is free": (
        lambda r: r.model("unknown", attributes={Attribute.REPLAYED: True}).end(),
        {"unpriced_calls": 0, "cost_usd": 0},
    ),
    "a tool that pauses has neither failed nor succeeded": (
        lambda r: r.tool("ask", "waiting").tool("read").end(),
        {"tool_errors": 0, "succeeded_tools": ["read"]},
    ),
    "an effect that succeeds twice with one key is repeated": (
        lambda r: r.tool("charge", effect=1).tool("charge", effect=1).end(),
        {"repeated_effects": ["charge"]},
    ),
    "a retry of a failed effect is not": (
        lambda r: r.tool("charge", "failed", effect=1).tool("charge", effect=1).end(),
        {"repeated_effects": []},
    ),
}


@pytest.mark.parametrize("sentence", CASES)
def test_summarise(sentence):
    program, expected = CASES[sentence]
    facts = facts_of(program(new_run()))
    assert {name: getattr(facts, name) for name in expected} == expected


def test_the_order_of_the_spans_and_their_repeats_change_nothing():
    run = new_run().heartbeat("a").model(step="a").step("a").end("waiting").resume(seconds=9)
    for _ in range(5):
        run.tool("search", step="b", fingerprint=1)
    rows = stored(run.step("b").end().spans)
    messy = random.Random(1).sample(rows * 3, len(rows) * 3)

    assert summary_of(messy) == summary_of(rows)


def test_a_placed_span_shows_which_calls_are_equal_but_not_their_hash():
    def shown(*hashes):
        run = new_run()
        for each in hashes:
            run.tool("verify_pin", fingerprint=each)
        rows = [row._replace(trace_id=b"t" * 16) for row in stored(run.spans)]
        return [span.fingerprint for span in summary_of(rows).spans]

    first, other, again, unknown = shown(4821, 1234, 4821, None)
    assert (first == again, first == other, unknown) == (True, False, 0)
    assert shown(9999, 5555, 9999, None) == [first, other, again, unknown]


HOURS_2 = 7200
# The run's spans, seconds until they came, what the agent said its time was, and the shift.
CLOCKS = {
    "a clock that is two hours behind is corrected": (lambda r: r.end(), HOURS_2, 0, HOURS_2),
    "spans that waited two hours in a spool stay where they were": (
        lambda r: r.heartbeat(),
        HOURS_2,
        HOURS_2,
        0,
    ),
    "so does a backfill": (lambda r: r.heartbeat().end(), HOURS_2, None, 0),
    "a heartbeat shows the time of an agent that does not tell it": (
        lambda r: r.heartbeat(),
        HOURS_2,
        None,
        HOURS_2,
    ),
    "but not one from last week": (lambda r: r.heartbeat(), 7 * 86_400, None, 0),
    "a minute's difference is only the network": (lambda r: r.end(), 60, 0, 0),
    "a clock that is ahead is corrected too": (lambda r: r.end(), -HOURS_2, 0, -HOURS_2),
}


@pytest.mark.parametrize("sentence", CLOCKS)
def test_spend_is_on_the_servers_clock(sentence):
    program, took, told, shift = CLOCKS[sentence]
    received = RECEIVED + (took - 60) * 10**6
    rows = stored(program(new_run().model()).spans, received, 0 if told is None else SECOND + told)

    [facts] = summary_of(rows).runs

    assert facts.spend == [(SECOND + shift, 0.00014)]
