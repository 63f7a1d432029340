"""Crews and flows that return normally: the healthy ones first, then their quiet endings."""

import itertools
import json

import pytest
from crewai import PlanningConfig
from crewai.flow import Flow, and_, listen, router, start
from crewai.tools import tool
from crewai.tools.tool_failure import ToolFailure
from pydantic import BaseModel

from chainslo import BudgetExceeded
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.clients import openai
from tests.instrumentation.crewai.flows import Routed
from tests.instrumentation.crewai.scripts import (
    agent,
    capped,
    crew,
    model,
    post_to_slack,
    run_with_tools,
    search,
    solo,
    task,
    use,
    write_use,
)
from tests.instrumentation.provider import chunks, completion, provider

cases = Cases()

SOUND = {"outcome": "completed", "ending": None}
ANSWER = "The refund was sent this morning, and should arrive within three working days."
CUT_OFF = completion("The refund was sent this morning, and should", "length")


def ended(outcome, ending, **fields):
    return {"outcome": outcome, "ending": ending, "error_type": ending, **fields}


class Verdict(BaseModel):
    valid: bool


def returning(result, **options):
    @tool("status", **options)
    def status() -> object:
        """Look it up."""
        return result() if callable(result) else result

    return status


def ask_status(chain, result, **options):
    """Once with a native tool call, and once in prose."""
    for ask in (use, write_use):
        tools = [returning(result, **options)]
        run_with_tools(chain, ask("status"), tools=tools, native=ask is use)


def flow_of(chain, work):
    class Around(Flow):
        @start()
        def run(self):
            return work()

    return Around(name=chain)


# Healthy runs


@cases.add(runs=[{**SOUND, "tools": ["status"], "model_calls": 1}] * 2)
def a_tools_result_is_the_answer(chain):
    ask_status(chain, {"shipped": True, "error": None}, result_as_answer=True)


@cases.add(**SOUND)
def a_flow_returns_nothing_after_a_call_in_prose_that_ran(chain):
    tools = [returning("shipped", result_as_answer=True)]
    team = solo("team", model(write_use("status"), native=False), tools=tools)
    flow_of(chain, lambda: team.kickoff() and None).kickoff()


@cases.add(runs=[{"outcome": "completed", "tool_errors": 1, "tools": ["status"]}] * 2)
def a_log_search_that_finds_an_error(chain):
    ask_status(chain, "Error: disk full, at 03:12", result_as_answer=True)


@cases.add(**SOUND)
def an_agent_posts_and_then_says_nothing(chain):
    llm = model(write_use("post_to_slack", text="hi"), "Final Answer:", native=False)
    agent(llm, chain, tools=[post_to_slack]).kickoff("Post it")


@cases.add(runs=[{"outcome": "completed"}] * 3)
def a_bad_reply_that_is_made_up_for(chain):
    solo(chain, model("", ANSWER)).kickoff()
    draft = task("draft", agent(model(write_use("search", query="x")), "A", tools=[search]))
    crew(chain, draft, task("write", agent(model(ANSWER)))).kickoff()
    with provider(CUT_OFF) as api:
        draft = task("draft", agent(openai(api.url), "A"))
        crew(chain, draft, task("write", agent(model(ANSWER)))).kickoff()


@cases.add(runs=[SOUND, {"outcome": "completed", "ending": "last_model_error"}])
def a_title_that_is_cut_off_or_fails_beside_a_good_answer(chain):
    def titled(llm):
        def add_title(output):
            try:
                llm.call("A title")
            except ConnectionError:
                llm.model = "down"
            return output

        write = task("write", agent(model(ANSWER)))
        crew(chain, write, after_kickoff_callbacks=[add_title]).kickoff()

    with provider(completion("Refund sent and", "length")) as api:
        titled(openai(api.url))
    titled(model(ConnectionError()))


@cases.add(**SOUND)
def a_one_token_classifier(chain):
    with provider(completion("spam", "length")) as api:
        solo(chain, openai(api.url, max_tokens=1)).kickoff()


@cases.add(**SOUND)
def extraction_by_tool_call(chain):
    schema = {"type": "function", "function": {"name": "Verdict", "parameters": {}}}
    flow_of(chain, lambda: model(use("Verdict", valid=True)).call("Judge", [schema])).kickoff()


