"""`summarise` and `judge` give the runs that the rollup's SQL gives, and place the same spans."""

import random
from collections import defaultdict
from dataclasses import asdict
from datetime import timedelta

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from chainslo._judging import rules as python_rules
from chainslo._judging.outcome import judge
from chainslo._judging.spans import SpanRow
from chainslo._judging.summary import summarise
from chainslo._judging.vocabulary import Attribute
from chainslo_storage.clock import microseconds
from chainslo_storage.rollup import placed_spans_sql
from chainslo_storage.rules import ChainRules, Rate, Rules
from chainslo_storage.uptime import read_uptime
from tests.producers.recordings import PRODUCERS, Replay, record
from tests.producers.traces import REMOTE, USAGE, Trace
from tests.support.spans import Run, encode

RULES = Rules(
    ChainRules(required_steps=("check",), exempt_steps=("skip",), loop_repeats=3, runaway_calls=25),
    {
        "a": ChainRules(
            required_tools=("t1",),
            ignore=("cancelled",),
            good=("completed", "limited"),
            loop_repeats=2,
            loop_ignore=("t2",),
            runaway_cost=0.02,
            stall_after=timedelta(seconds=60),
            max_wait=timedelta(minutes=3),
        )
    },
)
ENDINGS = ["completed"] * 5 + ["failed", "limited", "cancelled", "waiting"]
PLAIN = {"DateTime*": "int", "Tuple": "tuple"}


def rates(provider, model, day):
    cheap = Rate(0, 0, 1e-6, 2e-6, 1e-7, 1.25e-6, 2e-6, 3e-6, 1e-4)
    return [] if "unknown" in model else [cheap, cheap._replace(from_input_tokens=5000, input=3e-6)]


def own_run(rng, now):
    start = now - timedelta(days=rng.randrange(2, 5), seconds=rng.choice([1, 3601, 40000]))
    run = Run(rng.choice("ab"), start, labels={"n": str(rng.random())}, run_id=str(rng.random()))
    for _ in range(rng.choice([1, 1, 2, 3])):
        block = [rng.randrange(1, 4) for _ in range(rng.randrange(1, 4))]
        for call in block * rng.randrange(7):
            step = rng.choice(["read", "write", "write/check", "skip", None])
            timing = {"seconds": rng.random() * 9, "parallel": rng.random() < 0.1}
            extra = {
                Attribute.CACHE_READ_TOKENS: rng.randrange(99),
                Attribute.CACHE_WRITE_TOKENS: rng.randrange(99),
                Attribute.CACHE_WRITE_1H_TOKENS: rng.randrange(50),
                Attribute.REASONING_TOKENS: rng.randrange(30),
                rng.choice([Attribute.BLOCKED, Attribute.REPLAYED, "x", "y"]): True,
            }
            usage = {"input_tokens": rng.choice([None, 700, 9000]), "attributes": extra}
            usage["output_tokens"] = rng.choice([None, 40])
            name = rng.choice(["small", "large", "unknown"])
            run.model(name, rng.choice(ENDINGS), step=step, fingerprint=call + 9, **usage, **timing)
            hashes = {"fingerprint": rng.choice([call] * 9 + [None]), "effect": rng.randrange(9)}
            run.tool(f"t{call}", rng.choice(ENDINGS), step=step, **hashes, **timing)
            if step and rng.random() < 0.5:
                run.heartbeat(step).step(step, rng.choice(ENDINGS), retry=rng.random() < 0.2)
        if rng.random() < 0.3:
            run.heartbeat(rng.choice(["write", None]))
        else:
            cap = {Attribute.CAP: "max_iter", Attribute.REASON: "why", Attribute.HTTP_STATUS: 429}
            ending = rng.choice(ENDINGS[4:])
            failure = {"stopped_at": "write", "error": "KeyError", "attributes": cap}
            run.end(ending, **({} if ending == "completed" else failure))
        if rng.random() < 0.2:
            run.replace()
        run.resume(minutes=rng.randrange(200))
    return [encode([span]) for span in run.spans]


def foreign_trace(rng):
    """Any tree or tangle, with missing parents and every kind inside every other."""
    trace, size = Trace(), rng.randrange(1, 25)
    trace.trace_id = rng.randbytes(16)
    for number in range(size):
        parents = [rng.randint(0, number)] * 6 + [number] * 6 + [rng.randint(1, size), 99, 98]
        parent = rng.choice(parents)
        options = {
            "error": rng.choice(
                [None] * 8 + ["KeyError", "429", "CancelledError", "GraphInterrupt"]
            ),
            "flags": rng.choice([0] * 9 + [REMOTE]),
        }
        told = rng.choice([{}, {}, {"gen_ai.conversation.id": "c"}, {"chainslo.chain": "a"}])
        name = rng.choice(["a", "check", "agent", "é" * 200])
        blocked = {**USAGE, "gen_ai.response.finish_reasons": '["safety"]'}
        arguments = {"gen_ai.tool.call.arguments": str(rng.randrange(2))}
        match rng.randrange(9):
            case 0:
                trace.workflow(
                    name, parent, attributes={**told, "chainslo.label.k": "v"}, **options
                )
            case 1 | 2:
                trace.agent(name, parent, attributes=told, **options)
            case 3 | 4:
                trace.chat(parent, {**told, **rng.choice([{}, USAGE, blocked])}, **options)
            case 5:
                trace.tool(rng.choice(["t1", "t2"]), parent, attributes=arguments, **options)
            case 6:
                operation = rng.choice(["invoke_runner", "invoke_node"])
                trace.span(name, parent, {"gen_ai.operation.name": operation, **told}, **options)
            case 7:
                trace.span("invocation", parent, **options)
            case 8:
                trace.span("POST", parent, kind=rng.choice([0, Span.SPAN_KIND_SERVER]), **options)
    scope = rng.choice(["app", "gcp.vertex.agent", "pydantic-ai"])
    return [trace.encode(only=[number + 1], scope=scope) for number in range(size)]


