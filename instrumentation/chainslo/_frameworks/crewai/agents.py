"""An agent at work: on a crew's task, on what a coworker delegated, or alone."""

import asyncio
import weakref
from typing import Any

from chainslo._frameworks.crewai import aborts, checkpoints, events, internals
from chainslo._frameworks.crewai.work import (
    FRAMEWORK,
    Function,
    Work,
    argument,
    around,
    nearest,
    tidy,
)
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, Invocation, Scope, current, current_or_late

# The agent that CrewAI makes to check a guardrail written in words.
_GUARDRAIL_ROLE = "Guardrail Agent"

# An agent that has merely saved a checkpoint looks the same as one that was loaded from it.
_restored: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def install(hooks: Hooks) -> None:
    lost = "a lone agent starts no run"
    hooks.wrap("crewai:Agent.kickoff", around(_kickoff), lost=lost)
    hooks.wrap("crewai:Agent.kickoff_async", around(_kickoff_async), lost=lost)
    hooks.wrap("crewai.lite_agent:LiteAgent.kickoff", around(_kickoff_lite), lost=lost)
    for method in ("execute_task", "aexecute_task"):
        hooks.wrap(
            f"crewai:Agent.{method}",
            lambda original: around(_execute)(aborts.closing_events(original)),
            lost="a failed delegation looks successful",
        )
    internals.RESTORE_AGENT.wrap(hooks, _wrap_restore)
    for name in internals.FORCE_ANSWER:
        name.wrap(hooks, _wrap_force_answer)


class Assignment(Work):
    """All that an agent does for one task or question, its retries included."""

    def __init__(self, scope: Scope, task: Any = None) -> None:
        super().__init__(scope)
        self.task = task
        self.cap: str | None = None
        """What forced the answer of the latest try."""
        self.tool_error: BaseException | Failure | None = None
        """What the latest tool call failed with."""
        self.delegation_error: BaseException | None = None
        """What the latest coworker raised. The agent only gets to read it."""

    def returned(self, result: Any) -> None:
        if self.cap is not None:
            self.scope.mark(Outcome.LIMITED, cap=self.cap)
        self.scope.end()


class _Delegation(Assignment):
    def __init__(self, agent: Any, task: Any) -> None:
        self._delegator = nearest(Assignment)
        inline = current() is not None
        super().__init__(Invocation(FRAMEWORK, _role(agent), is_agent=True, inline=inline), task)

    def raised(self, error: BaseException) -> None:
        if self._delegator is not None:
            self._delegator.delegation_error = error
        self.scope.end(error)


class _Question(Assignment):
    scope: Invocation

    def __init__(self, agent: Any) -> None:
        self.agent = agent
        role = _role(agent)
        inline = role == _GUARDRAIL_ROLE
        resumed = _restored.pop(id(agent), None) and agent.checkpoint_kickoff_event_id
        super().__init__(
            Invocation(FRAMEWORK, role, is_agent=True, inline=inline, identity_pending=True)
        )
        if resumed:
            self.scope.identify(checkpoints.run_key(resumed))


def _role(agent: Any) -> str | None:
    """The role as it was written, before a crew put its inputs in."""
    return tidy(internals.ORIGINAL_ROLE.of(agent) or agent.role) or None


def _kickoff(agent: Any, *args: Any, **kwargs: Any) -> Work | None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return _kickoff_async(agent, *args, **kwargs)
    return None  # it returns `kickoff_async`'s coroutine


def _kickoff_async(agent: Any, *args: Any, **kwargs: Any) -> Work | None:
    if checkpoints.will_restore(argument(args, kwargs, 3, "from_checkpoint")):
        return None
    return _Question(agent)


def _kickoff_lite(agent: Any, *args: Any, **kwargs: Any) -> Work:
    return Assignment(Invocation(FRAMEWORK, tidy(agent.role) or None, is_agent=True))


@events.on("lite_agent_execution_started")
def _identify(agent: Any, event: Any) -> None:
    if (question := nearest(_Question)) is not None and question.agent is agent:
        question.scope.identify(checkpoints.run_key(event.event_id))


def _execute(agent: Any, *args: Any, **kwargs: Any) -> Work | None:
    task, assignment = argument(args, kwargs, 0, "task"), nearest(Assignment)
    if assignment is not None and assignment.task is task:
        return None
    # An agent that has timed out works on, and what it delegates is no new run.
    if assignment is not None and current() is None and current_or_late() is not None:
        return None
    return _Delegation(agent, task)


def try_again() -> None:
    """An agent's loop starts over, as after a guardrail's refusal, so its last answer is void."""
    if (assignment := nearest(Assignment)) is not None:
        assignment.cap = None


def _wrap_force_answer(original: Function) -> Function:
    def force_answer(*args: Any, **kwargs: Any) -> Any:
        with guard:
            if (assignment := nearest(Assignment)) is not None:
                assignment.cap = assignment.cap or "max_iter"
        return original(*args, **kwargs)

    return force_answer


def _wrap_restore(original: Function) -> Function:
    def restore(agent: Any, *args: Any, **kwargs: Any) -> Any:
        with guard:
            _restored[id(agent)] = agent
        return original(agent, *args, **kwargs)

    return restore
