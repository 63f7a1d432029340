"""Crews and their tasks. Every way to start a crew leads to `kickoff`, `akickoff` or `replay`."""

from typing import Any

from chainslo._frameworks.crewai import checkpoints, events, internals
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.crewai.work import FRAMEWORK, Work, argument, around, nearest, tidy
from chainslo._frameworks.hooks import Hooks
from chainslo._tracker import Invocation, Scope, Step, current

_DEFAULT_NAME = "crew"


def install(hooks: Hooks) -> None:
    for method in ("kickoff", "akickoff"):
        hooks.wrap(f"crewai:Crew.{method}", around(_kickoff), lost=f"{method} starts no run")
    hooks.wrap("crewai:Crew.replay", around(_replay), lost="replay starts no run")
    internals.RUN_TASK.wrap(hooks, around(_run_task))
    internals.RUN_TASK_ASYNC.wrap(hooks, around(_run_task))


class CrewCall(Work):
    scope: Invocation

    def __init__(self, crew: Any, *, is_replay: bool = False) -> None:
        self.crew = crew
        self.steps = {id(task): _step_name(task, n) for n, task in enumerate(crew.tasks, 1)}
        resumed = None if is_replay else getattr(crew, "checkpoint_kickoff_event_id", None)
        self._skips_tasks = is_replay or resumed is not None
        name = tidy(crew.name) if crew.name and crew.name != _DEFAULT_NAME else None
        entry_point = next(iter(self.steps.values()), _DEFAULT_NAME)
        super().__init__(
            Invocation(FRAMEWORK, name, entry_point=entry_point, identity_pending=True)
        )
        if resumed is not None:
            self.scope.identify(checkpoints.run_key(resumed))

    def reach(self, task: Any) -> None:
        """A task is about to run, so any before it that have not run are being skipped."""
        if self._skips_tasks:
            self._skips_tasks = False
            tasks = self.crew.tasks[: list(self.steps).index(id(task))]
            done = [self.steps[id(each)] for each in tasks if each.output is not None]
            checkpoints.replay(self.scope, done)

    def returned(self, result: Any) -> None:
        if self._skips_tasks:  # all of them
            self.scope.discard()
        self.scope.end()


def _step_name(task: Any, position: int) -> str:
    # Never the description, which is a prompt, nor the agent, which a manager replaces.
    return tidy(task.name or "") or f"task_{position}"


def _kickoff(crew: Any, *args: Any, **kwargs: Any) -> Work | None:
    # A streamed crew kicks itself off again once its stream is read.
    if crew.stream or checkpoints.will_restore(argument(args, kwargs, 2, "from_checkpoint")):
        return None
    return CrewCall(crew)


def _replay(crew: Any, *args: Any, **kwargs: Any) -> Work:
    return CrewCall(crew, is_replay=True)


@events.on("crew_kickoff_started")
def _identify(crew: Any, event: Any) -> None:
    if (call := nearest(CrewCall)) is not None and call.crew is crew:
        call.scope.identify(checkpoints.run_key(event.event_id))


def _run_task(task: Any, *args: Any, **kwargs: Any) -> Work:
    call = nearest(CrewCall)
    if call is not None and id(task) in call.steps:
        call.reach(task)
        # Two tasks may share a name, and then neither is a retry of the other.
        step = Step(call.scope, call.steps[id(task)], key=id(task), due_since=call.scope.start)
        return Assignment(step, task)
    name, parent = tidy(task.name or ""), current()
    if parent is None:
        return Assignment(Invocation(FRAMEWORK, name or None, entry_point="task"), task)
    # The tasks that CrewAI makes for itself, as to plan, have no name.
    return Assignment(Step(parent, name, key=id(task)) if name else Scope(parent), task)