def query(pipeline, sql):
    with pipeline.database.client() as client:
        return list(client.query(sql, query_formats=PLAIN).named_results())


def rounded(value):
    if isinstance(value, float):
        return pytest.approx(value, rel=1e-6, abs=1e-9)
    return [rounded(each) for each in value] if isinstance(value, list | tuple) else value


def listed(value):
    return [listed(each) for each in value] if isinstance(value, list | tuple) else value


def assert_agreement(pipeline):
    rules = python_rules.Rules(
        python_rules.ChainRules(**asdict(RULES.defaults)),
        {name: python_rules.ChainRules(**asdict(own)) for name, own in RULES.chains.items()},
    )
    uptime, traces = read_uptime(pipeline.database), defaultdict(list)
    outages = [tuple(map(microseconds, outage)) for outage in uptime.outages]
    for row in query(pipeline, "SELECT * FROM spans ORDER BY rand()"):
        traces[row["trace_id"]].append(SpanRow(**row))
    runs, places = {}, {}
    for rows in traces.values():
        summary = summarise(rows, rules, rates)
        for facts in summary.runs:
            now = microseconds(uptime.listened_until)
            judged = judge(facts, rules.of(facts.chain), now, outages)
            runs[facts.run_id] = facts._asdict() | facts.runaway._asdict() | judged._asdict()
        for span in summary.spans:
            row = span.row
            place = (span.step, row.outcome, row.error_type, span.nanodollars, span.unpriced)
            key = (row.trace_id, span.root_id, row.span_id, span.kind)
            places[key] = (*place, span.fingerprint != 0 or span.kind in ("attempt", "heartbeat"))

    by_sql = {run.pop("run_id"): run for run in query(pipeline, "SELECT * FROM current_runs")}
    assert runs.keys() == by_sql.keys()
    for run_id, run in by_sql.items():
        if outages:  # A stored deadline is moved by an outage only once it has come.
            assert runs[run_id]["deadline"] >= run.pop("deadline")
        for name, value in run.items():
            assert listed(runs[run_id][name]) == rounded(value), (name, run_id)
    assert places == {
        (row["trace_id"], row["root_id"], row["span_id"], row["kind"]): (
            *(row["step"], row["outcome"], row["error_type"], round(row["cost_usd"] * 1e9)),
            row["unpriced"],
            row["fingerprint"] != 0 or row["kind"] in ("attempt", "heartbeat"),
        )
        for row in query(pipeline, placed_spans_sql("true"))
    }
    return by_sql.values()


def send_messily_and_compare(pipeline, pieces, rng):
    """Shuffled, a third of them twice, in five rounds with an outage. Compare after each round."""
    pipeline.rules, pipeline.rates = RULES, rates
    pieces = pieces + rng.sample(pieces, len(pieces) // 3)
    rng.shuffle(pieces)
    seen = []
    for part in range(5):
        seen += assert_agreement(pipeline.send(b"".join(pieces[part::5])).roll())
        pipeline.clock.advance(seconds=rng.choice([20, 70, 100]))
        if part == 2:
            pipeline.restart(seconds=50)
    pipeline.clock.advance(hours=2)
    return [*seen, *assert_agreement(pipeline.roll())]


@pytest.mark.parametrize("seed", range(3))
def test_the_sdks_spans(pipeline, seed):
    rng = random.Random(seed)
    pieces = [piece for _ in range(300) for piece in own_run(rng, pipeline.clock())]
    runs = send_messily_and_compare(pipeline, pieces, rng)
    assert len({run["outcome"] for run in runs}) == 8
    assert {run["runaway"] for run in runs} == {"", "loop", "calls", "cost"}


@pytest.mark.parametrize("seed", range(3))
def test_random_traces_of_other_producers(pipeline, seed):
    rng = random.Random(seed)
    pieces = [piece for _ in range(700) for piece in foreign_trace(rng)]
    runs = send_messily_and_compare(pipeline, pieces, rng)
    assert len({run["outcome"] for run in runs}) == 6
    assert any(run["root_id"] for run in runs)


@pytest.mark.parametrize("name", PRODUCERS)
def test_a_real_producers_spans(pipeline, server, tmp_path, name):
    replay, cases = Replay(pipeline), record(name, tmp_path, f"{server.url}/v1/traces")
    pieces = [
        piece
        for copy in range(5)
        for case, body in cases.items()
        for piece in replay.rename((copy, case), body)
    ]
    assert send_messily_and_compare(pipeline, pieces, random.Random(1))
