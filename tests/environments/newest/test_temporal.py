"""Workflows on a real Temporal server, in the default sandbox."""

import asyncio
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

import langgraph.graph  # noqa: F401 - its adapter must import nothing in the sandbox
import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.worker import Worker

import chainslo
from tests.conformance.model import Say, model, uses
from tests.environments.newest import temporal_workflows as program
from tests.instrumentation.programs import ROOT
from tests.producers.traces import runs_in
from tests.support.server import free_port
from tests.support.waiting import wait_for

MINUTE = 60 * 10**6


@pytest.fixture(scope="module")
def address():
    if not (temporal := shutil.which("temporal")):
        pytest.skip("Temporal's command line is not installed.")
    place = ["--ip", "127.0.0.1", "--port", str(port := free_port())]
    command = [temporal, "server", "start-dev", "--headless", "--log-level", "never", *place]
    env = {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:

        def answers():
            with suppress(RuntimeError):
                return asyncio.run(Client.connect(f"127.0.0.1:{port}"))

        try:
            wait_for(answers, "Temporal to start")
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


class Shop:
    def __init__(self, client, wire):
        self.client, self.wire, self.queue = client, wire, uuid4().hex

    def worker(self, **options):
        return Worker(
            self.client,
            task_queue=self.queue,
            workflows=[program.Order, program.Billing],
            activities=[program.ask, program.capped, program.pay, program.hang],
            activity_executor=ThreadPoolExecutor(2),
            max_concurrent_activities=2,
            **options,
        )

    async def start(self, *plan):
        return await self.client.start_workflow("Order", plan, id=self.queue, task_queue=self.queue)

    async def finish(self, *plan, **options):
        async with self.worker(**options):
            with suppress(WorkflowFailureError):
                await (await self.start(*plan)).result()
        return self.run()

    def run(self, minutes_later=0):
        assert chainslo.flush(60)
        body = b"".join(self.wire.bodies)
        if not (runs := runs_in(body)):
            return {}
        [run] = runs_in(body, now=runs[0]["received_at"] + minutes_later * MINUTE)
        return run

    async def until(self, outcome):
        await asyncio.to_thread(wait_for, lambda: self.run().get("outcome") == outcome, outcome)


@pytest.fixture
async def shop(address, wire):
    return Shop(await Client.connect(address), wire)


def told(run, *fields):
    return tuple(run[field] for field in fields)


def steps(run):
    return [(step.name, step.executions, step.retries) for step in run["steps"]]


@pytest.mark.parametrize("cached", [0, 100], ids=["replayed at each task", "cached"])
async def test_activities_and_children_are_steps_and_count_once(shop, cached):
    with model(Say()) as served:
        plan = ["ask", served.url], ["continue", ""], ["child", [["pay", "2"], ["continue", ""]]]
        run = await shop.finish(*plan, max_cached_workflows=cached)

    assert told(run, "chain", "outcome", "conversation_id") == ("Order", "completed", shop.queue)
    assert steps(run) == [("ask", 1, 0), ("Billing", 1, 0), ("Billing/pay", 2, 1)]
    assert (len(run["attempts"]), run["model_calls"], run["input_tokens"]) == (1, 1, 1000)


@pytest.mark.parametrize(
    ("plan", "ending"),
    [
        ([["pay", "9"]], ("failed", "pay", "CardError", "")),
        ([["child", [["pay", "9"]]]], ("failed", "Billing/pay", "CardError", "")),
        ([["hang", ""]], ("limited", "hang", "TimeoutError", "timeout")),
        ([["try", ["pay", "9"]]], ("completed", "", "", "")),
    ],
)
async def test_how_it_ends(shop, plan, ending):
    assert told(await shop.finish(*plan), "outcome", "stopped_at", "error_type", "cap") == ending


async def test_a_silent_cap_and_an_empty_answer_in_an_activity_are_no_success(shop):
    with model(uses(1)) as served:
        run = await shop.finish(["capped", served.url])
    assert told(run, "outcome", "stopped_at") == ("limited", "capped/clerk")

    shop.wire.bodies.clear()
    with model(Say("")) as served:
        assert (await shop.finish(["ask", served.url]))["ending"] == "empty_answer"


async def test_a_budget_holds_across_activities_and_is_not_retried(shop):
    chainslo.instrument(budget=chainslo.Budget(max_model_calls=2))
    with model(Say()) as served:
        run = await shop.finish(*[["ask", served.url]] * 4)
    assert told(run, "outcome", "cap") == ("limited", "max_model_calls")
    assert (len(served.requests), steps(run)) == (2, [("ask", 3, 0)])


async def test_it_waits_with_no_worker_and_another_takes_it_up(shop):
    async with shop.worker(max_cached_workflows=0):
        handle = await shop.start(["pay", "1"], ["wait", ""], ["pay", "1"])
        await shop.until("waiting")
    assert shop.run(minutes_later=24 * 60)["outcome"] == "waiting"

    async with shop.worker():
        await handle.signal("approve")
        await handle.result()
    async with shop.worker(max_cached_workflows=0):
        assert await handle.query("is_approved")
    run = shop.run()
    assert [attempt.outcome for attempt in run["attempts"]] == ["waiting", "completed"]
    assert (steps(run), run["tool_calls"]) == ([("pay", 2, 0)], 2)


async def test_a_child_that_waits_makes_its_run_wait(shop):
    async with shop.worker():
        handle = await shop.start(["child", [["wait", ""], ["pay", "1"]]])
        await shop.until("waiting")
        assert shop.run()["stopped_at"] == "Billing"
        await shop.client.get_workflow_handle(f"{shop.queue}/child").signal("approve")
        await handle.result()
    assert shop.run()["outcome"] == "completed"


async def test_a_sleeping_workflow_waits_and_can_be_cancelled(shop):
    async with shop.worker():
        handle = await shop.start(["sleep", 3600])
        await shop.until("waiting")
        await handle.cancel()
        await shop.until("cancelled")


async def test_a_bug_that_fails_every_task_is_a_failure(shop):
    async with shop.worker():
        handle = await shop.start(["pay", "1"], ["bug", "secret"])
        await shop.until("failed")
        await handle.terminate()
    assert shop.run()["error_type"] == "KeyError"
    assert b"secret" not in b"".join(shop.wire.bodies)


async def test_an_activity_that_no_worker_takes_stalls_in_the_end(shop):
    async with Worker(shop.client, task_queue=shop.queue, workflows=[program.Order]):
        await shop.start(["pay", "1"])
        await shop.until("running")
    assert told(shop.run(minutes_later=30), "outcome", "open_step") == ("running", "pay")
    assert told(shop.run(minutes_later=61), "outcome", "abandoned_by") == (
        "abandoned",
        "stall_after",
    )


def test_the_example(address, wire):
    env = {**os.environ, "TEMPORAL_ADDRESS": address, "CHAINSLO_ENDPOINT": wire.url}
    subprocess.run([sys.executable, ROOT / "examples" / "temporal_refund.py"], env=env, check=True)
    [run] = runs_in(b"".join(wire.bodies))
    assert (run["chain"], run["outcome"], steps(run)) == (
        "Refund",
        "completed",
        [("pay_back", 1, 0)],
    )
