"""How another producer's span ended."""

import re
from typing import Any

from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo_collector.attributes import Attributes, as_count, as_name

Ending = tuple[str, str, int]
"""The outcome, the error's type and its HTTP status."""

COMPLETED: Ending = (Outcome.COMPLETED.value, "", 0)
STATUS_ERROR = 2

_WAITING: Ending = (Outcome.WAITING.value, "", 0)
# Frameworks raise these to steer a run, and most producers report them as errors.
_NO_ERRORS = {
    "ApprovalRequired": _WAITING,
    "CallDeferred": _WAITING,
    "GraphInterrupt": _WAITING,
    "HumanFeedbackPending": _WAITING,
    "NodeInterrupt": _WAITING,
    "NodeInterruptedError": _WAITING,
    "ParentCommand": COMPLETED,
}
_CANCELLATIONS = frozenset({"CancelledError", "GeneratorExit"})
_TYPE_IN_MESSAGE = re.compile(r"([A-Z]\w{0,80}(?:Error|Exception|Exit|Interrupt|Exceeded))[:(]")
_STATUS_IN_MESSAGE = re.compile(r"(?:Error code: |status_code: )([45]\d\d)\b")
_HTTP_ERRORS = range(400, 600)


def read_error(span: Any, attributes: Attributes) -> Ending:
    """Read the ending of a span whose status is an error."""
    exception, description = last_exception(span), span.status.message
    error_type = _class_name(
        attributes.pop(Attribute.ERROR_TYPE, None) or exception.get("exception.type")
    )
    if not error_type and (named := _TYPE_IN_MESSAGE.match(description)):
        error_type = named[1]
    if error_type in _NO_ERRORS:
        return _NO_ERRORS[error_type]
    stated = _STATUS_IN_MESSAGE.match(exception.get(Attribute.ERROR_MESSAGE) or description)
    status = as_count(
        attributes.get(Attribute.HTTP_STATUS) or (stated[1] if stated else error_type)
    )
    return (
        (Outcome.CANCELLED if error_type in _CANCELLATIONS else Outcome.FAILED).value,
        error_type,
        status if status and status in _HTTP_ERRORS else 0,
    )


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
