"""The tree of what is open in an attempt, and how each part's end decides its parent's.

An error that a child raised counts only if the parent ends with it too: otherwise someone handled
it. A pause, a silent cap or a failure that the framework swallowed raises nothing, and is kept as
*unresolved*: it passes up the tree and decides each scope that returns normally, unless later work
makes up for it.
"""

import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any, NoReturn

from chainslo._errors import BudgetExceeded, BudgetStop
from chainslo._export.span import Span, Value, new_span_id
from chainslo._guard import guard
from chainslo._judging.vocabulary import STEP_SEPARATOR, Attribute, Kind, Outcome
from chainslo._tracker.attempt import Attempt
from chainslo._tracker.conclusion import (
    COMPLETED,
    Conclusion,
    Failure,
    causes,
    failure_of,
    meaning_of,
)
from chainslo._tracker.meter import Meter

Error = BaseException | Failure

# Per scope. Exceptions hold their frames, and a long loop may handle any number of them.
_MAX_REMEMBERED = 64
_TOOL_CAPS = ("max_calls_per_tool", "max_repeats")


class Scope:
    """Something open in an attempt. Used directly, it only groups others, and has no span.

    `at` names the step to blame when such a scope itself stops the run.
    """

    kind: Kind | None = None
    is_chain = False
    """It is an `Invocation`."""
    is_plain = False
    """The user's own `with` block. It is sure to end, and the code around it sees its errors."""
    ends_itself = False
    """Its end is sure to be reported, so it may outlive its parent."""
    hard_stop = False
    """A budget stops work here with `BudgetStop` rather than `BudgetExceeded`."""
    is_in_tool = False
    """It is a tool call, or runs within one."""
    later_calls_recover = True
    """A model's answer in any step makes up for an earlier swallowed failure."""
    observer: Any = None
    """The `Observer` that follows it, through which an adapter finds its own state."""

    blame: str
    """The step that is held responsible for what happens here."""
    conclusion: Conclusion | None = None
    """Set once it has ended."""
    ended_at = 0
    finished_at: int | None = None
    """When its work was done, if that was well before anyone ended it."""
    _marked: Conclusion | None = None
    _budget_conclusion: Conclusion | None = None
    _last_child: Conclusion | None = None
    _try_key: Hashable = None
    _is_retry = False

    def __init__(self, parent: "Scope", *, at: str | None = None) -> None:
        self._place(parent.attempt, parent)
        if at is not None:
            self.blame = self.path_of(at)
        self._open()

    def _place(self, attempt: Attempt, parent: "Scope | None") -> None:
        self.attempt = attempt
        self.model_call: Scope | None = parent.model_call if parent else None
        """The model call that this is, or that it runs within with no tool call between."""
        self.parent = parent = parent.as_parent if parent and parent.model_call else parent
        self.start = time.time_ns()
        self.path: str = parent.path if parent else ""
        self.blame = parent.blame if parent else ""
        self.span_id: int = parent.span_id if parent else attempt.span_id
        self.meters: tuple[Meter, ...] = parent.meters if parent else ()
        if parent is not None:
            self.hard_stop = parent.hard_stop
            self.later_calls_recover = parent.later_calls_recover
            if parent.is_in_tool:
                self.is_in_tool = True
        self._children: dict[Scope, None] = {}
        self._unresolved: list[Conclusion] = []
        self._raised: list[tuple[Error, Conclusion]] = []

    @property
    def as_parent(self) -> "Scope":
        """The parent of what opens in here. A model call has no children: it may get no span."""
        return self.parent if self.kind is Kind.MODEL and self.parent else self

    @property
    def outcome(self) -> Outcome | None:
        """None while it is open."""
        return self.conclusion.outcome if self.conclusion else None

    def _open(self) -> None:
        if self.parent is None or self.attempt.is_inherited:
            return
        with self.attempt.lock:
            self.parent._children[self] = None
            if self.kind is not None:
                self.span_id = new_span_id()
                self.attempt.is_empty = False
                self._is_retry = self.attempt.is_retry(self._try_key)

    def _admit(self, kind: Kind, name: str, request: bytes | None = None) -> None:
        """The budget check. It raises before the scope opens, so a refused call leaves no span."""
        for index, meter in enumerate(self.meters):
            meter.admit(self.attempt.chain, kind, name, request)
            if meter.stopped is None:
                continue
            for earlier in self.meters[:index]:
                earlier.count(kind, name, -1)
            is_its_cap = kind is Kind.TOOL and meter.stopped.cap in _TOOL_CAPS
            self._stop(meter, meter.stopped, name if is_its_cap else None)

    def _stop(self, meter: Meter, error: BudgetExceeded, tool: str | None) -> NoReturn:
        with self.attempt.lock:
            self.attempt.is_empty = False
            conclusion = meter.conclusion or replace(
                self._judge_error(error, None, None), tool=tool
            )
            meter.conclusion = conclusion
            for scope in self.lineage():
                if meter in scope.meters and scope._budget_conclusion is None:
                    scope._budget_conclusion = conclusion
        raise self.stop_for(error)

    def stop_for(self, error: BudgetExceeded) -> BaseException:
        """The form in which a budget's error reaches the code around this scope."""
        hard = self.parent is not None and self.parent.hard_stop and not self.is_plain
        return BudgetStop(error) if hard else error

    def path_of(self, name: str) -> str:
        return f"{self.path}{STEP_SEPARATOR}{name}" if self.path else name

    def lineage(self) -> Iterator["Scope"]:
        """This scope, then those around it."""
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.parent

    def open_step(self) -> str:
        """The innermost open step in here; of parallel ones, the one that began first."""
        with self.attempt.lock:
            inner = (child.open_step() or child.blame for child in list(self._children))
            found = [step for step in inner if step != self.blame]
            return max(found, key=lambda step: step.count(STEP_SEPARATOR), default="")

    def open_call(self) -> dict[str, Value]:
        """The attribute that names the innermost slow call in here, for a heartbeat."""
        return next(filter(None, (child.open_call() for child in list(self._children))), {})

    def mark(
        self,
        outcome: Outcome,
        *,
        error: Error | None = None,
        cap: str | None = None,
        at: str | None = None,
        tool: str | None = None,
    ) -> None:
        """Say that this scope has paused, failed or hit a cap, though it will return normally."""
        step = self.path_of(at) if at is not None else self.open_step() or self.blame
        failure = None if error is None else self._failure(error)
        self._marked = Conclusion(outcome, step, failure, cap, time=time.time_ns(), tool=tool)

    def mark_from(
        self, caller: "Scope | None", outcome: Outcome, *, error: Error | None, reason: str | None
    ) -> None:
        """`mark()` for user code that runs in `caller`: the steps around it are marked too."""
        within = list(caller.as_parent.lineage()) if caller is not None else []
        within = within[: within.index(self) + 1] if self in within else [self]
        failure = None if error is None else self._failure(error)
        conclusion = Conclusion(
            outcome, within[0].blame, failure, reason=reason, time=time.time_ns()
        )
        for scope in within:
            scope._marked = conclusion

    def forgive(self, step: str) -> None:
        """Other work has made up for the unresolved failures of the step with this path."""
        with self.attempt.lock:
            self._unresolved = [
                earlier
                for earlier in self._unresolved
                if earlier.outcome is not Outcome.FAILED or not _is_within(earlier.step, step)
            ]

    def end(
        self,
        error: Error | None = None,
        *,
        outcome: Outcome | None = None,
        cap: str | None = None,
        at: str | None = None,
    ) -> None:
        """End the scope; only the first call counts.

        `outcome`, or a `cap` (which means limited), overrides what `error` would mean. `at` names
        the step to blame if no step in here raised the error.
        """
        if self.conclusion is not None or self.attempt.is_inherited:
            return
        if self._children and self.attempt.suspended_streams:
            self._leave_streams()
        if cap is not None:
            outcome = Outcome.LIMITED
        with self.attempt.lock:
            if self.conclusion is not None:
                return
            conclusion = self._judge(error, outcome, cap, at)
            self.conclusion, self.ended_at = conclusion, self.finished_at or time.time_ns()
            for child in list(self._children):
                child._cut_short(conclusion)
            self._report(conclusion)
            if self.parent is not None:
                self.parent._children.pop(self, None)
                self._pass_up(self.parent, conclusion, error)
            self._raised.clear()

    def finish(self, error: BaseException | None = None) -> None:
        """Control is going back to the caller, with `error` or a result. End, if not yet ended."""
        with guard:
            self.end(error)

    async def afinish(self, error: BaseException | None = None) -> None:
        self.finish(error)

    def discard(self) -> None:
        """End the scope without a trace: it turned out that nothing happened."""
        with self.attempt.lock:
            if self.conclusion is None:
                self.conclusion, self.ended_at = COMPLETED, time.time_ns()
                if self.parent is not None:
                    self.parent._children.pop(self, None)

    def cancel_all(self) -> None:
        """The process is about to die: end what is open in here, innermost first."""
        step = self.open_step().removeprefix(self.path).lstrip(STEP_SEPARATOR)
        self.cancel_children()
        self.end(outcome=Outcome.CANCELLED, at=step or None)

    def cancel_children(self) -> None:
        for child in list(self._children):
            child.cancel_all()

    def _leave_streams(self) -> None:
        # Python closes a stream that its reader broke out of only later, if at all.
        streams: dict[Any, Callable[[], None]] = self.attempt.suspended_streams
        for observer, leave in reversed(list(streams.items())):
            if observer.scope is not self and self in observer.scope.lineage():
                leave()

    def _cut_short(self, parent: Conclusion) -> None:
        if self.ends_itself:
            return
        blamed = self.kind is Kind.STEP and _is_within(parent.step, self.path)
        if parent.outcome is Outcome.WAITING or (blamed and parent.outcome != Outcome.COMPLETED):
            self.end(parent.failure, outcome=parent.outcome, cap=parent.cap)
        else:
            self.end(outcome=Outcome.CANCELLED)

    def _judge(
        self, error: Error | None, outcome: Outcome | None, cap: str | None, at: str | None
    ) -> Conclusion:
        if self._budget_conclusion is not None:
            return self._budget_conclusion
        if error is not None:
            conclusion = self._judge_error(error, outcome, at)
            if conclusion.outcome is not Outcome.COMPLETED:
                return replace(conclusion, cap=cap) if cap else conclusion
        elif outcome not in (None, Outcome.COMPLETED):
            assert outcome is not None
            found = self._without_error()
            # Whoever leaves a run at its pause has not cancelled it.
            if found.outcome is Outcome.WAITING and outcome in (Outcome.CANCELLED, Outcome.WAITING):
                return found
            return Conclusion(
                outcome, self._stopping_place(outcome, at), cap=cap, time=time.time_ns()
            )
        return self._without_error()

    def _without_error(self) -> Conclusion:
        if self._marked is not None:
            return self._marked
        for conclusion in self._unresolved:
            if conclusion.outcome is Outcome.WAITING:
                return conclusion
        return self._unresolved[0] if self._unresolved else COMPLETED

    def _judge_error(self, error: Error, outcome: Outcome | None, at: str | None) -> Conclusion:
        cap, origin = None, None
        if isinstance(error, BaseException):
            origin = self._origin(error)
            if origin is not None and origin[0] is error and outcome is None:
                return origin[1]
            meaning = meaning_of(error)
            outcome, at = outcome or meaning.outcome, at or meaning.at
            cap = meaning.cap if outcome is Outcome.LIMITED else None
        outcome = outcome or Outcome.FAILED
        # A time-out is caused by the cancellation of every open step, not just the late one.
        if origin is not None and not (at and origin[1].outcome is Outcome.CANCELLED):
            step = origin[1].step
        else:
            step = self._stopping_place(outcome, at)
        is_error = outcome in (Outcome.FAILED, Outcome.LIMITED)
        failure = self._failure(error) if is_error else None
        tool = origin[1].tool if origin is not None and is_error else None
        return Conclusion(outcome, step, failure, cap, time=time.time_ns(), tool=tool)

    def tool_that_raised(self, error: BaseException) -> str | None:
        origin = self._origin(error)
        return origin[1].tool if origin else None

    def _origin(self, error: BaseException) -> tuple[Error, Conclusion] | None:
        for cause in causes(error):
            for raised in reversed(self._raised):
                if raised[0] is cause:
                    return raised
        return None

    def _stopping_place(self, outcome: Outcome, at: str | None) -> str:
        """Where it stopped, when no exception leads to a step."""
        last = self._last_child
        if at is not None:
            named = self.path_of(at)
            inner = (self.open_step(), last.step if last else "")
            return next((step for step in inner if _is_within(step, named)), named)
        if last is not None and last.outcome is outcome and not self.is_plain:
            return last.step
        if last is not None and last.outcome is Outcome.CANCELLED:
            return self.open_step() or last.step
        return self.open_step() or self.blame

    def _failure(self, error: Error) -> Failure:
        if isinstance(error, Failure):
            return error
        return failure_of(error, with_message=self.attempt.captures_errors)

    def _pass_up(self, parent: "Scope", conclusion: Conclusion, error: Error | None) -> None:
        outcome = conclusion.outcome
        # A sibling that was cancelled because of a failure must not take the blame for it.
        last = parent._last_child
        if not (outcome is Outcome.CANCELLED and last and last.time > self.start):
            parent._last_child = conclusion
        if outcome is Outcome.COMPLETED:
            if self.kind is Kind.STEP:
                self._resolve(self._redoes)
            return
        if self.kind is not None and outcome in (
            Outcome.FAILED,
            Outcome.LIMITED,
            Outcome.CANCELLED,
        ):
            self.attempt.note_failed_try(self._try_key)
        if parent.conclusion is not None:
            return
        if error is not None:
            parent._raised.append((error, conclusion))
            del parent._raised[:-_MAX_REMEMBERED]
        for unresolved in self._left_unresolved(conclusion, raised=error is not None):
            if len(parent._unresolved) < _MAX_REMEMBERED or unresolved.outcome is Outcome.WAITING:
                parent._unresolved.append(unresolved)

    def _redoes(self, earlier: Conclusion) -> bool:
        return _is_within(earlier.step, self.path)

    def _left_unresolved(self, conclusion: Conclusion, *, raised: bool) -> list[Conclusion]:
        if conclusion is self._marked:
            return [conclusion]
        if conclusion in self._unresolved:
            return self._unresolved
        if conclusion.outcome is Outcome.WAITING:
            # A framework catches the exception that pauses its step, and returns normally.
            return [] if raised and self.is_plain else [conclusion]
        return [conclusion] if conclusion.outcome is Outcome.LIMITED and not raised else []

    def _resolve(self, replaces: Callable[[Conclusion], bool]) -> None:
        """Drop what this scope makes up for. Parallel work makes up for nothing."""
        scope = self.parent
        while scope is not None:
            if scope._unresolved:
                scope._unresolved = [
                    earlier
                    for earlier in scope._unresolved
                    if earlier.time > self.start or not replaces(earlier)
                ]
            # A success inside a tool makes up for nothing outside it.
            scope = None if scope.kind is Kind.TOOL else scope.parent

    def _report(self, conclusion: Conclusion) -> None:
        if self.kind is not None:
            self.attempt.emit(self._span(conclusion))

    def _span(self, conclusion: Conclusion) -> Span:
        assert self.kind is not None
        attributes: dict[str, Value] = {Attribute.KIND: self.kind}
        if self.path:
            attributes[Attribute.STEP] = self.path
        if self._is_retry:
            attributes[Attribute.RETRY] = True
        parent_id = self.parent.span_id if self.parent else 0
        span = Span(self.path, self.span_id, parent_id, self.start, self.ended_at, attributes)
        describe(span, conclusion, with_message=self.attempt.captures_errors)
        return span


