"""An agent at work: on a crew's task, on what a coworker delegated, or alone."""

import asyncio
import weakref
from typing import Any

from chainslo._frameworks.crewai import checkpoints, events, outputs
from chainslo._frameworks.kit.fields import clean_name, field
from chainslo._frameworks.supported import CREWAI
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import (
    Failure,
    FunctionCall,
    Invocation,
    Observer,
    Scope,
    current,
    current_or_late,
)

# The agent that CrewAI makes to check a guardrail written in words.
_GUARDRAIL_ROLE = "Guardrail Agent"
_LOST = "a lone agent starts no run"

# An agent that has merely saved a checkpoint looks the same as one that was loaded from it.
_restored: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


class Assignment(Observer):
    """All that an agent does for one task or question, its retries included."""

    cap: str | None = None
    """What forced the answer of the latest try."""
    tool_error: BaseException | Failure | None = None
    """What the latest tool call failed with."""
    response_format: object = None
    """What a lone agent is asked to return."""
    delegation_error: BaseException | None = None
    """What the latest coworker raised. The agent only gets to read it."""

    def __init__(self, scope: Scope, subject: Any, delegator: "Assignment | None" = None) -> None:
        super().__init__(scope)
        self.subject = subject
        """The task, or the lone agent."""
        self._delegator = delegator

    def on_return(self, result: Any) -> None:
        if self.cap is not None:
            self.scope.mark(Outcome.LIMITED, cap=self.cap)
        outputs.note(self.scope, result, self.subject, self.response_format)
        if isinstance(self.scope, Invocation):
            outputs.hand_back(self.scope, result)
        self.scope.end()

    def on_error(self, error: BaseException) -> None:
        if self._delegator is not None:
            self._delegator.delegation_error = error
        self.scope.end(error)


def _role(agent: Any) -> str | None:
    """The role as it was written, before a crew put its inputs in."""
    lost = "a lone agent's name may hold its inputs"
    written = CREWAI.read(agent, "crewai:Agent._original_role", lost=lost)
    return clean_name(written or agent.role) or None


@CREWAI.observe("crewai:Agent.kickoff", lost=_LOST)
def _kickoff(call: FunctionCall) -> Assignment | None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _kickoff_async(call)
    return None  # it returns `kickoff_async`'s coroutine


@CREWAI.observe("crewai:Agent.kickoff_async", lost=_LOST)
def _kickoff_async(call: FunctionCall) -> Assignment | None:
    if checkpoints.will_restore(call, 3):
        return None
    role = _role(agent := call.instance)
    inline = role == _GUARDRAIL_ROLE
    invocation = Invocation(CREWAI.name, role, is_agent=True, inline=inline, identity_pending=True)
    if _restored.pop(id(agent), None) and agent.checkpoint_kickoff_event_id:
        invocation.identify(checkpoints.run_key(agent.checkpoint_kickoff_event_id))
    assignment = Assignment(invocation, agent)
    assignment.response_format = call.argument(1, "response_format")
    return assignment


@CREWAI.observe("crewai.lite_agent:LiteAgent.kickoff", lost=_LOST)
def _kickoff_lite(call: FunctionCall) -> Assignment:
    role = clean_name((agent := call.instance).role) or None
    assignment = Assignment(Invocation(CREWAI.name, role, is_agent=True), agent)
    assignment.response_format = call.argument(1, "response_format") or agent.response_format
    return assignment


@events.on("lite_agent_execution_started")
def _identify(agent: Any, event: Any) -> None:
    work = Assignment.nearest()
    if work is not None and work.subject is agent and isinstance(work.scope, Invocation):
        work.scope.identify(checkpoints.run_key(field(event, "event_id")))


@CREWAI.before("crewai:Agent._restore_runtime", lost=checkpoints.LOST)
def _note_restore(call: FunctionCall) -> None:
    _restored[id(call.instance)] = call.instance


@CREWAI.observe(
    "crewai:Agent.execute_task", "crewai:Agent.aexecute_task", lost="a failed coworker looks fine"
)
def _delegate(call: FunctionCall) -> Assignment | None:
    task, delegator, in_run = call.argument(0, "task"), Assignment.nearest(), current() is not None
    # An agent that has timed out works on, and what it delegates is no new run.
    if delegator is not None and (delegator.subject is task or (not in_run and current_or_late())):
        return None
    invocation = Invocation(CREWAI.name, _role(call.instance), is_agent=True, inline=in_run)
    return Assignment(invocation, task, delegator)


@CREWAI.before(
    "crewai.agents.agent_executor:handle_max_iterations_exceeded",
    "crewai.lite_agent:handle_max_iterations_exceeded",
    lost="an answer forced by max_iter counts as completed",
)
@CREWAI.before(
    "crewai.agents.crew_agent_executor:handle_max_iterations_exceeded",
    "crewai.experimental.agent_executor:handle_max_iterations_exceeded",
    lazy=True,
    lost=None,
)
def _note_forced_answer(call: FunctionCall) -> None:
    if (assignment := Assignment.nearest()) is not None:
        assignment.cap = assignment.cap or "max_iter"
