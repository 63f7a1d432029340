"""Whose a call or a dollar is: across services, threads, pauses and instrumentations."""

import asyncio
import contextvars
import json
import queue
import threading
from contextlib import contextmanager
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import httpx
import pytest
from langgraph.types import Command

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    ask,
    asks,
    boom,
    line,
    model,
    ok,
    saved_line,
    thread,
)

cases = Cases()


def work():
    chainslo.record_model_call("gpt-4o-mini", input_tokens=100_000, output_tokens=0)


def elsewhere(function):
    """As in another process, which has none of this one's context."""
    return contextvars.Context().run(function)


@contextmanager
def service(handle):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            try:
                with chainslo.joining(self.headers):
                    handle()
                self.send_response(200)
            except Exception as error:
                self.send_response(500, type(error).__name__)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


# Across services


@cases.add(outcome="completed", steps=["ask", "ask/billing", "ask/billing/price"], model_calls=1)
def the_callees_chain_is_a_step_and_its_cost_rolls_up(chain):
    callee = line("billing", price=asks(model()))
    with service(lambda: callee.invoke({})) as url, chainslo.chain(chain), chainslo.step("ask"):
        httpx.get(url, headers=chainslo.headers()).raise_for_status()


@cases.add(runs=[{"outcome": "completed"}, {"outcome": "failed"}])
def the_caller_decides_the_outcome(chain):
    with service(lambda: line("billing", price=boom).invoke({})) as url, chainslo.chain(chain):
        assert httpx.get(url, headers=chainslo.headers()).status_code == 500
    callee = service(chainslo.chain("billing")(work))
    with callee as url, pytest.raises(KeyError), chainslo.chain(chain):  # noqa: PT012
        httpx.get(url, headers=chainslo.headers())
        raise KeyError


@cases.add(runs=[{"outcome": "completed", "model_calls": 1}] * 7)
def a_missing_or_malformed_header_starts_an_ordinary_run(chain):
    good = f"1.{'a' * 32}.{'b' * 16}."
    values = ("", "nonsense", good + "AAAA", good + "WzFd")
    for given in (None, 7, {"traceparent": "00-1-2-01"}, *({"Chainslo-Run": v} for v in values)):
        with chainslo.joining(given), chainslo.chain(chain):
            work()


@cases.add(outcome="completed", model_calls=1)
def a_callee_whose_caller_reports_elsewhere_is_a_run(chain):
    with chainslo.chain(f"caller-of-{chain}"):
        [(name, value)] = chainslo.headers().items()
    unknown = [(name.encode(), f"1.{uuid4().hex}{value[34:]}".encode())]
    with chainslo.joining(unknown), chainslo.chain(chain):
        work()


@cases.add(model_calls=2)
def the_callers_budget_holds_in_the_callee(chain):
    callee = line("billing", a=asks(model()), b=asks(model()))
    budget = chainslo.Budget(max_model_calls=2)
    with service(lambda: callee.invoke({})) as url, chainslo.chain(chain, budget=budget):
        work()
        assert httpx.get(url, headers=chainslo.headers()).reason_phrase == "BudgetExceeded"


@cases.add(steps=["billing", "billing/price"], labels={"tenant": "acme"})
def a_graph_joins_by_its_metadata(chain):
    with chainslo.chain(chain):
        metadata = json.loads(json.dumps(chainslo.headers())) | {"chainslo.label.tenant": "acme"}
        elsewhere(lambda: line("billing", price=ok).invoke({}, {"metadata": metadata}))


@cases.add(outcome="failed", attempts=2)
def of_overlapping_attempts_the_one_that_ends_last_decides(chain):
    with pytest.raises(KeyError), chainslo.chain(chain, run_id="order"):  # noqa: PT012
        elsewhere(chainslo.chain(chain, run_id="order")(work))
        raise KeyError


# Work that outlives its run


@cases.add(runs=[{"outcome": "completed", "model_calls": 1}, *[{"model_calls": 0}] * 2])
def a_shared_worker_is_not_billed_to_the_run_that_started_it(chain):
    jobs, worker = queue.Queue(), None

    def serve():
        while job := jobs.get():
            job()
            jobs.task_done()

    for _ in range(3):
        with chainslo.chain(chain, budget=chainslo.Budget(max_model_calls=1)):
            if worker is None:
                (worker := threading.Thread(target=serve, daemon=True)).start()
            jobs.put(work)
            jobs.join()
    jobs.put(None)


@cases.add(outcome="failed", model_calls=1)
async def the_remains_of_a_run_that_timed_out_are_its_own(chain):
    given_up, done = threading.Event(), threading.Event()

    def slow():
        assert given_up.wait(30)
        work()
        done.set()

    with pytest.raises(TimeoutError), chainslo.chain(chain):
        await asyncio.wait_for(asyncio.to_thread(slow), 0.05)
    given_up.set()
    assert done.wait(30)


@cases.add(outcome="failed", stopped_at="later")
async def a_graph_that_outlives_the_run_that_started_it_is_judged(chain):
    began, returned, tasks = asyncio.Event(), asyncio.Event(), []

    async def first(state):
        began.set()
        await returned.wait()

    async def start(state):
        tasks.append(asyncio.create_task(line(chain, first=first, later=boom).ainvoke({})))
        await began.wait()

    await line(f"outer-{chain}", start=start).ainvoke({})
    returned.set()
    with pytest.raises(ValueError, match="boom"):
        await tasks[0]


@cases.add(outcome="completed", attempts=2, model_calls=1)
def a_block_that_was_announced_and_then_resumes_a_graph_is_that_run(chain):
    graph, config = saved_line(chain, approve=ask), thread()
    graph.invoke({}, config)
    with chainslo.chain(chain):
        work()
        assert chainslo.flush(30)
        graph.invoke(Command(resume=True), config)


# Other costs, labels and names


@cases.add(cost_usd=pytest.approx(0.065), model_calls=1)
def other_costs_are_added_and_nonsense_is_not(chain):
    chainslo.record_cost("outside", usd=1)
    with chainslo.chain(chain):
        work()
        for usd in (0.04, Decimal("0.01"), -1, float("nan"), "1"):
            chainslo.record_cost("sandbox", usd=usd)


@cases.add(outcome="limited", cap="max_cost_usd")
def other_costs_count_towards_a_budget(chain):
    budget = chainslo.Budget(max_cost_usd=1)
    with pytest.raises(chainslo.BudgetExceeded), chainslo.chain(chain, budget=budget):  # noqa: PT012
        chainslo.record_cost("sandbox", usd=2)
        model().invoke("hello")


@cases.add(labels={"intent": "refund", "tenant": "7"})
def labels_and_the_chain_from_inside_and_from_metadata(chain):
    graph = line("other", route=lambda state: chainslo.current_run().label("intent", "refund"))
    graph.invoke({}, {"metadata": {"chainslo.chain": chain, "chainslo.label.tenant": 7}})


@cases.add(runs=[{}] * 2)
def an_id_in_a_run_name_is_left_out(chain):
    for _ in range(2):
        line(answer=ok).invoke({}, {"run_name": f"{chain}-{uuid4()}"})


@cases.add(steps=["outline", "translate"])
def two_unnamed_graphs_that_start_alike_are_two_chains(chain):
    for last in ("write", "translate", "write"):
        line(**{"outline": ok, last: ok}).invoke({})
    return "tests:outline+translate"


test_case = cases.test()
