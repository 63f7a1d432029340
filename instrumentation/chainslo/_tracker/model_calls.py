"""A model call."""

import time
from collections.abc import Sequence
from dataclasses import replace

from chainslo._export.span import Span, new_span_id
from chainslo._judging.usage import Usage
from chainslo._judging.vocabulary import SILENT_OPERATIONS, Attribute, Kind, Outcome
from chainslo._tracker.calls import CallScope
from chainslo._tracker.conclusion import COMPLETED, Conclusion, Failure
from chainslo._tracker.content import UNKNOWN
from chainslo._tracker.scope import Error, Scope


class ModelCall(CallScope):
    """A model call. End it with `answer()`, or with `end(error)` if it raised.

    `newest_input` and `system` feed the fingerprint and must hold no call ids. `messages` is sent
    to users who capture content; build it only if `parent.attempt.captures_content`.
    `checked=False` is for a call that has already happened, which no budget can refuse.

    A model may call other models. If it only hands the request on, their calls are recorded in
    place of its own. If it reports tokens that are not theirs, or fails by itself, it counts too.
    """

    kind = Kind.MODEL
    _reported: tuple[int, int] | None = None
    """The input and output tokens that it gave, which may be those of its inner calls."""
    is_provisional = False
    """It was only taken to be cancelled, so a late answer replaces its span."""
    _is_billed = False

    def __init__(
        self,
        parent: Scope,
        model: str | None,
        *,
        provider: str | None = None,
        system: object = UNKNOWN,
        newest_input: object = UNKNOWN,
        messages: object = UNKNOWN,
        operation: str = "chat",
        plain: bool = False,
        checked: bool = True,
    ) -> None:
        self.is_plain = plain
        self._inner: list[ModelCall] = []
        if isinstance(outer := parent.model_call, ModelCall) and outer.conclusion is None:
            outer._add_inner(self)
        instruction = None if system is UNKNOWN else system
        request = UNKNOWN if newest_input is UNKNOWN else (instruction, newest_input)
        self._begin(parent, model or "", request, checked=checked)
        self.provider = provider
        self._operation = operation
        self._capture(Attribute.SYSTEM_INSTRUCTIONS, instruction or UNKNOWN)
        self._capture(Attribute.INPUT_MESSAGES, newest_input if messages is UNKNOWN else messages)

    def _add_inner(self, call: "ModelCall") -> None:
        with self.attempt.lock:
            # Until it proves to be a call of its own, it must not use up the budget for this one.
            if not self._inner:
                self._count(-1)
            self._inner.append(call)

    def _repeats_inner(self, tokens: tuple[int, int]) -> bool:
        """Whether these are the tokens of an inner call, or of all of them together."""
        known = [each._reported for each in self._inner if each._reported]
        # An inner stream that is still being read has yet to report.
        is_streaming = any(each.observer in self.attempt.suspended_streams for each in self._inner)
        return is_streaming or tokens in (*known, tuple(map(sum, zip(*known, strict=True))))

    def end(
        self,
        error: Error | None = None,
        *,
        outcome: Outcome | None = None,
        cap: str | None = None,
        at: str | None = None,
    ) -> None:
        if self._inner and self.conclusion is None:
            self._count(1)
            has_failed = error is not None or self._marked is not None
            by_itself = has_failed and all(e.outcome is Outcome.COMPLETED for e in self._inner)
            if not (self._is_billed or by_itself):
                self.discard()
        super().end(error, outcome=outcome, cap=cap, at=at)

    def answer(
        self,
        *,
        usage: Usage | None = None,
        output: object = UNKNOWN,
        messages: object = UNKNOWN,
        model: str | None = None,
        finish_reasons: Sequence[str] = (),
        blocked: str | None = None,
        replayed: bool = False,
        text: str | None = None,
        flaw: str = "",
    ) -> None:
        """The model answered.

        Args:
            blocked: The provider's code, if the answer is of no use.
            text: What the reply says, if known. It stays in the process.
            flaw: What `flaw_of_reply` makes of it.
        """
        late = self.conclusion is not None
        if self.conclusion is not None and self.conclusion.outcome is not Outcome.CANCELLED:
            return
        self._note_response(output)
        self._capture(Attribute.OUTPUT_MESSAGES, output if messages is UNKNOWN else messages)
        if model:
            self._attributes[Attribute.RESPONSE_MODEL] = model
        if finish_reasons:
            self._attributes[Attribute.FINISH_REASONS] = list(finish_reasons)
        if replayed:
            self._attributes[Attribute.REPLAYED] = True
        self.charge(usage, model, free=replayed)
        if late:
            self._report_late_answer()
            return
        if blocked is not None:
            self._attributes[Attribute.BLOCKED] = True
            self.mark(Outcome.FAILED, error=Failure(blocked))
        elif flaw:
            self._attributes[Attribute.FLAW] = flaw
        if blocked is None and not self._is_inner and self._operation not in SILENT_OPERATIONS:
            self.attempt.answers.add_reply(text, flaw, self.blame)
        self.end()

    def charge(self, usage: Usage | None, model: str | None = None, *, free: bool = False) -> None:
        """Record tokens. `answer()` does this; a call that raised may have been billed too."""
        if usage is not None and not usage.is_known:
            usage = None
        if usage is not None:
            self._reported = (usage.input_tokens or 0, usage.output_tokens or 0)
        if self._inner and (self._reported is None or self._repeats_inner(self._reported)):
            return
        if usage is not None:
            self._is_billed = True
            self._attributes.update(usage.attributes())
        if not free:
            names = [name for name in (model, self.name) if name]
            for meter in self.meters:
                meter.charge(names, self.provider, self.start, usage)

    def add_usage(self, usage: Usage) -> None:
        """It has ended with no usage, which is now known. Of a span's copies, the last stands."""
        with self.attempt.lock:
            if self.conclusion is not None:
                self.charge(usage)
                self.meters = ()  # or they would take it for another call
                self._report(self.conclusion)

    def swallowed(self) -> None:
        """The framework turned this call's error into a normal return, so it stays unresolved."""
        if self._inner and self.outcome is Outcome.COMPLETED:  # the failure was an inner call's
            self._inner[-1].swallowed()
        with self.attempt.lock:
            holder = next((scope for scope in self.lineage() if scope.conclusion is None), None)
            if holder is not None and self.conclusion and self.conclusion.outcome is Outcome.FAILED:
                holder._unresolved.append(replace(self.conclusion, from_call=True))

    def _report_late_answer(self) -> None:
        """It was given up on, but its thread lived on and the answer was billed."""
        with self.attempt.lock:
            self.conclusion, self.ended_at = COMPLETED, time.time_ns()
            self.span_id = self.span_id if self.is_provisional else new_span_id()
            self._report(COMPLETED)

    def _left_unresolved(self, conclusion: Conclusion, *, raised: bool) -> list[Conclusion]:
        return [replace(conclusion, from_call=True)] if conclusion is self._marked else []

    def _pass_up(self, parent: Scope, conclusion: Conclusion, error: Error | None) -> None:
        if conclusion.outcome is Outcome.COMPLETED:
            self._resolve(
                lambda earlier: (
                    earlier.from_call and (self.later_calls_recover or earlier.step == self.blame)
                )
            )
        super()._pass_up(parent, conclusion, error)

    def _span(self, conclusion: Conclusion) -> Span:
        span = super()._span(conclusion)
        span.name = f"{self._operation} {self.name}".rstrip()
        span.attributes[Attribute.OPERATION] = self._operation
        if self.name:
            span.attributes[Attribute.REQUEST_MODEL] = self.name
        if self.provider:
            span.attributes[Attribute.PROVIDER] = self.provider
        return span
