"""Flows and their methods. Every way to run a flow leads to `kickoff_async` or `resume_async`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from chainslo._frameworks.crewai import agents, checkpoints, errors, events, internals
from chainslo._frameworks.crewai.work import FRAMEWORK, Work, argument, around, nearest, tidy
from chainslo._frameworks.hooks import Hooks
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Invocation, Step

# Where a run's key is saved for a later attempt, when CrewAI keeps nothing that would do.
_RUN_KEY = "chainslo_run"

_execution_uuid: Callable[[], str | None] | None = None


def install(hooks: Hooks) -> None:
    global _execution_uuid
    _execution_uuid = internals.EXECUTION_UUID.find()
    hooks.wrap("crewai:Flow.kickoff_async", around(_kickoff), lost="a flow starts no run")
    hooks.wrap("crewai:Flow.resume_async", around(_resume), lost="a resume is not recorded")
    internals.RUN_METHOD.wrap(hooks, around(_run_method))
    internals.APPLY_FEEDBACK.wrap(hooks, around(_apply_feedback))


class FlowCall(Work):
    scope: Invocation

    def __init__(self, flow: Any, key: str | None, done: list[str] | None = None) -> None:
        self.flow = flow
        self.key = key
        self.has_result = False
        self.errors: dict[str, BaseException | None] = {}
        """How each method last ended."""
        self._skipped = done
        definition = internals.DEFINITION.of(flow)
        name = flow.name or getattr(definition, "name", None) or type(flow).__name__
        super().__init__(Invocation(FRAMEWORK, tidy(name), identity_pending=True))
        if key is not None:
            self.scope.identify(key)

    def step(self, method: str) -> Work:
        skipped, self._skipped = self._skipped, None
        checkpoints.replay(self.scope, map(tidy, skipped or ()))
        return _Method(self, method)

    def returned(self, result: Any) -> None:
        if self._skipped:  # every method
            self.scope.discard()
        elif not isinstance(result, BaseException) and (method := self._swallowed_failure()):
            self.scope.mark(Outcome.FAILED, error=self.errors[method], at=tidy(method))
        self.scope.end()

    def _swallowed_failure(self) -> str | None:
        """Where listeners race for an `or_`, CrewAI drops the errors of all that start together."""
        failed = [method for method, error in self.errors.items() if error is not None]
        if not failed:
            return None
        succeeded = self.errors.keys() - failed
        races = internals.RACES.of(self.flow, dict)()
        made_up_for = {method for race in races if race & succeeded for method in race}
        return next((method for method in failed if method not in made_up_for), None)

    def raised(self, error: BaseException) -> None:
        if not isinstance(error, asyncio.CancelledError):
            # The loop may be that of a flow inside this one, which has named its own method.
            method = errors.looping_method(error)
            self.scope.end(error, at=tidy(method) if method in self.errors else None)
        elif self.has_result:
            self.returned(None)
        else:
            self.scope.end(outcome=Outcome.CANCELLED)


class _Method(Work):
    def __init__(self, call: FlowCall, name: str) -> None:
        self.call, self._name = call, name
        super().__init__(Step(call.scope, tidy(name)))

    def returned(self, result: Any) -> None:
        self.call.errors[self._name] = None
        self.scope.end()

    def raised(self, error: BaseException) -> None:
        self.scope.end(error)
        outcome = self.scope.verdict.outcome if self.scope.verdict else None
        if outcome in (Outcome.FAILED, Outcome.LIMITED):
            self.call.errors[self._name] = error
        # A pause is saved with the ids of this attempt, which differ after a checkpoint.
        pause = getattr(error, "context", None) if outcome is Outcome.WAITING else None
        if pause is not None and self.call.key not in (None, _key_of(pause)):
            pause.metadata = {**pause.metadata, _RUN_KEY: self.call.key}


def _key_of(pause: Any) -> str | None:
    return pause.metadata.get(_RUN_KEY) or _key(pause.flow_id, pause.execution_uuid)


def _key(flow_id: str, execution: str | None) -> str | None:
    # A flow's id alone would not do: it stays the same from one kickoff to the next.
    return f"{flow_id}:{execution}" if execution else None


def _is_internal(flow: Any) -> bool:
    return bool(getattr(type(flow), "is_crewai_internal", False))


def _kickoff(flow: Any, *args: Any, **kwargs: Any) -> Work | None:
    if _is_internal(flow):
        if hasattr(flow, "max_iter"):
            agents.try_again()
        return None
    # A streamed flow kicks itself off again once its stream is read.
    if flow.stream or checkpoints.will_restore(argument(args, kwargs, 2, "from_checkpoint")):
        return None
    restored = internals.IS_RESTORED.of(flow)
    # Given its own id again, a flow that persists also skips what it has done, but is a new run.
    restarted = "id" in (argument(args, kwargs, 0, "inputs") or ()) and flow.persistence is not None
    done = sorted(internals.COMPLETED_METHODS.of(flow, ())) if restored or restarted else None
    return FlowCall(flow, _checkpointed_key(flow) if restored else None, done)


def _checkpointed_key(flow: Any) -> str | None:
    """None for a fork, which has a new flow id."""
    starts = checkpoints.recorded_events("flow_started")
    keys = ((start.fingerprint_metadata or {}).get(_RUN_KEY, "") for start in starts)
    return next((key for key in keys if key.startswith(f"{flow.flow_id}:")), None)


def _resume(flow: Any, *args: Any, **kwargs: Any) -> Work | None:
    pause = flow.pending_feedback
    return None if pause is None else FlowCall(flow, _key_of(pause))


def _call_of(flow: Any) -> FlowCall | None:
    call = None if _is_internal(flow) else nearest(FlowCall)
    return call if call is not None and call.flow is flow else None


@events.on("flow_started")
def _identify(flow: Any, event: Any) -> None:
    if (call := _call_of(flow)) is None:
        return
    call.scope.set_conversation(flow.flow_id or None)
    if call.key is None:
        call.key = _key(flow.flow_id, _execution_uuid() if _execution_uuid else None)
        call.scope.identify(call.key)
        if "id" in (event.inputs or ()) and call.scope.speaks_for_run:
            _cancel_paused_run(call)
    # A checkpoint holds the events so far, but not the id of the execution.
    if flow.checkpoint and call.key is not None:
        event.fingerprint_metadata = {**(event.fingerprint_metadata or {}), _RUN_KEY: call.key}


def _cancel_paused_run(call: FlowCall) -> None:
    pending = None
    with suppress(Exception):  # no store, or the user's own that fails
        pending = call.flow.persistence.load_pending_feedback(call.flow.flow_id)
    if pending is not None and (key := _key_of(pending[1])) is not None:
        call.scope.cancel_paused_run(call.scope.trace_id_of(key))


@events.on("flow_finished")
def _note_result(flow: Any, event: Any) -> None:
    if (call := _call_of(flow)) is not None:
        call.has_result = True


def _run_method(flow: Any, method_name: str, *args: Any, **kwargs: Any) -> Work | None:
    return call.step(str(method_name)) if (call := _call_of(flow)) else None


def _apply_feedback(flow: Any, *args: Any, **kwargs: Any) -> Work | None:
    """On a resume this is all that remains of the method that paused."""
    call, method = _call_of(flow), nearest(_Method)
    if call is None or (method is not None and method.call is call):
        return None
    return call.step(str(argument(args, kwargs, 0, "method_name")))
