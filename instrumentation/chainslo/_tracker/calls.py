"""What model calls and tool calls have in common."""

import time

from chainslo._export.span import Span, Value
from chainslo._judging.vocabulary import Attribute, Kind, Outcome
from chainslo._tracker import samples
from chainslo._tracker.conclusion import Conclusion
from chainslo._tracker.content import UNKNOWN, as_text, digest
from chainslo._tracker.meter import PastCall
from chainslo._tracker.scope import Scope

# Naming quicker calls would cost a busy run a heartbeat at every tick.
_SLOW_NANOSECONDS = 1_000_000_000


class CallScope(Scope):
    kind: Kind

    def _begin(self, parent: Scope, name: str, request: object, *, checked: bool = True) -> None:
        self._place(parent.attempt, parent)
        self.model_call = self if self.kind is Kind.MODEL else None
        self.name = name
        self._try_key = (
            self.kind,
            self.path,
            name,
            parent.as_parent.span_id if self.kind is Kind.MODEL else 0,
        )
        self._request = None if request is UNKNOWN else digest(name, request)
        self._response: bytes | None = b""
        self._attributes: dict[str, Value] = {}
        self._content: dict[str, str] = {}
        self._digests: dict[str, tuple[bytes, ...]] = {}
        if checked:
            self._admit(self.kind, name, self._request)
        else:
            self._count(1)
        self._open()

    def _count(self, calls: int) -> None:
        for meter in self.meters:
            meter.count(self.kind, self.name, calls)

    def _capture(self, attribute: str, value: object) -> None:
        if self.attempt.captures_content and value is not UNKNOWN:
            is_sampled = attribute == Attribute.TOOL_RESULT and not isinstance(value, str)
            shown = samples.to_show(value) if is_sampled and samples.is_large(value) else value
            self._content[attribute] = as_text(shown)

    def _note_response(self, response: object) -> None:
        if response is not UNKNOWN and self._request is not None:
            is_large = samples.is_large(response)
            self._response = digest(samples.to_compare(response) if is_large else response)

    def open_call(self) -> dict[str, Value]:
        if not self.name or time.time_ns() - self.start < _SLOW_NANOSECONDS:
            return {}
        key = Attribute.TOOL_NAME if self.kind is Kind.TOOL else Attribute.REQUEST_MODEL
        return super().open_call() or {key: self.name}

    def discard(self) -> None:
        if self.conclusion is None:
            self._count(-1)
        super().discard()

    @property
    def _is_inner(self) -> bool:
        """It runs inside a tool call, so what it returns goes to that tool and not to the user."""
        return self.parent is not None and self.parent.is_in_tool

    def _gist(self, conclusion: Conclusion) -> bytes | None:
        """What a budget compares of the response, if not all of it."""
        return None

    def _span(self, conclusion: Conclusion) -> Span:
        span = super()._span(conclusion)
        span.attributes.update(self._attributes)
        span.content = {**self._content, **(span.content or {})}
        span.digests = dict(self._digests)
        request, compared = self._request, None
        # A call that pauses or is cancelled starts again on resume, which is no loop.
        if request and conclusion.outcome not in (Outcome.WAITING, Outcome.CANCELLED):
            error = conclusion.failure.type.encode(errors="replace") if conclusion.failure else b""
            # A response that cannot be read is like no other.
            response = self.span_id.to_bytes(8) if self._response is None else self._response
            whole = request + response + error
            parts = (request, whole) if self.kind is Kind.TOOL else (whole,)
            span.digests[Attribute.FINGERPRINT] = parts
            gist = self._gist(conclusion) if self.meters else None
            compared = whole if gist is None else request + gist + error
        failed = conclusion.outcome is Outcome.FAILED
        for meter in self.meters:
            meter.remember(
                self.kind, PastCall(request, compared, failed, self.start, self.ended_at)
            )
        return span
