"""The scenarios that every adapter must get right, in each way of calling its framework."""

import asyncio
import functools
import itertools
import threading
from contextlib import aclosing, contextmanager, nullcontext, suppress

import pytest

import chainslo
from chainslo._export import process
from tests.conformance.driver import named, stored
from tests.conformance.model import Say, model, uses
from tests.instrumentation.cases import Cases


@contextmanager
def budgeted(**caps):
    endpoint = process.exporter.settings.endpoint
    chainslo.instrument(budget=chainslo.Budget(**caps))
    try:
        with pytest.raises(chainslo.BudgetExceeded):
            yield
    finally:
        chainslo.uninstrument()
        chainslo.instrument(endpoint=endpoint, service="tests")


def endless():
    keys = itertools.count()
    return lambda: uses(next(keys))


def conformance(driver):
    """Return the cases, to which the framework's own tests may add."""
    cases = Cases()
    for mode in driver.modes:
        _add_endings(cases, driver, mode)
        _add_budgets(cases, driver, mode)
        if driver.can_pause:
            _add_pause(cases, driver, mode)
    _add_leaving(cases, driver)
    return cases


def _adder(cases, mode):
    def add(**expected):
        def register(program):
            program.__name__ += f"_{mode}"
            return cases.add(**expected)(program)

        return register

    return add


def _play(driver, mode, chain, *script, **options):
    with model(*script) as served:
        return driver.run(driver.build(chain, served.url, **options), mode)


def _add_endings(cases, driver, mode):
    add, play = _adder(cases, mode), functools.partial(_play, driver, mode)
    counts = {"input_tokens": 2000, "output_tokens": 400, "cached_tokens": 800, "unpriced_calls": 0}

    @add(outcome="completed", framework=driver.framework, model_calls=2, tool_calls=1, **counts)
    def each_call_counts_once(chain):
        assert play(chain, uses(1), Say("It is here.")) == (
            None if mode == "stream" else "It is here."
        )

    @add(outcome="completed", model_calls=1)
    def inside_a_chain_it_is_the_same_run(chain):
        with chainslo.chain(chain):
            play("inner", Say())

    @add(outcome="failed", http_status=400, model_calls=0)
    def the_provider_refuses(chain):
        with suppress(Exception):
            play(chain, 400)

    @add(
        outcome="failed" if driver.raises_tool_errors else "completed",
        tool_errors=driver.tool_tries,
    )
    def a_tool_raises(chain):
        def lookup(key: str) -> str:
            raise KeyError(key)

        with pytest.raises(KeyError) if driver.raises_tool_errors else nullcontext():
            play(chain, uses(1), Say(), tool=named(lookup))

    @add(outcome="completed", tool_calls=1, tool_errors=1)
    def a_tool_returns_an_error(chain):
        def lookup(key: str) -> dict:
            return {"status": "error"}

        play(chain, uses(1), Say(), tool=named(lookup))

    @add(outcome="limited", cap=driver.cap)
    def it_hits_its_cap(chain):
        with nullcontext() if driver.cap_is_silent else pytest.raises(Exception, match=r"."):
            play(chain, endless(), rounds=2)

    @add(outcome="completed", tool_calls=2, runaway=False)
    def it_answers_just_within_its_cap(chain):
        play(chain, uses(1), uses(2), Say(), rounds=2)

    for name, reply in {
        "the_answer_is_empty": Say(""),
        "the_answer_is_cut_off": Say("The parcel left the depot on", "length"),
        "the_answer_is_blocked": Say("", "content_filter"),
    }.items():

        def program(chain, reply=reply):
            with suppress(Exception):
                play(chain, reply)

        add(verdict="bad")(named(program, name))

    @add(runaway=True)  # The newest CrewAI also stops it, so the outcome differs.
    def it_repeats_a_call(chain):
        play(chain, *[uses(1)] * 6, Say())


def _add_budgets(cases, driver, mode):
    add = _adder(cases, mode)

    @add(outcome="limited", cap="max_model_calls", model_calls=2)
    def a_budget_refuses_a_request(chain):
        with model(endless()) as served, budgeted(max_model_calls=2):
            driver.run(driver.build(chain, served.url), mode)
        assert len(served.requests) == 2

    @add(outcome="limited", cap="max_tool_calls", tool_calls=1)
    def a_budget_refuses_a_tool(chain):
        keys = []

        def lookup(key: str) -> str:
            keys.append(key)
            return key

        with budgeted(max_tool_calls=1):
            _play(driver, mode, chain, endless(), tool=named(lookup))
        assert keys == ["0"]


def _add_pause(cases, driver, mode):
    add = _adder(cases, mode)

    @add(outcome="waiting", attempts=1)
    def it_pauses(chain):
        with model(uses(1)) as served:
            driver.pause(driver.build(chain, served.url, needs_approval=True), mode)

    @add(outcome="completed", attempts=2, model_calls=2, tool_errors=0)
    def its_resume_is_the_same_run(chain):
        with model(uses(1), Say()) as served:
            build = functools.partial(driver.build, chain, served.url, needs_approval=True)
            driver.resume(build(), stored(driver.pause(build(), mode)), mode)


def _add_leaving(cases, driver):
    if driver.can_cancel:

        @cases.add(outcome="cancelled")
        async def its_task_is_cancelled(chain):
            asked, over = threading.Event(), threading.Event()
            with model(lambda: asked.set() or (over.wait() and Say())) as served:
                task = asyncio.create_task(driver.acall(driver.build(chain, served.url)))
                await asyncio.to_thread(asked.wait, 30)
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
                over.set()

    if "stream" in driver.modes:

        @cases.add(outcome="cancelled" if driver.streams_stop_when_left else "completed")
        async def its_reader_leaves(chain):
            with model(uses(1), Say("It is on its way.")) as served:
                async with aclosing(driver.stream(driver.build(chain, served.url))) as stream:
                    await anext(stream)
