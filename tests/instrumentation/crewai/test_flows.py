import asyncio

import pytest
from crewai.flow import (
    Flow,
    HumanFeedbackPending,
    human_feedback,
    listen,
    or_,
    persist,
    start,
)
from crewai.flow.persistence import SQLiteFlowPersistence

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.crewai.flows import Approval, Publishing, Reviewer, Routed, hazards
from tests.instrumentation.crewai.scripts import (
    agent,
    model,
    pipeline,
    search,
    solo,
    use,
)

cases = Cases()

PUBLISHED = {"outcome": "completed", "attempts": 1, "steps": ["draft", "edit"], "model_calls": 2}


def around(chain, work):
    """A flow whose one method, `work`, calls this function."""

    class Around(Flow):
        @start()
        def work(self):
            return work()

    return Around(name=chain)


@cases.add(runs=[PUBLISHED] * 2)
def one_flow_kicked_off_twice(chain):
    flow = Publishing(name=chain)
    assert [flow.kickoff(), flow.kickoff()] == ["done", "done"]


@cases.add(runs=[PUBLISHED] * 3)
async def under_an_event_loop(chain):
    assert await Publishing(name=chain).kickoff_async() == "done"
    assert await Publishing(name=chain, suppress_flow_events=True).akickoff() == "done"
    assert Publishing(name=chain).kickoff() == "done"


@cases.add(runs=[PUBLISHED] * 2)
async def streamed(chain):
    assert list(Publishing(name=chain, stream=True).kickoff())
    assert [frame async for frame in await Publishing(name=chain, stream=True).kickoff_async()]


@cases.add(outcome="completed")
def a_flow_is_named_after_its_class(chain):
    type(Flow)(
        chain, (Flow,), {"go": start()(lambda self: None), "__module__": __name__}
    )().kickoff()


@cases.add(outcome="failed", stopped_at="edit", error_type="ZeroDivisionError")
def a_method_that_raises(chain):
    hazards["edit"] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        Publishing(name=chain).kickoff()


@cases.add(outcome="failed", stopped_at="breaks", steps={"breaks:failed", "waits:cancelled"})
def a_cancelled_sibling_is_not_blamed(chain):
    class Parallel(Flow):
        @start()
        async def waits(self):
            await asyncio.Event().wait()

        @start()
        async def breaks(self):
            await asyncio.sleep(0)
            raise KeyError

    with pytest.raises(KeyError):
        Parallel(name=chain).kickoff()


class Stuck(Flow):
    @start()
    def first(self):
        pass

    @listen(first)
    async def second(self):
        await asyncio.Event().wait()


async def leave_at(flow, type, method=None):
    stream = flow.astream()
    async for frame in stream:
        if frame.type == type and frame.data.get("method_name") == method:
            break
    await stream.aclose()


@cases.add(outcome="cancelled", stopped_at="second", steps=["first", "second:cancelled"])
async def leaving_the_stream_while_work_remains(chain):
    await leave_at(Stuck(name=chain), "method_execution_started", "second")


@cases.add(outcome="completed")
async def leaving_the_stream_at_its_result(chain):
    await leave_at(Publishing(name=chain), "flow_finished")


@cases.add(outcome="waiting", stopped_at="review")
async def leaving_the_stream_at_a_pause(chain):
    await leave_at(Approval(name=chain), "flow_paused", "review")


@cases.add(outcome="limited", cap="max_method_calls", stopped_at="decide")
def a_loop_that_reaches_max_method_calls(chain):
    with pytest.raises(RecursionError):
        Routed(name=chain, max_method_calls=2).kickoff({"label": "again"})


@cases.add(outcome="limited", cap="max_method_calls", error_type="RecursionError")
async def crewai_replaces_that_error_under_an_event_loop(chain):
    with pytest.raises(RuntimeError, match="running event loop"):
        Routed(name=chain, max_method_calls=2).kickoff({"label": "again"})


@cases.add(outcome="failed", error_type="RecursionError", stopped_at="work")
def the_users_own_recursion_is_no_cap(chain):
    def recurse():
        raise RecursionError("maximum recursion depth exceeded")

    with pytest.raises(RuntimeError):
        around(chain, recurse).kickoff()


class Race(Flow):
    def attempt(self, name):
        if name in self.state["failing"]:
            raise KeyError(name)

    @start()
    def begin(self):
        pass

    @listen(begin)
    async def left(self):
        self.attempt("left")

    @listen(begin)
    async def right(self):
        self.attempt("right")

    @listen(or_(left, right))
    async def finish(self):
        self.attempt("finish")


@cases.add(outcome="completed")
def a_race_that_one_listener_loses(chain):
    Race(name=chain).kickoff({"failing": ["left"]})


@cases.add(runs=[{"outcome": "failed", "error_type": "KeyError"}] * 2)
def crewai_swallows_errors_in_and_after_a_race(chain):
    Race(name=chain).kickoff({"failing": ["left", "right"]})
    Race(name=chain).kickoff({"failing": ["right", "finish"]})


@cases.add(
    outcome="completed",
    steps=["work", "work/team", "work/team/research", "work/team/write"],
    model_calls=2,
)
def a_crew_in_a_flow(chain):
    around(chain, pipeline("team").kickoff).kickoff()


@cases.add(outcome="completed", steps=["work", "work/Writer"], models=["work/Writer"])
def a_lone_agent_in_a_flow(chain):
    around(chain, lambda: agent().kickoff("Hello")).kickoff()


