import asyncio
import threading

import pytest
from crewai import Agent, Crew, Process, Task
from crewai.lite_agent import LiteAgent
from crewai.project import CrewBase
from crewai.project import crew as crew_method
from crewai.project import task as task_method

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.scripts import (
    agent,
    crew,
    model,
    pipeline,
    search,
    solo,
    task,
    use,
)

cases = Cases()

BOTH_CALLS = {
    "outcome": "completed",
    "attempts": 1,
    "model_calls": 2,
    "input_tokens": 200,
    "output_tokens": 40,
    "unpriced_calls": 0,
}
BOTH_STEPS = {**BOTH_CALLS, "steps": ["research", "write"], "models": ["research", "write"]}


def searching():
    """A model that never gets to an answer, though no two of its calls are the same."""
    return [use("search", query=f"page {n}") for n in range(2)]


@cases.add(**BOTH_STEPS, framework="crewai")
def kickoff(chain):
    assert pipeline(chain).kickoff().raw == "done"


@cases.add(**BOTH_STEPS)
async def kickoff_async(chain):
    assert (await pipeline(chain).kickoff_async()).raw == "done"


@cases.add(**BOTH_STEPS)
async def akickoff(chain):
    assert (await pipeline(chain).akickoff()).raw == "done"


@cases.add(**BOTH_STEPS)
def streamed(chain):
    stream = pipeline(chain, stream=True).kickoff()
    list(stream)
    assert stream.result.raw == "done"


@cases.add(runs=[BOTH_CALLS] * 2)
async def streamed_async(chain):
    for start in (Crew.akickoff, Crew.kickoff_async):
        stream = await start(pipeline(chain, stream=True))
        [chunk async for chunk in stream]
        assert stream.result.raw == "done"


@cases.add(runs=[])
def a_stream_that_is_never_read_runs_nothing(chain):
    pipeline(chain, stream=True).kickoff()


@cases.add(runs=[BOTH_CALLS] * 2)
def each_input_is_a_run(chain):
    assert len(pipeline(chain).kickoff_for_each([{"n": 1}, {"n": 2}])) == 2


@cases.add(runs=[BOTH_CALLS] * 4)
async def each_concurrent_input_is_a_run(chain):
    await pipeline(chain).akickoff_for_each([{"n": 1}, {"n": 2}])
    await pipeline(chain).kickoff_for_each_async([{"n": 1}, {"n": 2}])


@cases.add(runs=[BOTH_CALLS] * 2)
def two_agents_share_a_model_over_two_kickoffs(chain):
    llm = model()
    team = crew(chain, task("research", agent(llm, "Researcher")), task("write", agent(llm)))
    team.kickoff()
    assert team.kickoff().token_usage.total_tokens > 240, "CrewAI's own total is not this run's"


@cases.add(
    outcome="failed",
    stopped_at="write",
    error_type="ConnectionError",
    steps=["research", "write:failed"],
    model_calls=1,
    model_errors=3,
)
def a_model_that_keeps_failing(chain):
    error = ConnectionError("down")
    with pytest.raises(ConnectionError) as raised:
        pipeline(chain, agent(model(error))).kickoff()
    assert raised.value is error


@cases.add(outcome="completed", steps=["write"], model_calls=1, model_errors=2)
def the_agents_own_retry_is_no_failed_step(chain):
    solo(chain, model(ConnectionError(), ConnectionError(), "done")).kickoff()


@cases.add(outcome="failed", stopped_at="write", error_type="EmptyLLMResponseError")
def a_model_that_says_nothing(chain):
    with pytest.raises(ValueError, match="no content"):
        solo(chain, model(""), max_retry_limit=0).kickoff()


@cases.add(outcome="failed", stopped_at=None, error_type="ValueError", steps=[])
def a_missing_input(chain):
    with pytest.raises(ValueError, match="topic"):
        crew(chain, task("write", agent(), "On {topic}")).kickoff({"other": 1})


@cases.add(outcome="failed", stopped_at=None, error_type="ZeroDivisionError")
def a_callback_that_raises_after_the_last_task(chain):
    with pytest.raises(ZeroDivisionError):
        pipeline(chain, after_kickoff_callbacks=[lambda output: 1 / 0]).kickoff()


@cases.add(outcome="completed", steps={"a", "b", "join"}, tools=["search"], model_calls=4)
def async_tasks(chain):
    looks = agent(model(use("search", query="x"), "done"), "A", tools=[search])
    first = task("a", looks, async_execution=True)
    second = task("b", agent(role="B"), async_execution=True)
    crew(chain, first, second, task("join", agent())).kickoff()


