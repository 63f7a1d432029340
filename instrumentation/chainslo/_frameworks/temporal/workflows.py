"""A workflow is a run, and a child workflow a step.

Any worker may take up a workflow by replaying its history. So each id and start here comes from
that history, and nothing is sent during a replay.
"""

import time
import weakref
from typing import Any

from chainslo._export import process
from chainslo._export.span import Span, Value, new_span_id
from chainslo._frameworks.kit.fields import clean_name
from chainslo._frameworks.supported import TEMPORAL
from chainslo._frameworks.temporal.activities import FRAMEWORK
from chainslo._frameworks.temporal.failures import conclusion_of
from chainslo._frameworks.temporal.headers import Whereabouts
from chainslo._judging.vocabulary import STEP_SEPARATOR, Attribute, Kind, Outcome
from chainslo._tracker import FunctionCall
from chainslo._tracker.attempt import hashed_trace_id
from chainslo._tracker.conclusion import COMPLETED, Conclusion
from chainslo._tracker.scope import describe

_ABANDON = 2
"""The `ParentClosePolicy` of a child that may outlive its parent, and so is a run of its own."""
_STARTS = {
    "schedule_activity": "activity",
    "schedule_local_activity": "activity",
    "start_child_workflow_execution": "child",
    "schedule_nexus_operation": "operation",
}
_ENDS = {
    "resolve_activity": "activity",
    "resolve_child_workflow_execution": "child",
    "resolve_nexus_operation": "operation",
}


