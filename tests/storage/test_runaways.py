from contextlib import closing

import pytest

from chainslo._judging.rules import ChainRules, Rules
from tests.support.pipeline import Pipeline
from tests.support.spans import Run


def tools(run, fingerprints, outcome="completed", **options):
    for fingerprint in fingerprints:
        run.tool(f"t{fingerprint}", outcome, fingerprint=fingerprint, **options)
    return run


def agent_loop(run, tool, turns):
    for _ in range(turns):
        run.model(fingerprint=99).tool(tool, fingerprint=1)
    return run


def pooled(run):
    """Twelve identical calls, two at a time."""
    for _ in range(12):
        run.tool("t1", fingerprint=1, seconds=2, parallel=True).step("tick", seconds=1)


def in_parallel_rounds(run):
    for _ in range(4):
        run.tool("t1", fingerprint=1, seconds=1, parallel=True).step("tick")
        run.tool("t2", fingerprint=2, seconds=1)


def documents(run):
    for document in range(1, 51):
        run.model(fingerprint=document).tool("save", fingerprint=100 + document)


NONE = ("", [], 0)
CASES = {
    "four of one call": (lambda r: tools(r, [1] * 4), ("loop", ["t1"], 4)),
    "three of one call": (lambda r: tools(r, [1] * 3), NONE),
    "a pair amid other work": (
        lambda r: tools(r, [7, 8, *[1, 2] * 5, 1, 9]),
        ("loop", ["t1", "t2"], 5),
    ),
    "a pair three and a half times": (lambda r: tools(r, [1, 2, 1, 2, 1, 2, 1]), NONE),
    "a block with a double in it": (
        lambda r: tools(r, [1, 1, 2] * 4),
        ("loop", ["t1", "t1", "t2"], 4),
    ),
    "a block of eight": (
        lambda r: tools(r, [*range(1, 9)] * 4),
        ("loop", [f"t{n}" for n in range(1, 9)], 4),
    ),
    "a block of nine": (lambda r: tools(r, [*range(1, 10)] * 4), NONE),
    "repeats that are not back to back": (lambda r: tools(r, [1, 2, 1, 3, 1, 4, 1, 5, 1]), NONE),
    "pagination": (lambda r: tools(r, range(1, 40)), NONE),
    "fifty documents": (documents, NONE),
    "calls with unknown input": (lambda r: tools(r, [None] * 10), NONE),
    "fan-out": (lambda r: tools(r, [1] * 12, parallel=True), NONE),
    "fan-out through a pool": (pooled, NONE),
    "rounds of two parallel calls": (in_parallel_rounds, ("loop", ["t1", "t2"], 4)),
    "seven failed tries": (lambda r: tools(r, [1] * 7, "failed"), NONE),
    "eight failed tries": (lambda r: tools(r, [1] * 8, "failed"), ("loop", ["t1"], 8)),
    "a model alone": (
        lambda r: [r.model(fingerprint=5) for _ in range(4)],
        ("loop", ["gpt-4o-mini"], 4),
    ),
    "an agent and its tool": (
        lambda r: agent_loop(r, "search", 6).model(fingerprint=99),
        ("loop", ["search"], 6),
    ),
    "an agent polling by design": (lambda r: agent_loop(r, "poll_job", 20), NONE),
    "drifting arguments": (lambda r: tools(r, range(1, 502)), ("calls", [], 0)),
    "exactly the most calls": (lambda r: tools(r, range(1, 501)), NONE),
    "a dear run": (lambda r: r.model(input_tokens=21_000_000), ("cost", [], 0)),
}


@pytest.fixture(scope="module")
def rolled(new_database):
    with closing(new_database()) as database:
        pipeline = Pipeline(database)
        pipeline.rules = Rules(ChainRules(loop_ignore=("poll_job",)))
        spans = []
        for name, (program, _) in CASES.items():
            run = Run(name)
            program(run)
            spans += run.end().spans
        return {run["chain"]: run for run in pipeline.send(spans).roll().runs()}


@pytest.mark.parametrize("case", CASES)
def test_what_is_a_runaway(rolled, case):
    run = rolled[case]
    assert (run["runaway"], run["loop_block"], run["loop_count"]) == CASES[case][1]


def test_a_loop_is_flagged_while_running_with_what_it_has_cost(pipeline):
    run = Run("looping").heartbeat("work").model(input_tokens=5000)
    began = run.now
    for turn in range(1, 7):
        pipeline.clock.advance(seconds=1)
        pipeline.send(run.tool("search", fingerprint=1).model().take())
        if turn == 4:
            crossed = pipeline.clock()

    [row] = pipeline.roll().runs()

    assert (row["outcome"], row["runaway"], row["loop_count"]) == ("running", "loop", 6)
    assert (row["loop_started_at"], row["flagged_at"]) == (began, crossed)
    assert row["loop_cost_usd"] == pytest.approx(6 * 0.00014)