@cases.add(runs=[SOUND] * 3)
def structured_output_that_parses_is_converted_or_is_not_handed_back(chain):
    def judge(name, *replies, **options):
        worker = agent(model(*replies, native=False))
        return crew(name, task("judge", worker, output_pydantic=Verdict, **options)).kickoff()

    assert judge(chain, '{"valid": true}', guardrail=lambda output: (True, output)).pydantic
    assert judge(chain, "It is valid", '{"valid": true}').pydantic
    flow_of(chain, lambda: judge("team", "It is valid").raw).kickoff()


@cases.add(**SOUND, tool_calls=7)
def six_polls_and_then_done(chain):
    states = iter(["pending"] * 6 + ["done"])
    polls = [use("status"), use("status", again=True)] * 3
    tools = [returning(lambda: next(states))]
    run_with_tools(chain, *polls, use("status"), tools=tools)


# Quiet endings


@cases.add(runs=[ended("failed", "broken_tool_call", stopped_tool="post_to_slack")] * 3)
def a_call_in_the_answer_that_never_ran(chain):
    written = write_use("Post to Slack", text="hi")
    run_with_tools(chain, written)
    run_with_tools(chain, f"Final Answer: {written.partition(chr(10))[2]}", native=False)
    flow_of(chain, lambda: run_with_tools("team", written).raw).kickoff()


@cases.add(runs=[ended("failed", "empty_answer", stopped_at="write")] * 2)
def a_last_task_that_says_nothing(chain):
    solo(chain, model(" \n")).kickoff()
    silent = task("write", agent(model("Final Answer:", native=False)))
    assert crew(chain, task("research", agent(role="A")), silent).kickoff().raw == "done"


@cases.add(runs=[ended("failed", "missing_output")] * 4)
def prose_in_place_of_structured_output(chain):
    def judge(name, **output):
        return crew(name, task("judge", agent(model("Valid", native=False)), **output))

    judge(chain, output_pydantic=Verdict).kickoff()
    judge(chain, output_json=Verdict).kickoff()
    flow_of(chain, judge("team", output_pydantic=Verdict).kickoff).kickoff()
    agent(model("Valid", native=False), chain).kickoff("Judge", response_format=Verdict)


@cases.add(runs=[ended("failed", "tool_error_as_answer", stopped_tool="status")] * 2)
def a_tools_error_is_the_answer(chain):
    ask_status(chain, {"status": "error"}, result_as_answer=True)


@cases.add(runs=[{**SOUND, "tools": ["status:failed"], "tool_errors": 1}] * 4)
def an_error_that_a_tool_returns_is_a_failed_call(chain):
    ask_status(chain, {"error": ValueError()})
    ask_status(chain, ValueError("no such order"))


@cases.add(runs=[{**SOUND, "tool_errors": 0}] * 4, rules={"tool_results_ok": ["status"]})
def a_tool_that_reports_on_errors_fails_only_by_raising(chain):
    ask_status(chain, {"status": "error"}, result_as_answer=True)
    ask_status(chain, ToolFailure(message="the build is red"))


@cases.add(runs=[ended("limited", "answer_cut_off", stopped_at="write")] * 2)
def an_answer_cut_off_after_a_long_thought_or_before_a_long_summary(chain):
    thought = f"Thought: {'Let me see. ' * 20}\nFinal Answer: The refund was"
    summary = [lambda output: model("A summary. " * 20).call("Sum up") and output]
    with provider(completion(thought, "length"), CUT_OFF) as api:
        solo(chain, openai(api.url)).kickoff()
        write = task("write", agent(openai(api.url)))
        crew(chain, write, after_kickoff_callbacks=summary).kickoff()


@cases.add(runs=[SOUND, *[ended("failed", "broken_answer")] * 2])
def a_stream_that_is_whole_breaks_off_or_ends_in_an_error(chain):
    whole = chunks("The refund", " was")
    with provider(whole, whole[:2], completion("The refund was", "error")) as api:
        for streams in (True, True, False):
            solo(chain, openai(api.url, stream=streams)).kickoff()


# Flows


class Retrying(Flow):
    @start("retry")
    def work(self):
        pass

    @router(work)
    def check(self):
        return "retry" if self.state["verdict"] == "bad" else self.state["verdict"]


@cases.add(runs=[SOUND] * 3)
def a_label_that_ends_the_flow_on_purpose(chain):
    Retrying(name=chain).kickoff({"verdict": "shipped"})
    for label in ("done", None):
        Routed(name=chain).kickoff({"label": label})