class _Workflow:
    def __init__(self, run_id: str, start: Any) -> None:
        self._run_id, name = run_id, clean_name(start.workflow_type)
        # Retries and continuations keep the first id. So does a schedule's every next run.
        first = run_id if start.cron_schedule else start.first_execution_run_id or run_id
        given = Whereabouts.read(start.headers)
        trace_id = f"{hashed_trace_id(FRAMEWORK, first):032x}"
        self._where = given or Whereabouts(trace_id, name, start.workflow_id, "", 0, "", "")
        self._is_child, self._is_open = bool(self._where.path), given is not None
        self._step_id, self._started = _span_id(first), start.start_time.ToNanoseconds()
        self._attempts, self._has_ended = 0, False
        self._pending: dict[tuple[str, int], str] = {}
        """The steps that it waits for."""

    def follow(self, activation: Any, completion: Any) -> None:
        jobs = [(job.WhichOneof("variant"), job) for job in activation.jobs]
        if self._has_ended or {kind for kind, _ in jobs} <= {"query_workflow", "remove_from_cache"}:
            return
        if not (self._is_open or self._is_child):
            self._attempts += 1
            attempt_id = _span_id(self._run_id, str(self._attempts))
            self._where = self._where._replace(
                attempt_id=attempt_id,
                attempt_start=activation.timestamp.ToNanoseconds(),
                parent_id=attempt_id,
            )
        before = (self._is_open, dict(self._pending))
        self._is_open = True
        for kind, job in jobs:
            if kind in _ENDS:
                self._pending.pop((_ENDS[kind], getattr(job, kind).seq), None)
            elif kind == "resolve_child_workflow_execution_start":
                started = getattr(job, kind)
                if not started.HasField("succeeded"):
                    self._pending.pop(("child", started.seq), None)
        ending = None
        for command in completion.successful.commands:
            ending = self._read(command) or ending
        if completion.HasField("failed"):
            # Only the task has failed. Temporal repeats it until the code is mended.
            spans = [self._aside(conclusion_of(completion.failed.failure, self._where.path))]
        elif self._pending and before == (True, self._pending) and not (ending or self._has_ended):
            return  # A heartbeat would hide that a child is waiting.
        else:
            spans = self._standing(ending)
        if not activation.is_replaying and (exporter := process.exporter_for_run()):
            for span in spans:
                span.trace_id = int(self._where.trace_id, 16)
                exporter.add(span)

    def _read(self, command: Any) -> Conclusion | None:
        """Note a command. Return how the workflow ends, if it says so."""
        kind = command.WhichOneof("variant")
        said: Any = getattr(command, kind or "", None)
        inside = self._where._replace(parent_id=self._step_id) if self._is_child else self._where
        match _STARTS.get(kind, kind):
            case "activity":
                inside.write(said.headers)
                self._pending["activity", said.seq] = self._path_of(said.activity_type)
            case "child" if said.parent_close_policy != _ABANDON:
                self._pending["child", said.seq] = path = self._path_of(said.workflow_type)
                inside._replace(path=path).write(said.headers)
            case "operation":
                self._pending["operation", said.seq] = self._where.path
            case "continue_as_new_workflow_execution":
                self._where.write(said.headers)
                self._has_ended = True
            case "complete_workflow_execution":
                return COMPLETED
            case "fail_workflow_execution":
                return conclusion_of(said.failure, self._where.path)
            case "cancel_workflow_execution":
                return Conclusion(Outcome.CANCELLED, self._where.path)
        return None

    def _standing(self, ending: Conclusion | None) -> list[Span]:
        if ending is not None:
            self._has_ended = True
            return [self._step(ending) if self._is_child else self._attempt(ending)]
        if self._pending or self._has_ended:
            return [self._heartbeat()]
        pause = Conclusion(Outcome.WAITING, self._where.path)
        self._is_open = False
        return [self._aside(pause) if self._is_child else self._attempt(pause)]

    def _path_of(self, name: str) -> str:
        return STEP_SEPARATOR.join(filter(None, (self._where.path, clean_name(name))))

    def _heartbeat(self) -> Span:
        span = self._run_span(Kind.HEARTBEAT, new_span_id(), self._where.attempt_start)
        span.parent_id = int(self._where.attempt_id, 16)
        if step := next(iter(self._pending.values()), self._where.path):
            span.attributes[Attribute.STEP] = step
        return span

    def _attempt(self, conclusion: Conclusion) -> Span:
        span_id, start = int(self._where.attempt_id, 16), self._where.attempt_start
        return _described(self._run_span(Kind.ATTEMPT, span_id, start), conclusion)

    def _aside(self, conclusion: Conclusion) -> Span:
        """Says how the run stands until its open attempt is next heard of."""
        span_id = int(_span_id(self._where.attempt_id, conclusion.outcome), 16)
        return _described(self._run_span(Kind.ATTEMPT, span_id, time.time_ns()), conclusion)

    def _step(self, conclusion: Conclusion) -> Span:
        path, ids = self._where.path, (int(self._step_id, 16), int(self._where.parent_id, 16))
        said: dict[str, Value] = {Attribute.KIND: Kind.STEP, Attribute.STEP: path}
        return _described(Span(path, *ids, self._started, time.time_ns(), said), conclusion)

    def _run_span(self, kind: Kind, span_id: int, start: int) -> Span:
        said: dict[str, Value] = {
            Attribute.KIND: kind,
            Attribute.CHAIN: self._where.chain,
            Attribute.FRAMEWORK: FRAMEWORK,
            Attribute.CONVERSATION_ID: self._where.workflow_id,
        }
        return Span(f"{kind} {self._where.chain}", span_id, 0, start, time.time_ns(), said)


def _described(span: Span, conclusion: Conclusion) -> Span:
    settings = process.exporter.settings if process.exporter else None
    with_message = bool(settings and (settings.capture_errors or settings.capture_content))
    describe(span, conclusion, with_message=with_message)
    if conclusion.step and span.attributes[Attribute.KIND] is Kind.ATTEMPT:
        span.attributes[Attribute.STOPPED_AT] = conclusion.step
    return span


def _span_id(*parts: str) -> str:
    return f"{hashed_trace_id('span', *parts) >> 64:016x}"


_workflows: "weakref.WeakKeyDictionary[Any, _Workflow]" = weakref.WeakKeyDictionary()


@TEMPORAL.after(
    "temporalio.worker._workflow:_RunningWorkflow.activate", lost="workflows are not recorded"
)
def _follow(call: FunctionCall, completion: Any) -> None:
    activation = call.argument(0, "act")
    for job in activation.jobs:
        if job.HasField("initialize_workflow"):
            _workflows[call.instance] = _Workflow(activation.run_id, job.initialize_workflow)
    if workflow := _workflows.get(call.instance):
        workflow.follow(activation, completion)