@cases.add(outcome="failed", stopped_at="a", steps={"a:failed", "b:cancelled"})
def an_async_task_fails_while_its_sibling_works(chain):
    started, over = threading.Event(), threading.Event()
    fails = agent(model(lambda: started.wait(60) and KeyError()), "A", max_retry_limit=0)
    works = agent(model(lambda: started.set() or (over.wait(60) and "done")), "B")
    tasks = [task("a", fails, async_execution=True), task("b", works, async_execution=True)]
    with pytest.raises(KeyError):
        crew(chain, *tasks, task("join", agent())).kickoff()
    over.set()


def managed(chain, coworker):
    ask = use("delegate_work_to_coworker", task="Look it up", context="None", coworker="Writer")
    return crew(
        chain,
        task("report"),
        agents=[coworker],
        process=Process.hierarchical,
        manager_llm=model(ask, "done"),
    )


@cases.add(
    outcome="completed",
    steps=["report"],
    tools=["delegate_work_to_coworker", "search"],
    models=["report"] * 4,
)
def a_manager_delegates(chain):
    managed(chain, agent(model(use("search", query="x"), "found"), tools=[search])).kickoff()


@cases.add(outcome="completed", tools=["delegate_work_to_coworker:failed"], model_errors=3)
def a_manager_makes_up_for_a_coworker_that_fails(chain):
    managed(chain, agent(model(ConnectionError()))).kickoff()


@cases.add(outcome="completed", tools=["delegate_work_to_coworker:limited", "search", "search"])
def a_manager_makes_up_for_a_coworker_out_of_iterations(chain):
    managed(chain, agent(model(*searching(), "a guess"), tools=[search], max_iter=2)).kickoff()


@cases.add(outcome="completed", steps=["research", "write"], models=["", "research", "write"])
def planning_costs_tokens_but_is_no_step(chain):
    plan = '{"list_of_plans_per_task": [{"task_number": 1, "task": "a", "plan": "b"}]}'
    pipeline(chain, planning=True, planning_llm=model(plan, native=False)).kickoff()


def only_good(output):
    return output.raw == "good", output.raw


@cases.add(outcome="completed", steps=["write"], model_calls=2)
def a_guardrail_retry(chain):
    crew(chain, task("write", agent(model("bad", "good")), guardrail=only_good)).kickoff()


@cases.add(outcome="failed", stopped_at="write", error_type="GuardrailFailed", model_calls=2)
def a_guardrail_that_never_passes(chain):
    write = task("write", agent(model("bad")), guardrails=[only_good], guardrail_max_retries=1)
    with pytest.raises(Exception, match="validation after 1 retries"):
        crew(chain, write).kickoff()


@cases.add(outcome="completed", steps=["write"], models=["write", "write"])
def a_guardrail_in_words_is_no_step(chain):
    llm = model("draft", '{"valid": true}', native=False)
    crew(chain, task("write", agent(llm), guardrail="Be kind")).kickoff()


@cases.add(
    outcome="limited",
    cap="max_iter",
    stopped_at="research",
    steps=["research:limited", "write"],
    models=["research"] * 3 + ["write"],
)
def max_iter_forces_an_answer(chain):
    researcher = agent(model(*searching(), "a guess"), "Researcher", tools=[search], max_iter=2)
    assert crew(chain, task("research", researcher), task("write", agent())).kickoff().raw == "done"


@cases.add(outcome="limited", cap="max_iter")
def a_later_task_of_the_same_name_makes_up_for_nothing(chain):
    forced = agent(model(*searching(), "a guess"), "Researcher", tools=[search], max_iter=2)
    crew(chain, task("write", forced), task("write", agent())).kickoff()


@cases.add(outcome="completed", model_calls=3)
def an_answer_in_the_last_iteration_is_not_forced(chain):
    solo(chain, model(*searching(), "done"), tools=[search], max_iter=3).kickoff()


@cases.add(outcome="completed", steps=["write"], model_calls=4)
def a_guardrail_replaces_a_forced_answer(chain):
    writer = agent(model(*searching(), "a guess", "good"), tools=[search], max_iter=2)
    crew(chain, task("write", writer, guardrail=only_good)).kickoff()


@cases.add(outcome="completed", steps=["write"], tools=["search"], models=["write"] * 2)
def an_agent_with_a_time_limit_works_in_another_thread(chain):
    llm = model(use("search", query="x"), "done")
    solo(chain, llm, tools=[search], max_execution_time=60).kickoff()


@cases.add(
    outcome="limited",
    cap="max_execution_time",
    stopped_at="write",
    steps=["write:limited"],
    tools=["search"],
    input_tokens=200,
)
def a_time_out_whose_thread_works_on_is_still_billed(chain):
    over, threads = threading.Event(), set(threading.enumerate())
    llm = model(lambda: over.wait(60) and use("search", query="x"), "late")
    with pytest.raises(TimeoutError):
        solo(chain, llm, tools=[search], max_execution_time=1).kickoff()
    over.set()
    for thread in set(threading.enumerate()) - threads:
        if thread.name.startswith("ThreadPoolExecutor"):
            thread.join(60)


