"""Flows and their methods. Every way to run a flow leads to `kickoff_async` or `resume_async`."""

import asyncio
from contextlib import suppress
from typing import Any
from uuid import uuid4

from chainslo._frameworks.crewai import checkpoints, errors, events, outputs, routing
from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.kit.fields import class_names, clean_name, field
from chainslo._frameworks.kit.saved_runs import saved_key, with_key
from chainslo._frameworks.supported import CREWAI
from chainslo._judging.vocabulary import Ending, Outcome
from chainslo._tracker import FunctionCall, Invocation, Observer, StepScope
from chainslo._tracker.spending import SAVED_AS

_FLOW = "crewai.flow.flow:Flow."


class _FlowCall(Observer):
    scope: Invocation
    has_result = False

    def __init__(
        self, flow: Any, key: str | None, skipped: list[str] | None = None, name: str | None = None
    ) -> None:
        self.flow, self.key, self.skipped = flow, key, skipped
        self.errors: dict[str, BaseException | None] = {}
        """How each method last ended."""
        self.results: dict[str, object] = {}
        definition = CREWAI.read(flow, _FLOW + "_definition", lost="a flow has its class's name")
        name = flow.name or name or field(definition, "name") or type(flow).__name__
        super().__init__(Invocation(CREWAI.name, clean_name(name), identity_pending=True))
        if key is not None:
            self.scope.identify(key)

    def on_return(self, result: Any) -> None:
        if self.skipped:  # every method
            self.scope.discard()
        elif not isinstance(result, BaseException) and (method := self._swallowed_failure()):
            self.scope.mark(Outcome.FAILED, error=self.errors[method], at=clean_name(method))
        elif self.scope.is_outermost and not isinstance(result, BaseException):
            self._hand_back(result)
        self.scope.end()

    def _hand_back(self, result: Any) -> None:
        lost = "a resumed flow may seem to have stopped at a join"
        done = CREWAI.read(self.flow, _FLOW + "_completed_methods", (), lost=lost)
        if method := routing.dead_end(self.flow, {*done, *self.errors}, self.results):
            self.scope.end_quietly(Ending.DEAD_END, at=clean_name(method))
        else:
            outputs.hand_back(self.scope, result)

    def _swallowed_failure(self) -> str | None:
        """Where listeners race for an `or_`, CrewAI drops the errors of all that start together."""
        if not (failed := [method for method, error in self.errors.items() if error is not None]):
            return None
        lost = "a listener that fails in a race fails its flow"
        races = CREWAI.read(self.flow, _FLOW + "_build_racing_groups", dict, lost=lost)()
        succeeded = self.errors.keys() - failed
        made_up_for = {method for race in races if race & succeeded for method in race}
        return next((method for method in failed if method not in made_up_for), None)

    def on_error(self, error: BaseException) -> None:
        if not isinstance(error, asyncio.CancelledError):
            # The loop may be that of a flow inside this one, which has named its own method.
            method = errors.looping_method(error)
            self.scope.end(error, at=clean_name(method) if method in self.errors else None)
        elif self.has_result:
            self.on_return(None)
        else:
            self.scope.end(outcome=Outcome.CANCELLED)


class _FlowMethod(Observer):
    def __init__(self, flow_call: _FlowCall, name: str) -> None:
        self.flow_call, self._name = flow_call, name
        skipped, flow_call.skipped = flow_call.skipped, None
        checkpoints.replay(flow_call.scope, map(clean_name, skipped or ()))
        super().__init__(StepScope(flow_call.scope, clean_name(name)))

    def on_return(self, result: Any) -> None:
        self.flow_call.errors[self._name] = None
        # A method's result comes with the id of its event.
        self.flow_call.results[self._name] = result[0] if isinstance(result, tuple) else None
        self.scope.end()

    def on_error(self, error: BaseException) -> None:
        self.scope.end(error)
        if self.scope.outcome in (Outcome.FAILED, Outcome.LIMITED):
            self.flow_call.errors[self._name] = error
        # A pause is saved with the ids of this attempt, which differ after a checkpoint.
        pause = field(error, "context") if self.scope.outcome is Outcome.WAITING else None
        if pause is not None and (key := self.flow_call.key) and key != _key_of(pause):
            pause.metadata = with_key(pause.metadata, key)
        if pause is not None and (spent := self.scope.attempt.spending_to_save()):
            pause.metadata = {**(pause.metadata or {}), SAVED_AS: spent}


def _key_of(pause: Any) -> str | None:
    return saved_key(pause.metadata) or _key(pause.flow_id, field(pause, "execution_uuid"))


