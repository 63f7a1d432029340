"""The estimate, through the real rollup, against chains whose true answer is known exactly."""

import pytest

from chainslo_analysis.reports import Selection, funnels
from tests.analysis import simulated
from tests.analysis.history import store


def line(world):
    for step, odds in (("a", "1/4"), ("b", "1/3"), ("c", "1/5")):
        world.step(step, odds)


def branches(world):
    world.step("route", "1/5")
    if world.chance_of("1/4"):
        world.step("rare", "1/2")
        world.step("risky", "1/2")
    else:
        world.step("usual", "1/4")
    world.step("join", "1/3")


def three_rounds(world):
    for _ in range(3):
        world.step("draft", "1/3")
        world.step("review", "1/2")
    world.step("send")


def rounds_that_get_riskier(world):
    for odds in (0, "1/2", "2/3"):
        world.step("think", "1/3")
        if world.chance_of("1/2"):
            return
        world.step("act", odds)


def retries(world):
    world.step("flaky", "1/2", tries=3)
    world.step("after", "1/4")


def fallback(world):
    world.step("primary", "1/2", handled=True)
    world.step("middle", "1/4")
    world.step("last", "1/3")


def nested(world):
    world.step("plan", "1/5")
    world.outer("sub", lambda: (world.step("sub/a", "1/4"), world.step("sub/b", "1/2")))
    world.step("send", "1/3")


def siblings_finish(world):
    world.parallel(("p", "1/2", 1, 1), ("q", "1/3", 2, 2), ("r", "1/4", 4, 4))
    world.step("join", "1/5")


def siblings_are_cancelled(world):
    world.parallel(("p", "1/2", 1, 1), ("q", "1/3", 2, 2), ("r", "1/4", 4, 4), cancels=True)
    world.step("join", "1/5")


def failures_are_quick(world):
    world.parallel(("p", "1/2", 20, 0.1), ("q", "1/3", 10, 1), cancels=True)
    world.step("join", "1/5")


def failures_are_time_outs(world):
    world.parallel(("p", "1/2", 1, 30), ("q", "1/3", 2, 60), cancels=True)
    world.step("join", "1/5")


def siblings_share_an_outage(world):
    down = world.chance_of("1/4")
    failed = {path: down and world.fixed != path for path in "pq"}
    world.together([("p", failed["p"], 1, 1), ("q", failed["q"], 2, 2)])
    world.step("join", "1/5")


def siblings_take_turns(world):
    failed = [path for path, odds in (("p", "1/2"), ("q", "1/3")) if world.fails(path, odds)]
    for path in "pq":
        world.spans.append((path, "failed" if path in failed else "completed", world.now, 1, False))
        world.now += 1
    if failed:
        # Which of two errors reaches the caller is a race between threads.
        raise simulated.Stopped(failed[-1 if world.chance_of("1/2") else 0])
    world.step("join", "1/5")


def an_optional_sibling(world):
    world.spans.append(("extra", "failed" if world.chance_of("1/2") else "completed", 0, 1, False))
    world.step("main", "1/3")
    world.step("join", "1/5")


def siblings_in_a_loop(world):
    for _ in range(2):
        world.parallel(("p", "1/2", 1, 1), ("q", "1/3", 2, 2))
        world.step("join", "1/2")


def siblings_inside_a_step(world):
    both = (("sub/p", "1/2", 1, 1), ("sub/q", "1/3", 2, 2))
    world.outer("sub", lambda: world.parallel(*both, cancels=True))
    world.step("join", "1/5")


CHAINS = [
    line,
    branches,
    three_rounds,
    rounds_that_get_riskier,
    retries,
    fallback,
    nested,
    siblings_finish,
    siblings_are_cancelled,
    failures_are_quick,
    failures_are_time_outs,
    siblings_share_an_outage,
    siblings_take_turns,
    an_optional_sibling,
    siblings_in_a_loop,
    siblings_inside_a_step,
]


@pytest.fixture(scope="module")
def by_chain(shared):
    database = store(shared, [run for chain in CHAINS for run in simulated.runs(chain)])
    return {funnel.chain: funnel for funnel in funnels(database, Selection())}


@pytest.mark.parametrize("chain", CHAINS)
def test_the_estimate_is_what_fixing_the_step_really_gives(by_chain, chain):
    funnel = by_chain[chain.__name__]
    assert funnel.completion_rate == pytest.approx(simulated.true_completion(chain))
    paths = {span[0] for world in simulated.courses(chain) for span in world.spans}
    assert {step.step: step.completion_if_fixed for step in funnel.steps} == pytest.approx(
        {path: simulated.true_completion(chain, path) for path in paths}
    )
    assert funnel.steps[-1].end_to_end_rate == pytest.approx(funnel.completion_rate)


@pytest.mark.parametrize("chain", ["siblings_finish", "siblings_are_cancelled"])
def test_a_parallel_step_s_own_rate_owes_nothing_to_its_siblings(by_chain, chain):
    rates = {step.step: step.success_rate for step in by_chain[chain].steps}
    assert rates == pytest.approx({"p": 1 / 2, "q": 2 / 3, "r": 3 / 4, "join": 4 / 5})


def test_the_weakest_step_is_the_inner_one_and_its_outer_step_shares_its_rate(by_chain):
    funnel = by_chain["nested"]
    assert [(step.step, step.depth, step.weakest) for step in funnel.steps] == [
        ("plan", 0, False),
        ("sub", 0, False),
        ("sub/a", 1, False),
        ("sub/b", 1, True),
        ("send", 0, False),
    ]
    outer, first, second = funnel.steps[1:4]
    assert funnel.weakest == second
    assert (outer.stopped, outer.stopped_inside) == (0, first.stopped + second.stopped)
    assert outer.success_rate == pytest.approx(3 / 8)


def test_the_advice_goes_by_what_gains_most_not_by_what_stops_most(by_chain):
    funnel = by_chain["siblings_share_an_outage"]
    assert max(funnel.steps, key=lambda step: step.stopped).step == "p"
    assert max(funnel.steps, key=lambda step: step.gain).step == "join"
    assert (funnel.weakest, funnel.together) == (None, ["p", "q"])
