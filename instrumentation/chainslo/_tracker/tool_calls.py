"""A tool call."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace

from chainslo._export.span import Span, Value, new_span_id
from chainslo._judging.tool_results import ResultError, error_in_result
from chainslo._judging.vocabulary import Attribute, Kind, Outcome, ToolFlaw
from chainslo._tracker.calls import CallScope
from chainslo._tracker.conclusion import Conclusion, Failure
from chainslo._tracker.content import UNKNOWN, as_text, digest, parsed_arguments
from chainslo._tracker.scope import Error, Scope

_OF_AN_INTENT = (Attribute.TOOL_NAME, Attribute.IDEMPOTENT, Attribute.REPLAYED)
_LONGEST_REFUSAL = 2000
_REQUEST_ID = re.compile(
    r"\b(?:req(?:uest)?|trace|correlation|ref(?:erence)?)[\W_]{0,2}(?:id)?[\W_]{0,4}[\w-]*\d[\w-]*",
    re.IGNORECASE,
)
_WORD_WITH_A_DIGIT = re.compile(r"[\w-]*\d[\w-]*")


class ToolCall(CallScope):
    """A tool call. Give it its result with `set_result()`, then `end()` it."""

    kind = Kind.TOOL
    is_in_tool = True
    _result: object = UNKNOWN
    _result_error: ResultError | None = None
    _wrapped: "ToolCall | None" = None
    """Its only child so far, which is the same call unless more follows."""

    def __init__(
        self,
        parent: Scope,
        name: str,
        *,
        arguments: object = UNKNOWN,
        call_id: str | None = None,
        tool_type: str = "function",
        replayed: bool = False,
        plain: bool = False,
        checked: bool = True,
    ) -> None:
        if plain:
            self.is_plain = self.ends_itself = True
        self._call_id = call_id
        if isinstance(parent, ToolCall) and parent.meters and parent.conclusion is None:
            parent._make_room_for(self)
        self._begin(parent, name, parsed_arguments(arguments), checked=checked)
        self._attributes = {
            Attribute.OPERATION: "execute_tool",
            Attribute.TOOL_NAME: name,
            Attribute.TOOL_TYPE: tool_type,
        }
        if call_id:
            self._attributes[Attribute.TOOL_CALL_ID] = call_id
        if replayed:
            self.set_replayed()
        self._capture(Attribute.TOOL_ARGUMENTS, arguments)
        exporter = self.attempt.exporter
        is_to_run = checked and not replayed
        if is_to_run and exporter is not None and name in exporter.settings.side_effect_tools:
            self.set_side_effect()

    def _make_room_for(self, inner: "ToolCall") -> None:
        """As on the server, a tool that only calls another tool is one call to a budget."""
        is_first = self._last_child is None and not self._children
        if is_first or self._wrapped is not None:
            self._wrapped = inner if is_first else None
            for meter in self.meters:
                meter.count(Kind.TOOL, "", -1 if is_first else 1)

    def rename(self, name: str) -> None:
        self.name = self._attributes[Attribute.TOOL_NAME] = name

    def set_replayed(self) -> None:
        """A cache answered, so the tool did not run."""
        self._attributes[Attribute.REPLAYED] = True

    def set_result(self, result: object, *, raw: object = UNKNOWN) -> None:
        """`raw` is what the tool's own code returned, if the framework has made text of that."""
        self._note_response(result)
        self._capture(Attribute.TOOL_RESULT, result)
        self._result = result
        self._result_error = error_in_result(result if raw is UNKNOWN else raw)

    def set_error_result(self, error_type: str, message: object = None) -> None:
        """It raised nothing, and returned its framework's own form of an error."""
        self._result_error = ResultError(ToolFlaw.ERROR_RESULT, error_type, message)

    def set_side_effect(self, idempotency_key: object = None) -> None:
        """Calls with the same key, or without one the same arguments, have the same effect."""
        key = self._request if idempotency_key is None else digest(self.name, str(idempotency_key))
        # With nothing to compare, each call is an effect of its own.
        self._digests[Attribute.EFFECT_KEY] = (key or self.span_id.to_bytes(8),)
        if idempotency_key is not None:
            self._attributes[Attribute.IDEMPOTENT] = True
        self._note_intent()
        self.attempt.secure()

    def discard(self) -> None:
        if self.conclusion is None and Attribute.EFFECT_KEY in self._digests:
            self.set_replayed()
            self._note_intent()
        super().discard()

    def _note_intent(self) -> None:
        said: dict[str, Value] = {Attribute.KIND: Kind.INTENT, Attribute.STEP: self.path}
        said |= {key: self._attributes[key] for key in _OF_AN_INTENT if key in self._attributes}
        now, digests = time.time_ns(), dict(self._digests)
        if self._request is not None:
            digests[Attribute.FINGERPRINT] = (self._request, b"")
        span = Span(f"intent {self.name}", new_span_id(), self.span_id, now, now, said)
        span.digests = digests
        with self.attempt.lock:
            self.attempt.emit(span)

    def _judge(
        self, error: Error | None, outcome: Outcome | None, cap: str | None, at: str | None
    ) -> Conclusion:
        conclusion = super()._judge(error, outcome, cap, at)
        if conclusion.outcome is Outcome.COMPLETED and (found := self._result_error):
            self._attributes[Attribute.FLAW] = found.flaw
            if found.flaw is ToolFlaw.ERROR_RESULT:
                conclusion = self._judge_error(_as_error(found), Outcome.FAILED, None)
        if conclusion.outcome is not Outcome.FAILED:
            return conclusion
        if not self._is_inner:
            result = None if self._result is UNKNOWN else self._result
            self.attempt.answers.add_tool_error(self.name, self.blame, self._call_id, result)
        return replace(conclusion, tool=self.name)

    def _gist(self, conclusion: Conclusion) -> bytes | None:
        """A refusal is the same refusal, though its text has a new id or time."""
        result = self._result
        if conclusion.outcome is Outcome.FAILED:
            return b""
        if (
            isinstance(result, Mapping)
            and len(result) <= _LONGEST_REFUSAL
            and all(map(_is_small, result.values()))
        ):
            result = as_text(result)
        if not (isinstance(result, str) and _is_small(result)):
            return None
        return digest((_WORD_WITH_A_DIGIT if self._result_error else _REQUEST_ID).sub("", result))

    def _left_unresolved(self, conclusion: Conclusion, *, raised: bool) -> list[Conclusion]:
        # The agent reads the tool's result and carries on, whatever went wrong inside it.
        return [conclusion] if conclusion.outcome is Outcome.WAITING and not raised else []

    def _span(self, conclusion: Conclusion) -> Span:
        span = super()._span(conclusion)
        span.name = f"execute_tool {self.name}"
        self._result, self._result_error = UNKNOWN, None
        return span


def _as_error(found: ResultError) -> Error:
    if isinstance(found.detail, BaseException):
        return found.detail
    return Failure(found.type, found.detail if isinstance(found.detail, str) else None)


def _is_small(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= _LONGEST_REFUSAL
    return isinstance(value, int | float | None)