def _key(flow_id: str, execution: str | None) -> str | None:
    # A flow's id alone would not do: it stays the same from one kickoff to the next.
    return f"{flow_id}:{execution}" if execution else None


def _call_of(flow: Any) -> _FlowCall | None:
    call = _FlowCall.nearest()
    return call if call is not None and call.flow is flow else None


def _is_internal(flow: Any) -> bool:
    """CrewAI runs an agent's loop, and its memory, as flows."""
    kind = type(flow)
    if hasattr(kind, "is_crewai_internal"):
        return bool(kind.is_crewai_internal)
    return not {"AgentExecutor", "EncodingFlow", "RecallFlow"}.isdisjoint(
        class_names(flow, "crewai.")
    )


def _store_of(flow: Any) -> Any:
    return field(flow, "persistence", "_persistence")


@CREWAI.observe("crewai:Flow.kickoff_async", lost="a flow starts no run")
def _kickoff(call: FunctionCall) -> _FlowCall | None:
    if _is_internal(flow := call.instance):
        # An agent's loop starts over, as after a guardrail's refusal, so its last answer is void.
        if hasattr(flow, "max_iter") and (assignment := Assignment.nearest()) is not None:
            assignment.cap = None
        return None
    # A streamed flow kicks itself off again once its stream is read.
    if flow.stream or checkpoints.will_restore(call, 2):
        return None
    restored = CREWAI.read(flow, _FLOW + "_restored_from_checkpoint", lost=checkpoints.LOST)
    # Given its own id again, a flow that persists also skips what it has done, but is a new run.
    if not (restored or ("id" in (call.argument(0, "inputs") or ()) and _store_of(flow))):
        return _FlowCall(flow, None)
    done = CREWAI.read(flow, _FLOW + "_completed_methods", (), lost="a fork may look incomplete")
    if restored:
        return _FlowCall(flow, _checkpointed_key(flow), sorted(done), checkpoints.saved_flow_name())
    return _FlowCall(flow, None, sorted(done))


def _checkpointed_key(flow: Any) -> str | None:
    """None for a fork, which has a new flow id."""
    starts = checkpoints.recorded_events("flow_started")
    keys = (saved_key(start.fingerprint_metadata) for start in starts)
    return next((key for key in keys if key and key.startswith(f"{flow.flow_id}:")), None)


@CREWAI.observe("crewai:Flow.resume_async", lost="a resume is not recorded")
def _resume(call: FunctionCall) -> _FlowCall | None:
    if (pause := call.instance.pending_feedback) is None:
        return None
    resumed = _FlowCall(call.instance, _key_of(pause))
    resumed.scope.attempt.recall_spending(field(pause.metadata, SAVED_AS))
    return resumed


@events.on("flow_started")
def _identify(flow: Any, event: Any) -> None:
    if (call := _call_of(flow)) is None:
        return
    call.scope.set_conversation(flow.flow_id or None)
    if call.key is None:
        lost = "a resumed flow starts a new run"
        execution = CREWAI.find("crewai.execution:get_execution_uuid", lost=lost)
        call.key = _key(flow.flow_id, execution() if execution else uuid4().hex)
        call.scope.identify(call.key)
        if "id" in (event.inputs or ()) and call.scope.is_outermost:
            _cancel_paused_run(call)
    # A checkpoint holds the events so far, but not the id of the execution.
    if field(flow, "checkpoint") and call.key is not None:
        event.fingerprint_metadata = with_key(event.fingerprint_metadata, call.key)


def _cancel_paused_run(call: _FlowCall) -> None:
    pending = None
    with suppress(Exception):  # no store, or the user's own that fails
        pending = _store_of(call.flow).load_pending_feedback(call.flow.flow_id)
    if pending is not None and (key := _key_of(pending[1])) is not None:
        call.scope.cancel_paused_run(call.scope.trace_id_of(key))


@events.on("flow_finished")
def _note_result(flow: Any, event: Any) -> None:
    if (call := _call_of(flow)) is not None:
        call.has_result = True


@CREWAI.observe(_FLOW + "_execute_method", lost="flow methods are not recorded as steps")
def _run_method(call: FunctionCall) -> _FlowMethod | None:
    flow_call = _call_of(call.instance)
    return _FlowMethod(flow_call, str(call.argument(0, "method_name"))) if flow_call else None


@CREWAI.observe(_FLOW + "_finalize_human_feedback", lost="a paused method never completes")
def _apply_feedback(call: FunctionCall) -> _FlowMethod | None:
    """On a resume this is all that remains of the method that paused."""
    method = _FlowMethod.nearest()
    return None if method and method.flow_call.flow is call.instance else _run_method(call)
