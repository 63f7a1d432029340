import asyncio
import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.graph import START
from langgraph.types import Send

import chainslo
from chainslo import Budget, BudgetExceeded, _budget
from chainslo._tracker import meter
from tests.instrumentation.cases import Cases
from tests.instrumentation.langgraph.graphs import (
    QUESTION,
    RETRY,
    asks,
    builder,
    calls,
    line,
    model,
    ok,
    says,
)

cases = Cases()
DOLLAR_A_CALL = {"gpt-4o-mini": {"input": 5_000, "output": 25_000}}


@tool
def search(query: str) -> str:
    """Search."""
    return "nothing"


def looping_agent(*script):
    """Its middleware retries every error, and then turns it into an answer."""
    middleware = [ModelRetryMiddleware(initial_delay=60), ToolRetryMiddleware(initial_delay=60)]
    llm = model(*script or [calls("search", query="a")])
    return create_agent(llm, [search], middleware=middleware)


def stopped(cap, step, **run):
    return {"outcome": "limited", "cap": cap, "stopped_at": step, **run}


CAPS = [
    ({"max_model_calls": 3}, stopped("max_model_calls", "model", model_calls=3, model_errors=0)),
    ({"max_tool_calls": 2}, stopped("max_tool_calls", "tools", tool_calls=2)),
    ({"max_calls_per_tool": {"search": 1}}, stopped("max_calls_per_tool", "tools", tool_calls=1)),
    ({"max_tokens": 200}, stopped("max_tokens", "tools", model_calls=2, tool_calls=1)),
    ({"max_repeats": 3}, stopped("max_repeats", "tools", tool_calls=3)),
    ({"max_cost_usd": 0.00006}, stopped("max_cost_usd", "tools", model_calls=3)),
    ({"max_cost_usd": 2, "prices": DOLLAR_A_CALL}, stopped("max_cost_usd", "model", model_calls=2)),
]


@cases.add(runs=[run for _, run in CAPS for _ in ("sync", "async")])
def every_cap_stops_an_agent_through_its_retries(chain):
    for caps, run in CAPS:
        for invoke in (looping_agent().invoke, lambda x: asyncio.run(looping_agent().ainvoke(x))):
            with (
                pytest.raises(BudgetExceeded) as error,
                chainslo.chain(chain, budget=Budget(**caps)),
            ):
                invoke(QUESTION)
            assert error.value.cap == run["cap"]


@cases.add(outcome="completed", model_calls=2, tool_calls=1)
def a_run_may_use_all_of_its_budget(chain):
    budget = Budget(max_model_calls=2, max_tool_calls=1, max_tokens=240, max_repeats=1)
    with chainslo.chain(chain, budget=budget):
        looping_agent(calls("search", query="a"), says()).invoke(QUESTION)


@cases.add(**stopped("max_seconds", "b", steps=["a"]))
def seconds(chain):
    ticks = []
    graph = line(a=lambda state: ticks.append(61), b=ok)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(meter, "time", SimpleNamespace(monotonic=lambda: sum(ticks)))
        with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=Budget(max_seconds=60)):
            graph.invoke({})


@cases.add(runs=[stopped("max_model_calls", "a", model_calls=1)] * 3)
def a_node_cannot_retry_or_swallow_its_way_past_a_budget(chain):
    def twice(state):
        return asks(model())(state) and asks(model())(state)

    def swallows(state):
        try:
            twice(state)
        except BaseException:
            return {}

    for node in ((twice, {"retry_policy": RETRY}), (twice, {"error_handler": ok}), swallows):
        with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=Budget(max_model_calls=1)):
            line(a=node).invoke({})


@cases.add(runs=[{"outcome": "limited", "model_calls": 3}] * 2)
async def parallel_branches_share_one_budget(chain):
    graph = builder(work=line(inner=asks(model())))
    graph = graph.add_conditional_edges(START, lambda state: [Send("work", {})] * 8).compile()
    with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=Budget(max_model_calls=3)):
        graph.invoke({})
    with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=Budget(max_model_calls=3)):
        await graph.ainvoke({})


@cases.add(**stopped("max_tool_calls", None, tool_calls=5))
def threads_share_one_budget_and_catching_the_error_leaves_the_run_limited(chain):
    call = chainslo.tool("ping")(lambda: None)
    with chainslo.chain(chain, budget=Budget(max_tool_calls=5)), ThreadPoolExecutor(8) as pool:
        errors = [job.exception() for job in [pool.submit(call) for _ in range(20)]]
    assert sum(isinstance(error, BudgetExceeded) for error in errors) == 15


@cases.add(runs=[stopped("max_cost_usd", "a", model_calls=4), stopped("max_repeats", "a")])
def a_loop_of_recorded_calls_is_stopped_and_keeps_its_cost(chain):
    @chainslo.step("a")
    def loop():
        for _ in range(9):
            chainslo.record_model_call(
                "gpt-4o-mini", input_tokens=100, output_tokens=20, input="same", output="same"
            )

    for budget in (Budget(max_cost_usd=2.5, prices=DOLLAR_A_CALL), Budget(max_repeats=2)):
        with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=budget):
            loop()


@cases.add(runs=[stopped("max_repeats", None, tool_calls=4), {"outcome": "completed"}])
def a_cycle_is_a_repeat_but_polling_that_makes_progress_is_not(chain):
    echo = chainslo.tool("echo")(lambda word: word)
    with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=Budget(max_repeats=2)):
        list(map(echo, "ababab"))
    poll = chainslo.tool("poll")(iter(range(9)).__next__)
    with chainslo.chain(chain, budget=Budget(max_repeats=2)):
        assert [poll() for _ in range(9)] == list(range(9))


