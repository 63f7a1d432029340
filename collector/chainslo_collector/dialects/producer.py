"""Turns what a dialect found in a span into its columns.

This runs for every span, so it builds plain tuples in the order of `SpanRow`.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from chainslo._judging.spans import STATUS_ERROR, Columns, Flag, ForeignKind
from chainslo._judging.tool_results import error_in_result
from chainslo._judging.values import Attributes, as_name, take_labels
from chainslo._judging.vocabulary import Attribute, Kind, Outcome, ToolFlaw
from chainslo_collector.attributes import as_json
from chainslo_collector.dialects.fingerprints import tool_fingerprint
from chainslo_collector.dialects.names import chain_name, plain_name, step_name, without_url_secrets
from chainslo_collector.dialects.replies import NOT_SHOWN, Reply, judge
from chainslo_collector.dialects.status import (
    COMPLETED,
    SpanStatus,
    last_exception,
    read_status,
)
from chainslo_collector.dialects.usage import INPUT_KEYS, NO_TOKENS, Tokens, scope_usage

# Plain values: enum members and class attributes are slow to look up.
AGENT = ForeignKind.AGENT.value
GROUP = ForeignKind.GROUP.value
RUNNER = ForeignKind.RUNNER.value
STEP = Kind.STEP.value
_OTHER = ForeignKind.OTHER.value
_MODEL = Kind.MODEL.value
_TOOL = Kind.TOOL.value
_HAS_USAGE = Flag.HAS_USAGE.value
_ENTRY_POINT = Flag.ENTRY_POINT.value
_REMOTE_PARENT = Flag.REMOTE_PARENT.value
_COMPLETED: tuple[str, str, int, str] = (*COMPLETED,)
_FAILED = Outcome.FAILED.value
_CHAIN = Attribute.CHAIN
_CONVERSATION_ID = Attribute.CONVERSATION_ID
_ERROR_TYPE = Attribute.ERROR_TYPE
_LABEL_PREFIX = Attribute.LABEL_PREFIX

_OTLP_REMOTE_PARENT = 0x200
_OTLP_SERVER_AND_CONSUMER = (2, 5)


@dataclass(frozen=True, slots=True)
class Producer:
    """A dialect, and the framework that it describes.

    `within` is the chain that a step or a call says it is part of. It names the run until the
    root comes.
    """

    source: str
    framework: str
    facts: str

    def scope(
        self,
        span: Any,
        attributes: Attributes,
        kind: str,
        name: object,
        *,
        entry_point: bool = False,
        within: str = "",
        status: SpanStatus | None = None,
        said: Attributes | None = None,
        flaw: str = "",
    ) -> Columns:
        """A span that holds other work. What it has `said` becomes its run's facts."""
        if not INPUT_KEYS.isdisjoint(attributes) and (totals := scope_usage(attributes)):
            said = {**(said or {}), "usage": totals}
        step, facts = step_name(name), self.facts
        if kind != STEP:
            within = chain_name(attributes.get(_CHAIN) or step)
            if _LABEL_PREFIX in "".join(attributes):
                said = {**(said or {}), "labels": take_labels(attributes)}
        if said:
            facts = as_json({"framework": self.framework, **said})
        flags = _ENTRY_POINT if entry_point else 0
        return self._columns(
            span, attributes, kind, step or kind, within, flags, facts, 0, status, flaw
        )

    def model(
        self,
        span: Any,
        attributes: Attributes,
        name: str,
        provider: object,
        used: Tokens | None,
        fingerprint: int,
        finish_reason: object,
        reply: Reply,
        within: str,
        flags: int,
    ) -> Columns:
        status, flaw = COMPLETED, ""
        if span.status.code == STATUS_ERROR or _ERROR_TYPE in attributes:
            status = read_status(span, attributes)
        if not used:
            used = NO_TOKENS
        elif used[0] or not used[1]:  # An output with no input lacks part of its usage.
            flags |= _HAS_USAGE
        if status is not COMPLETED:
            # A call that used tokens was answered.
            flags |= Flag.BLOCKED.value if used[0] else 0
        elif finish_reason or reply is not NOT_SHOWN:
            blocked, flaw = judge(reply, finish_reason, attributes, used[1], used[-1])
            if blocked:
                status, flags = SpanStatus(_FAILED, blocked), flags | Flag.BLOCKED.value
        return self._columns(
            span, attributes, _MODEL, name or "unknown", within, flags, self.facts,
            fingerprint, status, flaw, as_name(provider), used,
        )  # fmt: skip

    def tool(
        self,
        span: Any,
        attributes: Attributes,
        name: str,
        given: object,
        result: object,
        within: str = "",
        status: SpanStatus | None = None,
    ) -> Columns:
        """`given` and `result` are None if the span does not show them."""
        flaw = ""
        # Looking for these words is far quicker than parsing each result.
        may_be_error = result is not None and (
            type(result) is not str or "rror" in result or "false" in result or "RROR" in result
        )
        if may_be_error and not status and (found := error_in_result(result)):
            status = read_status(span, attributes)
            if status is COMPLETED or (status.outcome == _FAILED and not last_exception(span)):
                flaw = found.flaw.value
            if flaw == ToolFlaw.ERROR_RESULT:
                # A refusal is the same refusal, though its text has a new id or time.
                status, result = SpanStatus(_FAILED, status.error_type or found.type), None
        return self._columns(
            span, attributes, _TOOL, without_url_secrets(name), within, 0, self.facts,
            tool_fingerprint(span, name, given, result), status, flaw,
        )  # fmt: skip

    def other(self, span: Any, attributes: Attributes) -> Columns:
        # Older SDKs set no flags, but a span that serves a request has its parent elsewhere.
        flags = _REMOTE_PARENT if span.kind in _OTLP_SERVER_AND_CONSUMER else 0
        return self._columns(
            span, attributes, _OTHER, plain_name(as_name(span.name)), "", flags, ""
        )

    def _columns(
        self,
        span: Any,
        attributes: Attributes,
        kind: str,
        name: str,
        chain: str,
        flags: int,
        facts: str,
        fingerprint: int = 0,
        status: SpanStatus | None = None,
        flaw: str = "",
        provider: str = "",
        used: Tokens = NO_TOKENS,
    ) -> Columns:
        if status is None and (span.status.code == STATUS_ERROR or _ERROR_TYPE in attributes):
            status = read_status(span, attributes)
        outcome, error_type, http_status, error_code = status or _COMPLETED
        if span.flags & _OTLP_REMOTE_PARENT:
            flags |= _REMOTE_PARENT
        inputs, outputs, cache_read, cache_write, reasoning = used
        return (
            self.source, kind, name, chain, "", outcome, error_type, http_status, provider,
            inputs, outputs, cache_read, cache_write, 0, reasoning, flags, fingerprint, 0,
            flaw, error_code, as_name(attributes.pop(_CONVERSATION_ID, "")), facts,
        )  # fmt: skip


@lru_cache(maxsize=256)
def producer(source: str, framework: str = "") -> Producer:
    return Producer(source, framework, as_json({"framework": framework} if framework else {}))