@cases.add(outcome="limited", cap="max_execution_time", stopped_at="write")
async def an_async_time_out(chain):
    over = threading.Event()
    with pytest.raises(TimeoutError):
        await solo(chain, model(lambda: over.wait(60) and "late"), max_execution_time=1).akickoff()
    over.set()


@cases.add(runs=[{"outcome": "failed", "error_type": "TimeoutError", "stopped_at": "write"}] * 2)
async def the_models_own_time_out_is_no_cap(chain):
    for start in (Crew.akickoff, Crew.kickoff_async):
        with pytest.raises(TimeoutError, match="max_execution_time"):
            await start(solo(chain, model(TimeoutError()), max_execution_time=60))


async def cancel_in_write(chain, start):
    started, over = threading.Event(), threading.Event()
    writer = agent(model(lambda: started.set() or (over.wait(60) and "done")))
    running = asyncio.create_task(start(pipeline(chain, writer)))
    await asyncio.to_thread(started.wait, 60)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    over.set()


@cases.add(outcome="cancelled", stopped_at="write", input_tokens=200)
async def cancelling_akickoff(chain):
    await cancel_in_write(chain, Crew.akickoff)


@cases.add(**BOTH_STEPS)
async def cancelling_kickoff_async_stops_nothing(chain):
    await cancel_in_write(chain, Crew.kickoff_async)


@cases.add(outcome="cancelled", stopped_at="write", input_tokens=200)
async def a_chain_around_it_sees_the_cancellation(chain):
    await cancel_in_write(chain, chainslo.chain(chain)(Crew.kickoff_async))


@cases.add(steps=["first_of_an_unnamed_crew", "task_2", "in-out"])
def names_hold_no_description_or_input(chain):
    worker = agent(role="Expert on {topic}")
    names = ["first_of_an_unnamed_crew", None, "in/out\n"]
    tasks = [task(name, worker, "Write on {topic}") for name in names]
    Crew(agents=[worker], tasks=tasks).kickoff({"topic": chain})
    return "tests:first_of_an_unnamed_crew"


@cases.add(outcome="completed", steps=["summarise"])
def a_crew_class_names_the_chain_and_its_methods_the_steps(chain):
    @CrewBase
    class DigestCrew:
        agents_config = tasks_config = None

        @task_method
        def summarise(self):
            return Task(description="Summarise", expected_output="Text", agent=agent())

        @crew_method
        def crew(self):
            return Crew(agents=self.agents, tasks=self.tasks)

    DigestCrew().crew().kickoff()
    return "DigestCrew"


ALONE = {"outcome": "completed", "steps": [], "model_calls": 1}


@cases.add(runs=[ALONE] * 2)
def a_lone_agent_is_asked_twice(chain):
    alone = agent(role=chain)
    assert [alone.kickoff(question).raw for question in "ab"] == ["done", "done"]


@cases.add(runs=[ALONE] * 3)
async def a_lone_agent_under_an_event_loop(chain):
    for start in (Agent.kickoff, Agent.kickoff_async, Agent.akickoff):
        assert (await start(agent(role=chain), "Hello")).raw == "done"


@cases.add(outcome="limited", cap="max_iter")
def a_lone_agent_out_of_iterations(chain):
    agent(model(*searching(), "a guess"), chain, tools=[search], max_iter=2).kickoff("Hello")


@cases.add(outcome="failed", error_type="GuardrailFailed")
def a_lone_agents_guardrail_never_passes(chain):
    with pytest.raises(ValueError, match="guardrail"):
        agent(role=chain, guardrail=only_good, guardrail_max_retries=1).kickoff("Hello")


@cases.add(**ALONE)
def a_lone_agents_name_holds_no_input(chain):
    expert = agent(role=chain + " on {topic}")
    expert.interpolate_inputs({"topic": "a secret"})
    expert.kickoff("Hello")
    return chain + " on {topic}"


@cases.add(outcome="limited", cap="max_iter", tools=["search"])
def a_lite_agent(chain):
    llm = model('Action: search\nAction Input: {"query": "x"}', "Final Answer: a guess")
    with pytest.warns(FutureWarning, match="LiteAgent"):
        lite = LiteAgent(
            role=chain, goal="Help", backstory="Keen", llm=llm, tools=[search], max_iterations=1
        )
    lite.kickoff("Hello")


@cases.add(runs=[ALONE] * 2)
def a_task_without_a_crew(chain):
    task(chain, agent()).execute_sync()
    agent(role=chain).execute_task(task("write"))


@cases.add(outcome="failed", error_type="ConnectionError", stopped_at="write")
def an_agent_that_plans_swallows_its_models_failure(chain):
    plan = (
        '{"plan": "p", "ready": true, "steps": [{"step_number": 1, "description": "Write",'
        ' "tool_to_use": null, "depends_on": []}]}'
    )
    solo(chain, model(plan, ConnectionError()), planning=True).kickoff()


test_case = cases.test()
