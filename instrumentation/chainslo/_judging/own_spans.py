"""Spans from chainslo's own SDK, which say outright what they are."""

from collections.abc import Callable
from typing import Any

from chainslo._judging.spans import OWN_SOURCE, STATUS_ERROR, Columns, Flag
from chainslo._judging.usage import TERMS, UNITS
from chainslo._judging.values import Attributes, BadSpan, as_count, as_name, take_labels
from chainslo._judging.vocabulary import (
    LONGEST_NOTE,
    MOST_DOLLARS,
    NO_ENDING,
    SERVER_OUTCOMES,
    SILENT_OPERATIONS,
    Attribute,
    Ending,
    Kind,
    Outcome,
    ToolFlaw,
)

_KINDS = frozenset(kind.value for kind in Kind)
_OUTCOMES = frozenset(outcome.value for outcome in Outcome if outcome not in SERVER_OUTCOMES)
_FLAWS = frozenset({NO_ENDING, *Ending, *ToolFlaw})
_RUN_KINDS = (Kind.ATTEMPT, Kind.HEARTBEAT)
# Plain values: enum members are slow to look up.
_MODEL, _TOOL = Kind.MODEL.value, Kind.TOOL.value
_HAS_USAGE, _REPLAYED = Flag.HAS_USAGE.value, Flag.REPLAYED.value
_MAX_HTTP_STATUS = 599
_EXTRAS = {Attribute.EXTRA_PREFIX + name: name for name in (*UNITS, *TERMS)}
_FLAGS = {
    Attribute.BLOCKED: Flag.BLOCKED.value,
    Attribute.REPLAYED: Flag.REPLAYED.value,
    Attribute.RETRY: Flag.RETRY.value,
    Attribute.JOINED: Flag.REMOTE_PARENT.value,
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
    "resumes": Attribute.RESUMES,
    "stopped_at": Attribute.STOPPED_AT,
}


def read_own(span: Any, attributes: Attributes, as_json: Callable[[Attributes], str]) -> Columns:
    """Read an OTLP span, taking out of `attributes` whatever gets a column."""
    take = attributes.pop
    kind = as_name(take(Attribute.KIND))
    if kind not in _KINDS:
        raise BadSpan(f"{Attribute.KIND} has a value that this server does not know")
    if kind == Kind.COPY:
        attributes.clear()  # They are another producer's, so may hold content.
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
        if not attributes.keys().isdisjoint(_EXTRAS) and (extras := _extras(attributes)):
            facts = as_json({"extras": extras})
            flags |= 0 if extras.keys().isdisjoint(UNITS) else _HAS_USAGE
        if attributes.get(Attribute.OPERATION) in SILENT_OPERATIONS:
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
        facts = as_json(_facts(attributes))
    elif kind == Kind.COST:
        name, facts = as_name(take(Attribute.COST_NAME, span.name)), as_json(_cost(attributes))
    elif kind == Kind.INTENT:
        name = as_name(take(Attribute.TOOL_NAME, None))
    elif kind == Kind.APPROVAL:
        name, facts = as_name(take(Attribute.TOOL_NAME, None)), as_json(_approval(attributes))
    else:
        name = kind if kind == Kind.COPY else step or as_name(span.name)
        if kind == Kind.STEP and (chain := as_name(take(Attribute.CHAIN, None))):
            flags, facts = flags | Flag.ENTRY_POINT.value, as_json(_facts(attributes))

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


def _facts(attributes: Attributes) -> Attributes:
    facts: Attributes = {
        fact: as_name(attributes.pop(key)) for fact, key in _FACTS.items() if key in attributes
    }
    if labels := take_labels(attributes):
        facts["labels"] = labels
    prefix = Attribute.OTHER_ID_PREFIX
    if keys := [key for key in attributes if key.startswith(prefix)]:
        facts["ids"] = {as_name(k.removeprefix(prefix)): as_name(attributes.pop(k)) for k in keys}
    return facts


def _extras(attributes: Attributes) -> Attributes:
    """They stay among the attributes, for the span's page."""
    given = {name: attributes[key] for key, name in _EXTRAS.items() if key in attributes}
    return {
        name: as_name(value) if name in TERMS else value
        for name, value in given.items()
        if name in TERMS or (type(value) in (int, float) and 0 < value < 2**32)
    }


def _cost(attributes: Attributes) -> Attributes:
    dollars = attributes.pop(Attribute.COST_USD, None)
    if type(dollars) not in (int, float) or not 0 <= dollars <= MOST_DOLLARS:
        raise BadSpan(f"{Attribute.COST_USD} must be a number from 0 to {MOST_DOLLARS:,}")
    return {"nanodollars": round(dollars * 1e9)}


def _approval(attributes: Attributes) -> Attributes:
    """They stay among the attributes, for the span's page."""
    if not isinstance(approved := attributes.get(Attribute.APPROVED), bool):
        raise BadSpan(f"an approval needs {Attribute.APPROVED}, true or false")
    return {
        "approved": approved,
        "by": as_name(attributes.get(Attribute.APPROVAL_BY)),
        "why": str(attributes.get(Attribute.APPROVAL_REASON, ""))[:LONGEST_NOTE],
        "origin": as_name(attributes.get(Attribute.APPROVAL_ORIGIN)),
        "call_id": as_name(attributes.get(Attribute.TOOL_CALL_ID)),
    }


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