@cases.add(runs=[{"outcome": "completed", "model_calls": 3}, {"outcome": "limited"}])
def a_callback_warns_once_or_escalates(chain):
    seen, script = [], [calls("search", query="a")] * 2 + [says()]
    with chainslo.chain(chain, budget=Budget(max_model_calls=1, on_exceeded=seen.append)):
        looping_agent(*script).invoke(QUESTION)
    assert [(e.cap, e.limit, e.used, e.chain) for e in seen] == [("max_model_calls", 1, 1, chain)]

    def escalate(error):
        raise error

    budget = Budget(max_model_calls=1, on_exceeded=escalate)
    with pytest.raises(BudgetExceeded), chainslo.chain(chain, budget=budget):
        looping_agent(*script).invoke(QUESTION)


@cases.add(**stopped("max_model_calls", "inner/a", model_calls=2))
def a_nested_chains_budget_caps_only_that_part(chain):
    with chainslo.chain(chain):
        with (
            pytest.raises(BudgetExceeded),
            chainslo.chain("inner", budget=Budget(max_model_calls=1)),
        ):
            line(first=asks(model()), a=asks(model())).invoke({})
        model().invoke("still allowed")


@cases.add(runs=[{"outcome": "completed"}, stopped("max_tokens", "next")])
def an_answer_that_goes_over_is_kept_and_only_what_follows_is_refused(chain):
    with chainslo.chain(chain, budget=Budget(max_tokens=1)):
        chainslo.record_model_call("m", input_tokens=2)
    with chainslo.chain(chain, budget=Budget(max_tokens=1)):
        chainslo.record_model_call("m", input_tokens=2)
        with pytest.raises(BudgetExceeded), chainslo.step("next"):
            pytest.fail("the step ran")


test_case = cases.test()


def test_the_default_budget_is_per_run_and_a_chains_own_replaces_it(wire):
    chainslo.instrument(budget=Budget(max_model_calls=1))
    one, two = line(a=asks(model())), line("two", a=asks(model()), b=asks(model()))
    one.invoke({})
    one.invoke({})
    with pytest.raises(BudgetExceeded, match=r"chain 'two' reached max_model_calls=1 \(used 1\)"):
        list(two.stream({}))
    with chainslo.chain("generous", budget=Budget(max_model_calls=2)):
        two.invoke({})
    outcomes = [span["chainslo.outcome"] for span in wire.spans("attempt")]
    assert outcomes == ["completed", "completed", "limited", "completed"]


def test_warn_only_logs(wire, caplog):
    with chainslo.chain("c", budget=Budget(max_model_calls=0, on_exceeded="warn")):
        line(a=asks(model()), b=asks(model())).invoke({})
    assert caplog.messages == ["chainslo: chain 'c' reached max_model_calls=0 (used 0)"]


def test_a_cost_cap_says_which_calls_it_cannot_count(wire, caplog):
    with chainslo.chain("c", budget=Budget(max_cost_usd=1)):
        for _ in range(2):
            chainslo.record_model_call("my-finetune", input_tokens=10**9)
            chainslo.record_model_call("gpt-4o-mini")
    no_price, no_usage = caplog.messages
    assert "'my-finetune' has no price" in no_price
    assert "'gpt-4o-mini' reported no usage" in no_usage


def test_a_cost_cap_without_the_prices_extra_says_so(monkeypatch, caplog):
    monkeypatch.setattr(_budget, "catalogue", lambda: None)
    Budget(max_cost_usd=1)
    assert "chainslo[prices]" in caplog.text


@pytest.mark.parametrize(
    ("prices", "name", "provider", "dollars"),
    [
        ({}, "gpt-4o-mini", "openai", 0.6 * 0.15 + 0.4 * 0.075 + 0.6),
        ({}, "openai/gpt-4o-mini", "some-gateway", 0.6 * 0.15 + 0.4 * 0.075 + 0.6),
        ({"m": {"input": 10, "output": 20, "cache_read": 1}}, "m", None, 6 + 0.4 + 20),
        ({"gpt-4o-mini": {"input": 10, "output": 20}}, "gpt-4o-mini", "openai", 30),
    ],
)
def test_prices(prices, name, provider, dollars):
    usage = _budget.Usage(10**6, 10**6, cache_read_tokens=400_000)
    cost = _budget.price(prices, [name], provider or "", time.time_ns(), usage)
    assert cost.nanodollars / 1e9 == pytest.approx(dollars)


@pytest.mark.parametrize(
    ("caps", "message"),
    [
        ({"max_cost_usd": -1}, "max_cost_usd must be 0 or more"),
        ({"max_seconds": float("nan")}, "max_seconds must be 0 or more"),
        ({"max_tokens": "10"}, "max_tokens must be an int or a float"),
        ({"max_repeats": 0}, "max_repeats must be 1 or more"),
        ({"max_calls_per_tool": 3}, "max_calls_per_tool must be a dict"),
        ({"prices": {"m": {"input": 1, "ouput": 2}}}, "needs 'input' and 'output'"),
        ({"on_exceeded": "ignore"}, "on_exceeded must be 'raise', 'warn' or a function"),
        ({"on_exceeded": asyncio.sleep}, "cannot be awaited"),
    ],
)
def test_a_bad_budget_names_its_fault(caps, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Budget(**caps)


def test_the_error_survives_a_task_queue():
    error = pickle.loads(pickle.dumps(BudgetExceeded("max_calls_per_tool", 2, 2, "c", "search")))
    assert str(error) == "chain 'c' reached max_calls_per_tool['search']=2 (used 2)"
