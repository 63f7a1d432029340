"""A workflow's run, as a graph or as a function; its executors; and its checkpoints."""

from typing import Any

from chainslo._frameworks.agent_framework.agents import FRAMEWORK
from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import class_names, clean_name, field
from chainslo._frameworks.kit.saved_runs import STATE_KEY, replace_paused, resume
from chainslo._frameworks.supported import AGENT_FRAMEWORK
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Meaning, Observer, StepScope, current

_PAUSED = "_chainslo_state"
"""The attribute of a workflow that holds its paused run."""
_CONTEXT = "agent_framework._workflows._runner_context:InProcRunnerContext"
_FUNCTIONAL = "agent_framework._workflows._functional"
_RESUMES = "a run that is resumed from a checkpoint counts as a new one"


class _WorkflowRun(AgentObserver):
    _asked_at: str | None = None
    _state = ""

    def __init__(self, call: FunctionCall) -> None:
        workflow, self._given = call.instance, call.kwargs
        is_unnamed = workflow.name == field(workflow, "_generated_name")
        super().__init__(
            FRAMEWORK,
            workflow,
            None if is_unnamed else workflow.name,
            entry_point=clean_name(field(workflow, "start_executor_id") or "workflow"),
            is_agent=False,
            later_calls_recover=False,
            identity_pending=call.kwargs.get("checkpoint_id") is not None,
        )
        self._answer: list[object] = []
        paused = vars(workflow).pop(_PAUSED, None)
        if call.kwargs.get("checkpoint_id") is None:
            (resume if call.kwargs.get("responses") else replace_paused)(self.scope, paused)

    def on_item(self, event: Any) -> None:
        if event.type == "status":
            self._state = event.state.value
        elif event.type == "request_info":
            self._asked_at = clean_name(event.source_executor_id)
        elif event.type == "output" and "AgentResponseUpdate" not in class_names(event.data, ""):
            self._answer = [field(event.data, "text") or event.data]

    def on_return(self, result: Any) -> None:
        if self._state == "IDLE_WITH_PENDING_REQUESTS" or (self._has_left and self._asked_at):
            self.pause(at=self._asked_at)
            vars(self.agent)[_PAUSED] = self.state_to_save()
        elif self._answer:
            self.scope.hand_back(self._answer[0])
        self.scope.end()

    def on_leave(self) -> None:
        if self._answer or self._asked_at or self.is_finished():
            self.on_return(None)
        super().on_leave()

    def is_finished(self) -> bool:
        return self._state.startswith("IDLE")

    def save_in(self, checkpoint: Any) -> None:
        if state := self.state_to_save():
            checkpoint.metadata = {**checkpoint.metadata, STATE_KEY: state}


class _FunctionalRun(_WorkflowRun):
    async def on_start(self, *, is_async: bool) -> None:
        storage = self._given.get("checkpoint_storage") or field(self.agent, "_checkpoint_storage")
        if storage and (wanted := self._given.get("checkpoint_id")) and self.scope.is_outermost:
            try:
                checkpoint = await storage.load(wanted)
            except Exception:
                return  # The workflow's own read raises it.
            resume(self.scope, checkpoint.metadata.get(STATE_KEY))


AGENT_FRAMEWORK.observe("agent_framework:Workflow._run_core", lost="workflows are not recorded")(
    _WorkflowRun
)
AGENT_FRAMEWORK.observe(f"{_FUNCTIONAL}:FunctionalWorkflow._run_core", lazy=True, lost=None)(
    _FunctionalRun
)


@AGENT_FRAMEWORK.observe("agent_framework:Executor.execute", lost="executors are no steps")
def _execute(call: FunctionCall) -> Observer | None:
    parent = current()
    return None if parent is None else Observer(StepScope(parent, clean_name(call.instance.id)))


@AGENT_FRAMEWORK.observe(f"{_FUNCTIONAL}:StepWrapper.__call__", lazy=True, lost=None)
def _step(call: FunctionCall) -> Observer | None:
    parent = current()
    return None if parent is None else Observer(StepScope(parent, clean_name(call.instance.name)))


@AGENT_FRAMEWORK.after(f"{_CONTEXT}.build_checkpoint", lost=_RESUMES)
@AGENT_FRAMEWORK.after(f"{_FUNCTIONAL}:FunctionalWorkflow._build_checkpoint", lazy=True, lost=None)
def _save(call: FunctionCall, checkpoint: Any) -> None:
    if run := _WorkflowRun.nearest():
        run.save_in(checkpoint)


@AGENT_FRAMEWORK.before(f"{_CONTEXT}.apply_checkpoint", lost=_RESUMES)
def _restore(call: FunctionCall) -> None:
    if run := _WorkflowRun.running():
        resume(run.scope, call.argument(0, "checkpoint").metadata.get(STATE_KEY))


@AGENT_FRAMEWORK.classify
def _classify(error: BaseException) -> Meaning | None:
    kinds = class_names(error, "agent_framework")
    if "WorkflowConvergenceException" in kinds:
        return Meaning(Outcome.LIMITED, "max_iterations")
    return Meaning(Outcome.WAITING) if "WorkflowInterrupted" in kinds else None
