"""Crews and their tasks. Every way to start a crew leads to `kickoff`, `akickoff` or `replay`."""

from typing import Any

from chainslo._frameworks.crewai import checkpoints, events, outputs
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.kit.fields import clean_name, field
from chainslo._frameworks.supported import CREWAI
from chainslo._tracker import FunctionCall, Invocation, Observer, Scope, StepScope, current

_DEFAULT_NAME = "crew"


class _CrewCall(Observer):
    scope: Invocation

    def __init__(self, crew: Any, *, is_replay: bool = False) -> None:
        self.crew = crew
        # Never the description, which is a prompt, nor the agent, which a manager replaces.
        self.steps = {
            id(task): clean_name(task.name or "") or f"task_{position}"
            for position, task in enumerate(crew.tasks, 1)
        }
        resumed = None if is_replay else getattr(crew, "checkpoint_kickoff_event_id", None)
        self._skips_tasks = is_replay or resumed is not None
        name = clean_name(crew.name) if crew.name and crew.name != _DEFAULT_NAME else None
        first = next(iter(self.steps.values()), _DEFAULT_NAME)
        super().__init__(Invocation(CREWAI.name, name, entry_point=first, identity_pending=True))
        if resumed is not None:
            self.scope.identify(checkpoints.run_key(resumed))

    def step(self, task: Any) -> StepScope:
        if self._skips_tasks:  # those before the first that runs
            self._skips_tasks = False
            tasks = self.crew.tasks[: list(self.steps).index(id(task))]
            done = [self.steps[id(each)] for each in tasks if each.output is not None]
            checkpoints.replay(self.scope, done)
        # Two tasks may share a name, and then neither is a retry of the other.
        return StepScope(self.scope, self.steps[id(task)], key=id(task), due_since=self.scope.start)

    def on_return(self, result: Any) -> None:
        if self._skips_tasks:  # all of them
            self.scope.discard()
        else:
            outputs.hand_back(self.scope, result)
        self.scope.end()


@CREWAI.observe("crewai:Crew.kickoff", "crewai:Crew.akickoff", lost="a crew starts no run")
def _kickoff(call: FunctionCall) -> _CrewCall | None:
    # A streamed crew kicks itself off again once its stream is read.
    is_deferred = field(call.instance, "stream") or checkpoints.will_restore(call, 2)
    return None if is_deferred else _CrewCall(call.instance)


@CREWAI.observe("crewai:Crew.replay", lost="replay starts no run")
def _replay(call: FunctionCall) -> _CrewCall:
    return _CrewCall(call.instance, is_replay=True)


@events.on("crew_kickoff_started")
def _identify(crew: Any, event: Any) -> None:
    if (call := _CrewCall.nearest()) is not None and call.crew is crew:
        call.scope.identify(checkpoints.run_key(field(event, "event_id")))


@CREWAI.observe(
    "crewai:Task._execute_core", "crewai:Task._aexecute_core", lost="tasks are no steps"
)
def _run_task(call: FunctionCall) -> Assignment:
    task, crew = call.instance, _CrewCall.nearest()
    if crew is not None and id(task) in crew.steps:
        return Assignment(crew.step(task), task)
    name, parent = clean_name(task.name or ""), current()
    if parent is None:
        return Assignment(Invocation(CREWAI.name, name or None, entry_point="task"), task)
    # The tasks that CrewAI makes for itself, as to plan, have no name.
    return Assignment(StepScope(parent, name, key=id(task)) if name else Scope(parent), task)