@cases.add(
    runs=[ended("incomplete", "dead_end", stopped_at=at) for at in ("check", "decide", "decide")]
)
def a_label_that_names_nothing(chain):
    Retrying(name=chain).kickoff({"verdict": "rerty"})
    for label in ("Send", "I would escalate this"):
        Routed(name=chain).kickoff({"label": label})


class Joined(Flow):
    @start()
    def fetch(self):
        pass

    @router(fetch)
    def review(self):
        return self.state["label"]

    @listen("price")
    def quote(self):
        pass

    @listen("stock")
    def reserve(self):
        pass

    @listen("refuse")
    def apologise(self):
        pass

    @listen(and_(fetch, quote))
    def offer(self):
        pass

    @listen(and_(quote, reserve))
    def order(self):
        pass


@cases.add(runs=[SOUND, SOUND, ended("incomplete", "dead_end", stopped_at="offer")])
def a_half_filled_join_counts_only_if_no_branch_ended(chain):
    for label in ("price", "refuse", "stock"):
        Joined(name=chain).kickoff({"label": label})


# Agents that plan

STEP = {"step_number": 1, "description": "Look", "tool_to_use": None, "depends_on": []}
PLAN = json.dumps({"plan": "p", "ready": True, "steps": [STEP]})
SEARCHES = [use("search", query=query) for query in "ab"]
LONG = ANSWER * 3


def review(went_well):
    return json.dumps(
        {
            "step_completed_successfully": went_well,
            "key_information_learned": "",
            "remaining_plan_still_valid": went_well,
            "needs_full_replan": not went_well,
        }
    )


def planning(chain, *replies, **config):
    config = PlanningConfig(**{"reasoning_effort": "low", "max_attempts": 1, **config})
    solo(chain, model(PLAN, *replies), tools=[search], planning_config=config).kickoff()


@cases.add(runs=[{"outcome": "completed"}] * 3)
def a_plan_that_is_done_in_time_is_made_anew_or_goes_unreviewed(chain):
    planning(chain, SEARCHES[0], LONG, max_step_iterations=2)
    again = review(False), PLAN.replace('": 1', '": 2'), LONG, review(True), ANSWER
    planning(chain, *SEARCHES, *again, max_step_iterations=2, observe_steps=True)
    planning(chain, LONG, ConnectionError(), observe_steps=True)


@cases.add(
    runs=[
        {"outcome": "limited", "cap": cap, "stopped_at": "write"}
        for cap in ("max_step_iterations", "step_timeout", "max_replans")
    ]
)
def the_caps_of_a_plan(chain):
    planning(chain, *SEARCHES, ANSWER, max_step_iterations=2)
    with pytest.MonkeyPatch.context() as patch:
        started_long_ago = type("Clock", (), {"monotonic": iter([1e-9, *[1e9] * 9]).__next__})
        patch.setattr("crewai.agents.step_executor.time", started_long_ago)
        planning(chain, ANSWER, step_timeout=1)
    planning(chain, "I cannot", review(False), ANSWER, observe_steps=True, max_replans=0)


# Delegation


def delegating(name, *requests):
    replies = itertools.count()
    coworker = agent(model(lambda: f"Draft {next(replies)}"), "Coworker")
    asks = [
        use("delegate_work_to_coworker", task=work, context=f"Round {n}", coworker=who)
        for n, (who, work) in enumerate(requests)
    ]
    lead = agent(model(*asks, "done"), "Lead", allow_delegation=True)
    crew(name, task("write", lead), agents=[lead, coworker]).kickoff()


@cases.add(runs=[{"runaway": True}, {"outcome": "limited", "cap": "max_repeats", "tool_calls": 3}])
def the_same_work_goes_back_and_forth_in_new_words(chain):
    delegating(chain, *[("Coworker", "Fix it")] * 5)
    with capped(chain, max_repeats=3), pytest.raises(BudgetExceeded):
        delegating("team", *[("Coworker", "Fix it")] * 5)


@cases.add(**SOUND, runaway=False, tool_calls=5)
def new_work_for_one_coworker_is_no_loop(chain):
    with capped(chain, max_repeats=3):
        delegating("team", *[("Coworker", f"Chapter {n}") for n in range(5)])


@cases.add(**SOUND, tools=["delegate_work_to_coworker:failed"])
def a_coworker_who_does_not_exist(chain):
    delegating(chain, ("Nobody", "Fix it"))


test_case = cases.test()
