"""Chains in plain Python."""

import asyncio
import inspect
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import chainslo
from tests.instrumentation.cases import Cases

cases = Cases()


def work(name):
    with chainslo.step(name):
        chainslo.record_model_call("gpt-4o-mini", input_tokens=100, output_tokens=20)


class RateLimited(Exception):
    status_code = 429


@cases.add(
    outcome="completed",
    steps=["lookup", "pay", "pay/card"],
    tools=["charge"],
    models=["lookup"],
    cost_usd=pytest.approx(100 * 0.15e-6 + 20 * 0.6e-6),
    user_run_id="42",
    labels={"tenant": "acme", "tier": "3"},
    framework="python",
    service="tests",
)
def blocks(chain):
    with chainslo.chain(chain, run_id=42, labels={"tenant": "acme", "tier": 3, "unset": None}):
        work("lookup")
        with chainslo.step("pay"), chainslo.step("card"), chainslo.tool("charge", arguments={}):
            pass


@cases.add(
    runs=[
        {"user_run_id": order, "steps": ["lookup", "fetch"], "tools": ["charge"]} for order in "ab"
    ]
)
async def decorators(chain):
    @chainslo.tool(side_effect=True, idempotency_key=lambda order: order)
    async def charge(order):
        return order

    @chainslo.step
    def lookup(order):
        return order

    @chainslo.step("fetch")
    async def anything(order):
        return await charge(order)

    @chainslo.chain(chain, run_id=lambda order: order)
    async def refund(order):
        return await anything(lookup(order))

    assert inspect.iscoroutinefunction(refund)
    assert [await refund("a"), await refund(order="b")] == ["a", "b"]


@cases.add(
    runs=[
        {"outcome": "completed", "steps": ["one", "two"]},
        {"outcome": "cancelled", "stopped_at": "one", "steps": ["one:cancelled"]},
    ]
    * 2
)
def generators(chain):
    @chainslo.chain(chain)
    def answer():
        with chainslo.step("one"):
            sent = yield 1
        with chainslo.step("two"):
            yield sent

    @chainslo.chain(chain)
    async def async_answer():
        async with chainslo.step("one"):
            yield 1
        async with chainslo.step("two"):
            yield 2

    stream = answer()
    assert (next(stream), chainslo.current_run(), stream.send(7)) == (1, None, 7)
    assert list(stream) == []
    next(answer())

    async def read():
        assert [item async for item in async_answer()] == [1, 2]
        async for _ in async_answer():
            break

    asyncio.run(read())


@cases.add(outcome="failed", stopped_at="a/b", error_type="RateLimited", http_status=429)
def an_error(chain):
    with pytest.raises(RateLimited), chainslo.chain(chain), chainslo.step("a"), chainslo.step("b"):
        raise RateLimited


@cases.add(outcome="completed", steps=["a:failed", "a"], model_errors=1, model_calls=1)
def a_handled_error(chain):
    with chainslo.chain(chain):
        with pytest.raises(RateLimited), chainslo.step("a"):  # noqa: PT012
            chainslo.record_model_call("gpt-4o-mini", error=RateLimited())
            raise RateLimited
        work("a")


@cases.add(outcome="failed", stopped_at=None, error_type="KeyError")
def a_step_whose_error_was_handled_is_not_blamed_for_a_later_one(chain):
    with pytest.raises(KeyError), chainslo.chain(chain):  # noqa: PT012
        with pytest.raises(RateLimited), chainslo.step("a"):
            raise RateLimited
        raise KeyError


@cases.add(outcome="failed", stopped_at="check", reason="summary was empty", error_type="RunFailed")
def fail(chain):
    with chainslo.chain(chain) as run, chainslo.step("check"):
        run.fail("summary was empty")


@cases.add(outcome="waiting", reason="approval", stopped_at="review")
def pause(chain):
    with chainslo.chain(chain, run_id="order") as run, chainslo.step("review"):
        run.pause("approval")


@cases.add(runs=[{"outcome": "completed", "attempts": 2, "model_calls": 2}, {"attempts": 1}])
def the_same_run_id_resumes(chain):
    with chainslo.chain(chain, run_id="order") as first:
        work("a")
        first.pause("approval")
    with chainslo.chain(chain, run_id="order") as second:
        work("b")
    with chainslo.chain(chain, run_id="other") as other:
        pass
    assert first.id == second.id != other.id


@cases.add(runs=[{"attempts": 1}] * 4)
def runs_stay_apart_with_an_empty_id_or_a_seeded_random(chain):
    for run_id in ("", "", None, None):
        random.seed(0)
        with chainslo.chain(chain, run_id=run_id):
            assert random.random() == random.Random(0).random()


@cases.add(outcome="completed", attempts=1, steps=["audit", "audit/a"])
def a_chain_inside_a_run_is_a_step(chain):
    with chainslo.chain(chain), chainslo.chain("audit", run_id="ignored"):
        work("a")


