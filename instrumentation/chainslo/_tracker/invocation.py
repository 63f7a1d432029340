"""One call into a framework, or one `chain()` block. The outermost one is the run's attempt."""

import asyncio
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from chainslo._budget import Budget
from chainslo._errors import BudgetExceeded, BudgetStop
from chainslo._export import process
from chainslo._export.span import Span, Value, new_span_id
from chainslo._guard import guard
from chainslo._judging.names import without_ids
from chainslo._judging.quiet_endings import QuietEnding
from chainslo._judging.tally import FAILURES
from chainslo._judging.vocabulary import (
    PLAIN,
    STEP_SEPARATOR,
    Attribute,
    Ending,
    Kind,
    Outcome,
)
from chainslo._tracker.answers import SOUND
from chainslo._tracker.approvals import take_up_kept
from chainslo._tracker.attempt import Attempt, hashed_trace_id
from chainslo._tracker.conclusion import Conclusion
from chainslo._tracker.context import current
from chainslo._tracker.joining import HEADER, RemoteCaller
from chainslo._tracker.meter import Meter
from chainslo._tracker.scope import Error, Scope, describe

# A name that merely ends in digits may well be a fixed one, which rules and objectives know.
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)


class Invocation(Scope):
    """Starts an attempt, or joins the current run.

    Inside a run it is a step, unless it has no `name`, is `inline`, repeats the name of the step
    that holds it, or is a framework call right inside `chain()`: then its steps are its parent's.

    Args:
        name: None if the framework's default name is all it has.
        entry_point: With the service, this names a chain that has no name.
        metadata: The framework's own, which may hold `chainslo.chain`, `chainslo.label.*` and the
            header of `headers()`.
        is_agent: A model decides the flow, rather than the application.
        identity_pending: Export nothing until `identify()` or `adopt()` is called.
        hard_stop: Budgets raise `BudgetStop`, which passes through `except Exception`.
        later_calls_recover: A model's answer in any later step makes up for a swallowed failure.
            If false, only one in the same step does.
    """

    is_chain = True
    _ran_nothing = _opened_its_caller = False
    _waits = 0
    _other_run: tuple[int, str] | None = None
    """The id and chain of a run that was resumed in here, after this attempt's id was fixed."""

    def __init__(
        self,
        framework: str,
        name: str | None,
        *,
        entry_point: str = "main",
        conversation_id: str | None = None,
        is_agent: bool = False,
        inline: bool = False,
        identity_pending: bool = False,
        hard_stop: bool = False,
        later_calls_recover: bool = False,
        run_id: str | None = None,
        labels: Mapping[str, str] | None = None,
        budget: Budget | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        parent = current()
        if name and framework != PLAIN and _UUID.search(name):
            name = without_ids(name) or None
        if metadata and (parent is None or parent.is_plain):
            labels = _labels_in(metadata)
        if metadata and parent is None:
            name = str(metadata.get(Attribute.CHAIN) or "") or name
            parent = RemoteCaller.of(metadata) if HEADER in metadata else None
            self._opened_its_caller = parent is not None
        self._name, self._entry_point, self._labels = name, entry_point, dict(labels or {})
        if isinstance(parent, RemoteCaller):
            name = name or _default_name(entry_point)
        self.framework = framework
        self.is_plain, self.ends_itself = framework == PLAIN, True
        self._is_agent = is_agent
        if parent is None:
            self._place(Attempt(name or _default_name(entry_point), framework, run_id), None)
            self.kind, self.start = Kind.ATTEMPT, self.attempt.start
            self.attempt.open_step = self._heartbeat_step
            self.attempt.open_call = self.open_call
            self.attempt.cancel_scopes = self.cancel_all
            if budget is None and self.attempt.exporter is not None:
                budget = self.attempt.exporter.settings.budget
        else:
            self._join(parent, None if inline else name)
        self.hard_stop, self.later_calls_recover = hard_stop, later_calls_recover
        if budget is not None:
            self.meters = (*self.meters, Meter(budget))
            if parent is None:
                self.attempt.meter = self.meters[0]
        self.is_outermost: bool = all(scope.is_plain for scope in list(self.lineage())[1:])
        """No framework call is around it, so its identity and conversation are the run's."""
        self._awaits_identity = identity_pending and self.is_outermost
        self._introduce(conversation_id, labels or {})
        self._open()
        if parent is None:
            self.attempt.open()
            take_up_kept(self)

    def _join(self, parent: Scope, name: str | None) -> None:
        self._place(parent.attempt, parent)
        parent = parent.as_parent
        in_chain = isinstance(parent, Invocation) and parent.is_plain
        is_remote = isinstance(parent, RemoteCaller)
        repeats = name == parent.path.rpartition(STEP_SEPARATOR)[2] and not is_remote
        if name and (self.is_plain or not (in_chain or repeats)):
            self.kind = Kind.STEP
            self.path = self.blame = self._try_key = parent.path_of(name)
            self._admit(Kind.STEP, name)

    def _introduce(self, conversation_id: str | None, labels: Mapping[str, str]) -> None:
        attempt = self.attempt
        with attempt.lock:
            attempt.awaited_identities += self._awaits_identity
            attempt.labels = {**labels, **attempt.labels}
            if self.is_outermost and not self.is_plain:
                attempt.answers.ending = None
            if self.is_outermost and attempt.framework == PLAIN:
                attempt.framework = self.framework
        self.set_conversation(conversation_id)

    def set_conversation(self, conversation_id: str | None) -> None:
        if self.is_outermost and self.attempt.conversation_id is None:
            self.attempt.conversation_id = conversation_id
            self.attempt.recall_spending()

    def label(self, key: str, value: str) -> None:
        self._labels[key] = self.attempt.labels[key] = value

    def identify(self, key: str | None = None) -> None:
        """Name the run by a key that the framework keeps across attempts; None if it has none."""
        if key is not None and self.is_outermost:
            self.attempt.move_to(int(self.trace_id_of(key), 16))
            self.attempt.recall_spending()
        self._identity_is_known()

    def trace_id_of(self, key: str) -> str:
        """The id that `identify(key)` gives a run."""
        return f"{hashed_trace_id('', self.attempt.environment, self.framework, key):032x}"

    def adopt(self, trace_id: str, chain: str | None = None, attempt: str | None = None) -> None:
        """Continue the run whose `trace_id()` an earlier attempt saved in the framework's state."""
        if self.is_outermost:
            wanted = int(trace_id, 16)
            if not self.attempt.move_to(wanted):
                self._other_run = (wanted, chain or self.attempt.chain)
            elif chain and self.parent is None:
                self.attempt.chain = chain
            if self._other_run is None and attempt != f"{self.attempt.span_id:016x}":
                self.attempt.resumes = attempt
            self.attempt.recall_spending()
        self._identity_is_known()

    def trace_id(self) -> str:
        """The run's id, to save for a later attempt. From now on it cannot change."""
        return f"{self.attempt.settle():032x}"

    def cancel_paused_run(self, trace_id: str, chain: str | None = None) -> None:
        """This call's new input has replaced the paused run `trace_id`."""
        paused, exporter, now = int(trace_id, 16), self.attempt.exporter, time.time_ns()
        if exporter is not None and paused != self.attempt.settle():
            chain = chain or self.attempt.chain
            attributes: dict[str, Value] = {
                Attribute.KIND: Kind.CANCELLATION,
                Attribute.CHAIN: chain,
                Attribute.OUTCOME: Outcome.CANCELLED,
            }
            exporter.add(Span(f"cancel {chain}", new_span_id(), 0, now, now, attributes, paused))

    def hand_back(self, result: object) -> None:
        """Say what the call returns, in any form, so that the reply in it can be judged."""
        answers = self.attempt.answers
        # `chain()` may only pass on what a framework returned, which that has judged better.
        if self.is_outermost and not (self.is_plain and answers.ending):
            answers.ending = answers.of_result(result)

    def hand_back_message(self, text: str) -> None:
        """Say that the call's answer is a message with this text, which may be empty."""
        if self.is_outermost:
            self.attempt.answers.ending = self.attempt.answers.of_message(text)

    def hand_back_data(self) -> None:
        """Say that the call's answer is structured output, which the framework has checked."""
        if self.is_outermost:
            self.attempt.answers.ending = SOUND

    def hand_back_tool_result(self, call_id: str) -> None:
        """Say that the call's answer is the result of this tool call."""
        if self.is_outermost:
            self.attempt.answers.ending = self.attempt.answers.of_tool_call(call_id)

    def end_quietly(self, ending: Ending, *, at: str | None = None, tool: str = "") -> None:
        """Say that the call returns normally without having done its job. An inner one may."""
        if self.is_outermost:
            step = self.blame if at is None else self.path_of(at)
            self.attempt.answers.ending = QuietEnding(ending, step, tool)

    @contextmanager
    def waiting(self, step: str) -> Iterator[None]:
        """The run waits for a person without returning. Call this on the outermost invocation.

        As with any other pause, the attempt ends as waiting, and the answer starts the next.
        """
        attempt = self.attempt
        with attempt.lock:
            self._waits += 1
            if self._waits == 1 and self.conclusion is None and attempt.exporter is not None:
                attempt.pulse(force=True)  # or its spans would be held back
                self.ended_at = time.time_ns()
                attempt.emit(self._attempt_span(Conclusion(Outcome.WAITING, step), attempt.chain))
        try:
            yield
        finally:
            with attempt.lock:
                self._waits -= 1
                if self._waits == 0 and self.conclusion is None:
                    self._start_next_attempt()

    def _start_next_attempt(self) -> None:
        self.span_id = self.attempt.span_id = new_span_id()
        self.start = self.attempt.start = self.ended_at if self.conclusion else time.time_ns()

    def _identity_is_known(self) -> None:
        with self.attempt.lock:
            self.attempt.awaited_identities -= self._awaits_identity
            self._awaits_identity = False

    def discard(self) -> None:
        """The call ran nothing, so it is no run; nor is a `chain()` that holds nothing else."""
        self._ran_nothing = True
        if isinstance(self.parent, Invocation):
            self.parent._ran_nothing = True
        if self.parent is None:
            self.end()
        else:
            self._identity_is_known()
            super().discard()

    def finish(self, error: BaseException | None = None) -> None:
        """The last thing before control goes back to the caller, with `error` or a result.

        It ends the invocation if nothing has yet, flushes where the process may be frozen next,
        and raises if a budget stopped the run and `error` does not say so.
        """
        with guard:
            self.end(error)
            if self._must_flush():
                self._flush()
        self._raise_if_stopped(error)

    async def afinish(self, error: BaseException | None = None) -> None:
        """`finish()` without blocking the event loop."""
        with guard:
            self.end(error)
            if self._must_flush():
                try:
                    flushed = asyncio.get_running_loop().run_in_executor(None, self._flush)
                except RuntimeError:  # no asyncio loop, or one that is shutting down
                    self._flush()
                else:
                    await flushed
        self._raise_if_stopped(error)

    def _must_flush(self) -> bool:
        exporter = self.attempt.exporter
        is_inner = self.parent is not None and not self._opened_its_caller
        if (is_inner and not self.attempt.ended) or exporter is None or self.attempt.is_inherited:
            return False
        return process.flushes_on_return(exporter.settings)

    def _flush(self) -> None:
        if self.attempt.exporter is not None:
            self.attempt.exporter.flush_briefly()

    def _raise_if_stopped(self, error: BaseException | None) -> None:
        if isinstance(error, BudgetStop):
            stopped: BudgetExceeded | None = error.error
        elif self.is_plain or not isinstance(error, Exception | None):
            return  # the user caught it, or is leaving anyway
        else:
            stopped = next((meter.stopped for meter in self.meters if meter.stopped), None)
        if stopped is not None and (stop := self.stop_for(stopped)) is not error:
            raise stop from stopped.__cause__

    def _heartbeat_step(self) -> str:
        # The exporter asks several times a second, which is also when to look for idle streams.
        observers: list[Any] = list(self.attempt.suspended_streams)
        for observer in observers:
            with guard:
                observer.leave_if_finished()
        # Between the tries of a step nothing is open, yet that step is where the run is.
        last = self._last_child
        retrying = (
            last.step if last and last.outcome is Outcome.FAILED and not self.is_plain else ""
        )
        return self.open_step() or retrying

    def _judge_error(self, error: Error, outcome: Outcome | None, at: str | None) -> Conclusion:
        # `sys.exit(main())` inside `chain()` is how a script ends, unless it cut a step short.
        clean_exit = isinstance(error, SystemExit) and not error.code
        if clean_exit and self.is_plain and all(error is not seen for seen, _ in self._raised):
            outcome = Outcome.COMPLETED
        return super()._judge_error(error, outcome, at)

    def _pass_up(self, parent: Scope, conclusion: Conclusion, error: Error | None) -> None:
        # In the user's own code, the last framework call is the one that counts.
        for scope in parent.lineage():
            if scope is not parent and not scope.is_plain:
                break
            scope._unresolved = [
                earlier
                for earlier in scope._unresolved
                if not earlier.from_invocation or earlier.time > self.start
            ]
        super()._pass_up(parent, conclusion, error)

    def _left_unresolved(self, conclusion: Conclusion, *, raised: bool) -> list[Conclusion]:
        assert self.parent is not None
        outcome, in_users_code = conclusion.outcome, self.is_outermost
        if conclusion is self._budget_conclusion:
            return [conclusion]
        if raised:
            lasts = outcome is Outcome.LIMITED and in_users_code
        else:
            # An outer framework does not pause, nor is it cancelled, because an inner one was.
            lasts = in_users_code or outcome in (Outcome.FAILED, Outcome.LIMITED)
        return [replace(conclusion, from_invocation=True)] if lasts else []

    def _report(self, conclusion: Conclusion) -> None:
        self._identity_is_known()
        attempt = self.attempt
        if self._other_run is not None and attempt.exporter is not None:
            # The run that was resumed here would otherwise wait for ever, and count as abandoned.
            span = self._attempt_span(conclusion, self._other_run[1])
            span.trace_id, span.span_id = self._other_run[0], new_span_id()
            span.attributes.pop(Attribute.RUN_ID, None)
            attempt.exporter.add(span)
        if self.parent is not None:
            # With no step of its own it would have no span, and nobody else is left to tell.
            if self.kind is None and attempt.ended and conclusion.outcome in FAILURES:
                self.kind, self.span_id = Kind.STEP, new_span_id()
            super()._report(conclusion)
            if self._opened_its_caller:
                self.parent.end()
            return
        attempt.has_remains = _was_given_up(conclusion)
        if self._waits:  # it was ended from elsewhere, as by a time-out
            self._start_next_attempt()
        is_unseen = self._ran_nothing and attempt.is_empty and not attempt.is_announced
        is_no_run = is_unseen and conclusion.outcome is Outcome.COMPLETED
        attempt.close(None if is_no_run else self._attempt_span(conclusion, attempt.chain))

    def _span(self, conclusion: Conclusion) -> Span:
        """As a step. The server makes a run of it if it outlives its attempt."""
        span = super()._span(conclusion)
        attributes = span.attributes
        attributes[Attribute.CHAIN] = self._name or _default_name(self._entry_point or "main")
        attributes[Attribute.FRAMEWORK] = self.framework
        if conclusion.step:
            attributes[Attribute.STOPPED_AT] = conclusion.step
        if isinstance(self.parent, RemoteCaller):
            attributes[Attribute.JOINED] = True
        for key, value in list(self._labels.items()):
            attributes[Attribute.LABEL_PREFIX + key] = value
        return span

    def _attempt_span(self, conclusion: Conclusion, chain: str) -> Span:
        operation = "invoke_agent" if self._is_agent else "invoke_workflow"
        attributes = self.attempt.attributes(Kind.ATTEMPT)
        attributes[Attribute.OPERATION] = operation
        attributes[Attribute.CHAIN] = attributes[Attribute.AGENT_NAME] = chain
        if conclusion.step:
            attributes[Attribute.STOPPED_AT] = conclusion.step
        tool, ending = conclusion.tool, self.attempt.answers.ending
        if ending is not None and conclusion.outcome is Outcome.COMPLETED:
            attributes[Attribute.FLAW], tool = ending.name, ending.tool
            if ending.step:
                attributes[Attribute.ENDING_STEP] = ending.step
        if tool:
            attributes[Attribute.STOPPED_TOOL] = tool
        span = Span(f"{operation} {chain}", self.span_id, 0, self.start, self.ended_at, attributes)
        span.link = self.attempt.link
        describe(span, conclusion, with_message=self.attempt.captures_errors)
        if conclusion.reason:
            span.content = {**(span.content or {}), Attribute.REASON: conclusion.reason}
        return span


def _labels_in(metadata: Mapping[str, object]) -> dict[str, str]:
    return {
        key.removeprefix(Attribute.LABEL_PREFIX): str(value)
        for key, value in metadata.items()
        if str(key).startswith(Attribute.LABEL_PREFIX) and value is not None
    }


def _was_given_up(conclusion: Conclusion) -> bool:
    """A time-out stops no thread, any more than a cancellation does."""
    cause = conclusion.cap or (conclusion.failure.type if conclusion.failure else "")
    return conclusion.outcome is Outcome.CANCELLED or "time" in cause.lower().replace("runtime", "")


def _default_name(entry_point: str) -> str:
    exporter = process.exporter_for_run()
    return f"{exporter.settings.service}:{entry_point}" if exporter else entry_point