class StepScope(Scope):
    """A step.

    Branches of one fan-out share a name, and may still run one after the other. `key` tells them
    apart, so that only a true retry is one. `due_since` is when the fan-out began, so that one
    branch's success does not make up for another's pause or cap.
    """

    kind = Kind.STEP

    def __init__(
        self,
        parent: Scope,
        name: str,
        *,
        key: Hashable = None,
        due_since: int | None = None,
        replayed: bool = False,
        plain: bool = False,
    ) -> None:
        self._place(parent.attempt, parent)
        self.path = self.blame = parent.path_of(name)
        self._try_key = (self.path, key)
        self._due_since = due_since or self.start
        self._replayed = replayed
        if plain:
            self.is_plain = self.ends_itself = True
        if self.meters and not replayed:
            self._admit(Kind.STEP, name)
        self._open()

    def _redoes(self, earlier: Conclusion) -> bool:
        return earlier.time <= self._due_since and super()._redoes(earlier)

    def _span(self, conclusion: Conclusion) -> Span:
        span = super()._span(conclusion)
        if self._replayed:
            span.attributes[Attribute.REPLAYED] = True
        return span


def describe(span: Span, conclusion: Conclusion, *, with_message: bool) -> None:
    attributes = span.attributes
    attributes[Attribute.OUTCOME] = conclusion.outcome
    if conclusion.cap is not None:
        attributes[Attribute.CAP] = conclusion.cap
    if (failure := conclusion.failure) is not None:
        attributes[Attribute.ERROR_TYPE] = failure.type
        if failure.code is not None:
            attributes[Attribute.ERROR_CODE] = failure.code
        if failure.location is not None:
            attributes[Attribute.ERROR_LOCATION] = failure.location
        if failure.http_status is not None:
            attributes[Attribute.HTTP_STATUS] = failure.http_status
        if failure.message and with_message:
            span.content = {Attribute.ERROR_MESSAGE: str(failure.message)}


def _is_within(step: str, outer: str) -> bool:
    return step == outer or step.startswith(outer + STEP_SEPARATOR)