@cases.add(outcome="failed", stopped_at="draft", error_type="content_filter", model_calls=1)
def a_safety_block(chain):
    with chainslo.chain(chain), chainslo.step("draft"):
        chainslo.record_model_call("gpt-4o-mini", input_tokens=9, finish_reason="content_filter")


@cases.add(steps={"all", "all/thread", "all/pool", "all/task", "all/to_thread"}, model_calls=4)
async def threads_and_tasks(chain):
    async def task():
        work("task")

    async with chainslo.chain(chain), chainslo.step("all"):
        thread = threading.Thread(target=work, args=("thread",))
        thread.start()
        thread.join()
        with ThreadPoolExecutor() as pool:
            pool.submit(work, name="pool").result()
        await asyncio.gather(task(), asyncio.to_thread(work, "to_thread"))


@cases.add(runs=[{"steps": ["first"]}, {"steps": ["second"]}])
def a_pools_worker_does_not_stay_in_the_run_that_started_it(chain):
    with ThreadPoolExecutor(1) as pool:
        for name in ("first", "second"):
            with chainslo.chain(chain):
                pool.submit(work, name).result()
            pool.submit(work, "outside").result()


@cases.add(runs=[{"outcome": "completed", "model_calls": 2}] * 20)
async def concurrent_runs_that_share_one_block_stay_apart(chain):
    block = chainslo.chain(chain)

    async def run():
        async with block:
            work("a")
            await asyncio.sleep(0)
            work("b")

    await asyncio.gather(*(run() for _ in range(20)))


@cases.add(outcome="failed", stopped_at="bad", error_type="RateLimited")
async def a_task_group_blames_the_task_that_raised(chain):
    @chainslo.step
    async def slow():
        await asyncio.Event().wait()

    @chainslo.step
    async def bad():
        raise RateLimited

    with pytest.raises(ExceptionGroup):  # noqa: PT012
        async with chainslo.chain(chain), asyncio.TaskGroup() as group:
            group.create_task(slow())
            group.create_task(bad())


@cases.add(runs=[{"outcome": outcome, "stopped_at": "slow"} for outcome in ("cancelled", "failed")])
async def a_timeout_outside_the_chain_cancels_it_and_one_inside_fails_it(chain):
    @chainslo.step
    async def slow():
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0), chainslo.chain(chain):
            await slow()
    with pytest.raises(TimeoutError):
        async with chainslo.chain(chain), asyncio.timeout(0):
            await slow()


@cases.add(outcome="completed", attempts=1, model_calls=0)
async def work_that_starts_after_the_run_belongs_to_none(chain):
    async def later():
        work("summary")

    with chainslo.chain(chain):
        task = asyncio.create_task(later())
    await task


@cases.add(runs=[{"outcome": "completed"}, {"outcome": "failed"}, {"outcome": "cancelled"}])
def exits(chain):
    for code in (0, 1):
        with pytest.raises(SystemExit), chainslo.chain(chain):
            sys.exit(code)
    with pytest.raises(SystemExit), chainslo.chain(chain), chainslo.step("cut short"):
        sys.exit(0)


@cases.add(runs=[{"runaway": True}, {"runaway": False}, {"runaway": False}])
def a_loop_needs_the_same_arguments_and_the_same_result(chain):
    for results, known in ([0] * 6, {"arguments": 1}), (range(6), {"arguments": 1}), ([0] * 6, {}):
        with chainslo.chain(chain):
            for result in results:
                with chainslo.tool("poll", **known) as call:
                    call.set_result(result)


@cases.add(runs=[{"repeated_effects": ["charge"]}, {"repeated_effects": []}])
def a_side_effect_that_is_done_again_in_a_second_attempt(chain):
    for run_id, key in (("a", 1), ("a", 1), ("b", 1), ("b", 2)):
        with chainslo.chain(chain, run_id=run_id), chainslo.tool("charge", idempotency_key=key):
            pass


@cases.add(outcome="completed", tool_calls=3, unpriced_calls=1, steps=["ünï ?"])
def odd_input_does_no_harm(chain):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    loop, numbers = [], iter([1, 2])
    loop.append(loop)
    with chainslo.chain(chain, run_id=Hostile(), labels=["no dict"]), chainslo.step("ünï \udc80"):
        for arguments in (Hostile(), loop, {1: numbers, "a": 2}):
            with chainslo.tool("odd", arguments=arguments) as call:
                call.set_result(arguments)
        chainslo.record_model_call(None, input_tokens="12", output_tokens=float("nan"))
    assert list(numbers) == [1, 2]


@cases.add(runs=[])
def steps_and_calls_outside_a_run_do_nothing(chain):
    work("alone")
    with chainslo.tool("alone") as call:
        call.set_result(1)
    assert chainslo.current_run() is None


test_case = cases.test()
