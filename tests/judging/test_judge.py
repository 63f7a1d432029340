"""From a run's facts and its chain's rules to its outcome."""

from datetime import timedelta

import pytest

from chainslo._judging.outcome import judge
from chainslo._judging.rules import ChainRules
from tests.judging.rows import RECEIVED, facts_of, new_run

MINUTE, HOUR, DAY = 60, 3600, 86_400
NOTIFY = {"required_steps": ("notify",)}


def case(program, expected, *, after=0, outages=(), **rules):
    """`expected` is the outcome, the verdict, where it stopped, and any time-out that ended it."""
    return program, expected, after, outages, ChainRules(**rules)


CASES = {
    "a run that returns is good": case(lambda r: r.end(), ("completed", "good", "")),
    "a failed step that was handled leaves it good": case(
        lambda r: r.step("read", "failed").end(), ("completed", "good", "")
    ),
    "a run that raises is bad, where it raised": case(
        lambda r: r.end("failed", stopped_at="pay"), ("failed", "bad", "pay")
    ),
    "the latest attempt decides": case(
        lambda r: r.end("failed", stopped_at="pay").resume(seconds=1).end(),
        ("completed", "good", ""),
    ),
    "a chain can count a cap as good": case(
        lambda r: r.end("limited"), ("limited", "good", ""), good=("completed", "limited")
    ),
    "a chain can ignore cancellations": case(
        lambda r: r.end("cancelled"), ("cancelled", "ignored", ""), ignore=("cancelled",)
    ),
    "a required step that never ran makes it incomplete": case(
        lambda r: r.step("read").end(), ("incomplete", "bad", "notify"), **NOTIFY
    ),
    "so does one that only failed": case(
        lambda r: r.step("notify", "failed").end(), ("incomplete", "bad", "notify"), **NOTIFY
    ),
    "so does one that only paused": case(
        lambda r: r.step("notify", "waiting").end(), ("incomplete", "bad", "notify"), **NOTIFY
    ),
    "a required step may be named by its last segment": case(
        lambda r: r.step("end/notify").end(), ("completed", "good", ""), **NOTIFY
    ),
    "a required step may have succeeded in an earlier attempt": case(
        lambda r: r.step("notify").end("waiting").resume(seconds=1).end(),
        ("completed", "good", ""),
        **NOTIFY,
    ),
    "an exempt branch needs no required step": case(
        lambda r: r.step("rejected").end(),
        ("completed", "good", ""),
        exempt_steps=("rejected",),
        **NOTIFY,
    ),
    "a step does not stand in for a required tool": case(
        lambda r: r.step("post").end(), ("incomplete", "bad", "post"), required_tools=("post",)
    ),
    "a run that was heard from 89 seconds ago is running": case(
        lambda r: r.heartbeat("read"), ("running", "open", ""), after=89
    ),
    "after 90 it is abandoned in its open step": case(
        lambda r: r.heartbeat("read"), ("abandoned", "bad", "read", "abandon_after"), after=90
    ),
    "the server's outage does not count towards that": case(
        lambda r: r.heartbeat(), ("running", "open", ""), after=HOUR + 89, outages=[(10, HOUR + 10)]
    ),
    "an outage after the deadline does not save it": case(
        lambda r: r.heartbeat(),
        ("abandoned", "bad", "", "abandon_after"),
        after=HOUR,
        outages=[(91, HOUR)],
    ),
    "the shorter time-out is the one that is named": case(
        lambda r: r.heartbeat(),
        ("abandoned", "bad", "", "stall_after"),
        after=HOUR,
        stall_after=timedelta(seconds=30),
    ),
    "a pause needs no heartbeats": case(
        lambda r: r.end("waiting", stopped_at="ask"), ("waiting", "open", "ask"), after=6 * DAY
    ),
    "a pause is abandoned after a week": case(
        lambda r: r.end("waiting", stopped_at="ask"),
        ("abandoned", "bad", "ask", "max_wait"),
        after=7 * DAY,
    ),
    "new input cancels a pause": case(
        lambda r: r.end("waiting", stopped_at="ask").replace(), ("cancelled", "bad", "ask")
    ),
    "but not a later pause": case(
        lambda r: r.end("waiting").replace().resume(seconds=1).end("waiting"),
        ("waiting", "open", ""),
    ),
}


@pytest.mark.parametrize("sentence", CASES)
def test_judge(sentence):
    program, expected, after, outages, rules = CASES[sentence]
    gaps = [(RECEIVED + start * 10**6, RECEIVED + end * 10**6) for start, end in outages]

    judged = judge(facts_of(program(new_run())), rules, (), RECEIVED + after * 10**6, gaps)

    found = judged.outcome, judged.verdict, judged.stopped_at, judged.abandoned_by
    assert found == (*expected, "")[:4]
    assert bool(judged.deadline) == (judged.verdict == "open")


def test_a_judgement_can_be_taken_back_from_what_it_stored():
    facts = facts_of(new_run().heartbeat("read"))
    given_up = judge(facts, ChainRules(), (), RECEIVED + HOUR * 10**6)
    assert [each.outcome for each in (*given_up.attempts, *given_up.steps)] == ["abandoned"] * 2

    again = facts._replace(attempts=given_up.attempts, steps=given_up.steps)

    assert judge(again, ChainRules(), (), RECEIVED) == judge(facts, ChainRules(), (), RECEIVED)
