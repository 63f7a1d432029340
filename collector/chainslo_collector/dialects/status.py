"""How another producer's span ended."""

import re
from typing import Any

from chainslo._judging.endings import outcome_of_error
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo_collector.attributes import Attributes, as_count, as_name

SpanStatus = tuple[str, str, int]
"""The outcome, the error's type and its HTTP status."""

COMPLETED: SpanStatus = (Outcome.COMPLETED.value, "", 0)
STATUS_ERROR = 2

_TYPE_IN_MESSAGE = re.compile(r"([A-Z]\w{0,80}(?:Error|Exception|Exit|Interrupt|Exceeded))[:(]")
_STATUS_IN_MESSAGE = re.compile(r"(?:Error code: |status_code: )([45]\d\d)\b")
_HTTP_ERRORS = range(400, 600)


def read_error(span: Any, attributes: Attributes) -> SpanStatus:
    """Read a span whose OTLP status is an error."""
    exception, description = last_exception(span), span.status.message
    error_type = _class_name(
        attributes.pop(Attribute.ERROR_TYPE, None) or exception.get("exception.type")
    )
    if not error_type and (named := _TYPE_IN_MESSAGE.match(description)):
        error_type = named[1]
    outcome = outcome_of_error(error_type)
    if outcome in (Outcome.COMPLETED, Outcome.WAITING):
        return outcome.value, "", 0
    stated = _STATUS_IN_MESSAGE.match(exception.get(Attribute.ERROR_MESSAGE) or description)
    status = as_count(
        attributes.get(Attribute.HTTP_STATUS) or (stated[1] if stated else error_type)
    )
    return outcome.value, error_type, status if status and status in _HTTP_ERRORS else 0


def last_exception(span: Any) -> dict[str, str]:
    for event in reversed(span.events):
        if event.name.endswith("exception"):
            return {item.key: item.value.string_value for item in event.attributes}
    return {}


def _class_name(error_type: object) -> str:
    """Some producers name the module too, which would split one error in two."""
    name = as_name(error_type)
    last = name.rpartition(".")[2]
    return last if last[:1].isupper() else name