@cases.add(outcome="failed", stopped_at="work/write", error_type="KeyError")
def an_unnamed_crew_fails_in_a_flow(chain):
    with pytest.raises(KeyError):
        around(chain, solo(None, model(KeyError()), max_retry_limit=0).kickoff).kickoff()


@cases.add(outcome="failed", ending="no_model_answer", model_errors=2)
def a_method_handles_the_errors_of_its_crew_and_its_model(chain):
    def work():
        with pytest.raises(KeyError):
            solo("team", model(KeyError()), max_retry_limit=0).kickoff()
        with pytest.raises(KeyError):
            model(KeyError()).call("Hello")

    around(chain, work).kickoff()


@cases.add(outcome="limited", cap="max_iter", stopped_at="work/team/write")
def a_forced_answer_in_a_flow(chain):
    team = solo("team", model(use("search", query="x"), "a guess"), tools=[search], max_iter=1)
    around(chain, team.kickoff).kickoff()


@cases.add(runs=[{"outcome": "completed", "model_calls": 1}] * 2)
def each_turn_of_a_conversation_is_a_run(chain):
    partner = agent(role=chain, conversational=True)
    partner.handle_turn("Hello")
    partner.handle_turn("Again")


def pause(flow):
    pending = flow.kickoff()
    assert isinstance(pending, HumanFeedbackPending)
    return pending.context.flow_id


@cases.add(outcome="waiting", stopped_at="review", error_type=None, conversation_id="order-7")
def a_pause_names_the_flow_to_resume(chain):
    assert isinstance(Approval(name=chain).kickoff({"id": "order-7"}), HumanFeedbackPending)


RESUMED = {
    "outcome": "completed",
    "attempts": 2,
    "steps": ["draft", "review:waiting", "review", "publish"],
    "model_calls": 2,
}


@cases.add(**RESUMED)
def a_pause_and_a_resume(chain):
    flow_id = pause(Approval(name=chain))
    assert Approval.from_pending(flow_id, name=chain).resume("yes") == "yes"


@cases.add(outcome="completed", attempts=2)
async def an_async_resume(chain):
    pending = await Approval(name=chain).kickoff_async()
    await Approval.from_pending(pending.context.flow_id, name=chain).resume_async("yes")


@cases.add(outcome="failed", attempts=2, stopped_at="publish")
def a_failure_after_the_resume(chain):
    flow_id = pause(Approval(name=chain))
    hazards["publish"] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        Approval.from_pending(flow_id, name=chain).resume("yes")


@cases.add(outcome="completed", attempts=3, model_calls=2)
def a_revision_and_then_a_rejection(chain):
    llm = model("revise", "rejected", native=False)

    class Revising(Flow):
        @start()
        def draft(self):
            pass

        @listen(or_(draft, "revise"))
        @human_feedback(message="Good?", emit=["revise", "rejected"], llm=llm, provider=Reviewer())
        def review(self):
            return "the draft"

    flow_id = pause(Revising(name=chain))
    for feedback in ("Shorter", "No"):
        flow = Revising.from_pending(flow_id, name=chain)
        flow.pending_feedback.llm = llm  # CrewAI would rebuild it from its name
        flow.resume(feedback)


@cases.add(outcome="completed", attempts=1, steps=["review"])
def feedback_that_comes_at_once_is_no_pause(chain):
    class Prompt:
        def request_feedback(self, context, flow):
            return "fine"

    class Asking(Flow):
        @start()
        @human_feedback(message="Good?", provider=Prompt())
        def review(self):
            return "the draft"

    Asking(name=chain).kickoff()


@cases.add(runs=[])
def a_resume_with_nothing_pending_is_no_run(chain):
    with pytest.raises(ValueError, match="No pending feedback"):
        Approval(name=chain).resume("yes")


@cases.add(runs=[{"outcome": "cancelled"}, {"outcome": "completed", "attempts": 2}])
def new_input_replaces_a_pause(chain):
    first = Approval(name=chain)
    flow_id = pause(first)
    Approval(name=chain, persistence=first.persistence).kickoff({"id": flow_id})
    Approval.from_pending(flow_id, name=chain).resume("yes")


def restart(chain):
    @persist()
    class Saved(Flow):
        @start()
        def count(self):
            self.state["runs"] = self.state.get("runs", 0) + 1
            return self.state["runs"]

    return Saved(name=chain).kickoff({"id": chain})


@cases.add(runs=[{"outcome": "completed", "attempts": 1}] * 2)
def a_persisted_restart_is_a_new_run(chain):
    assert [restart(chain), restart(chain)] == [1, 2]


@cases.add(runs=[{"outcome": "failed"}, {"outcome": "completed", "steps": ["draft", "edit"]}])
def a_restart_of_the_same_object_counts_the_methods_it_skips(chain):
    flow = Publishing(name=chain, persistence=SQLiteFlowPersistence())
    hazards["edit"] = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        flow.kickoff()
    flow.kickoff({"id": flow.flow_id})


@cases.add(outcome="completed", attempts=2)
def a_restart_continues_the_run_whose_id_the_user_gives(chain):
    for _ in range(2):
        with chainslo.chain(chain, run_id="order-7"):
            restart(chain)


@cases.add(**RESUMED)
def a_pause_and_a_resume_inside_chain(chain):
    with chainslo.chain(chain):
        flow_id = pause(Approval())
    with chainslo.chain(chain):
        Approval.from_pending(flow_id).resume("yes")


test_case = cases.test()
