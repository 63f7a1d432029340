"""Spans from chainslo's own SDK, which say outright what they are."""

from typing import Any

from chainslo._judging.spans import OWN_SOURCE, Flag
from chainslo._judging.vocabulary import (
    NO_ENDING,
    SERVER_OUTCOMES,
    Attribute,
    Ending,
    Kind,
    Outcome,
    ToolFlaw,
)
from chainslo_collector.attributes import Attributes, as_count, as_json, as_name, take_labels
from chainslo_collector.dialects.columns import Columns
from chainslo_collector.dialects.status import STATUS_ERROR
from chainslo_collector.errors import BadSpan

_KINDS = frozenset(kind.value for kind in Kind)
_OUTCOMES = frozenset(outcome.value for outcome in Outcome if outcome not in SERVER_OUTCOMES)
_FLAWS = frozenset({NO_ENDING, *Ending, *ToolFlaw})
_RUN_KINDS = (Kind.ATTEMPT, Kind.HEARTBEAT)
# Plain values: enum members are slow to look up.
_MODEL, _TOOL = Kind.MODEL.value, Kind.TOOL.value
_HAS_USAGE, _REPLAYED = Flag.HAS_USAGE.value, Flag.REPLAYED.value
_MAX_HTTP_STATUS = 599
_FLAGS = {
    Attribute.BLOCKED: Flag.BLOCKED.value,
    Attribute.REPLAYED: Flag.REPLAYED.value,
    Attribute.RETRY: Flag.RETRY.value,
}
_TOKENS = (
    Attribute.INPUT_TOKENS,
    Attribute.OUTPUT_TOKENS,
    Attribute.CACHE_READ_TOKENS,
    Attribute.CACHE_WRITE_TOKENS,
    Attribute.CACHE_WRITE_1H_TOKENS,
    Attribute.REASONING_TOKENS,
)
_NO_TOKENS = [0] * len(_TOKENS)
_FACTS = {
    "run_id": Attribute.RUN_ID,
    "framework": Attribute.FRAMEWORK,
    "cap": Attribute.CAP,
    "reason": Attribute.REASON,
    "error_location": Attribute.ERROR_LOCATION,
    "stopped_tool": Attribute.STOPPED_TOOL,
    "ending_step": Attribute.ENDING_STEP,
}


def read(span: Any, attributes: Attributes) -> Columns:
    """Read a span, taking out of `attributes` whatever gets a column."""
    take = attributes.pop
    kind = as_name(take(Attribute.KIND))
    if kind not in _KINDS:
        raise BadSpan(f"{Attribute.KIND} has a value that this server does not know")
    outcome = as_name(take(Attribute.OUTCOME, ""))
    if not outcome:
        outcome = "failed" if span.status.code == STATUS_ERROR else "completed"
    elif outcome not in _OUTCOMES:
        raise BadSpan(f"{Attribute.OUTCOME} must be one of {', '.join(sorted(_OUTCOMES))}")

    step = as_name(take(Attribute.STEP, ""))
    chain = provider = facts = ""
    flags = 0
    for key in _FLAGS:
        if key in attributes and take(key) is True:
            flags |= _FLAGS[key]
    tokens = _NO_TOKENS
    if kind == _MODEL:
        name = as_name(
            take(Attribute.RESPONSE_MODEL, None) or attributes.get(Attribute.REQUEST_MODEL)
        )
        provider = as_name(take(Attribute.PROVIDER, None))
        counts = [as_count(take(key)) if key in attributes else None for key in _TOKENS]
        if counts[0] is not None or counts[1] is not None:
            flags |= _HAS_USAGE
        if attributes.get(Attribute.OPERATION) == "embeddings":
            flags |= Flag.EMBEDDING.value
        if not flags & _REPLAYED:
            tokens = [count or 0 for count in counts]
    elif kind == _TOOL:
        name = as_name(
            take(Attribute.TOOL_NAME) if Attribute.TOOL_NAME in attributes else span.name
        )
    elif kind in _RUN_KINDS:
        name = chain = as_name(take(Attribute.CHAIN, None))
        if not chain:
            raise BadSpan(f"a span of kind {kind} needs {Attribute.CHAIN}")
        if kind == Kind.HEARTBEAT and not span.parent_span_id:
            raise BadSpan("a heartbeat needs its attempt as parent")
        step = as_name(take(Attribute.STOPPED_AT, step))
        facts = _facts(attributes)
    else:
        name = step or as_name(span.name)

    status = as_count(take(Attribute.HTTP_STATUS, 0)) or 0
    return (
        OWN_SOURCE,
        kind,
        name,
        chain,
        step,
        outcome,
        as_name(take(Attribute.ERROR_TYPE, "")),
        status if status <= _MAX_HTTP_STATUS else 0,
        provider,
        *tokens,
        flags,
        _hash(take(Attribute.FINGERPRINT, None)),
        _hash(take(Attribute.EFFECT_KEY, None)),
        _flaw(attributes) if Attribute.FLAW in attributes else "",
        as_name(attributes[Attribute.ERROR_CODE]) if Attribute.ERROR_CODE in attributes else "",
        as_name(take(Attribute.CONVERSATION_ID, "")),
        facts,
    )


def _facts(attributes: Attributes) -> str:
    facts: Attributes = {
        fact: as_name(attributes.pop(key)) for fact, key in _FACTS.items() if key in attributes
    }
    labels = take_labels(attributes)
    return as_json({**facts, "labels": labels} if labels else facts)


def _flaw(attributes: Attributes) -> str:
    """It stays among the attributes, for the span's page. A newer SDK's word decides nothing."""
    flaw = as_name(attributes[Attribute.FLAW])
    if flaw == NO_ENDING:
        del attributes[Attribute.FLAW]
    return flaw if flaw in _FLAWS else ""


def _hash(digits: Any) -> int:
    if digits is None:
        return 0
    try:
        return int(digits, 16) % 2**64
    except (TypeError, ValueError):
        return 0
