"""How another producer's span ended."""

import re
from typing import Any, NamedTuple

from chainslo._judging.endings import outcome_of_error
from chainslo._judging.spans import STATUS_ERROR
from chainslo._judging.values import Attributes, as_count, as_name
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo._tracker.error_codes import code_of


class SpanStatus(NamedTuple):
    outcome: str
    error_type: str = ""
    http_status: int = 0
    error_code: str = ""


COMPLETED = SpanStatus(Outcome.COMPLETED.value)
WAITING = SpanStatus(Outcome.WAITING.value)
LIMITED = SpanStatus(Outcome.LIMITED.value)
CANCELLED = SpanStatus(Outcome.CANCELLED.value)
STATUS_OK = 1

_TYPE_IN_MESSAGE = re.compile(
    r"([A-Z]\w{0,80}(?:Error|Exception|Exit|Interrupt|Exceeded)|ParentCommand)[:(]"
)
# As the clients of OpenAI, Anthropic and Google, and Pydantic AI, begin a message.
_STATUS_IN_MESSAGE = re.compile(
    r"""(?:\w+(?:: |\(["']))?(?:Error code: |status_code: |(?=\d+ [A-Z_]+\. ))([45]\d\d)\b"""
)
_FIELD_OF_BODY = re.compile(r"""["'](code|type|status)\\?["']: ?\\?["']([\w.-]+)\\?["']""")
_BOTOCORE = re.compile(r"An error occurred \((\w+)\) when calling")
_LONGEST_MESSAGE = 4000
_HTTP_ERRORS = range(400, 600)


class _ReportedError(Exception):
    """A provider's error, made again from its message for the rule that finds its code."""

    def __init__(self, message: str, status: int, body: dict[str, str]) -> None:
        super().__init__(message)
        self.status_code, self.body, self.status = status, body, body.get("status")


def read_status(span: Any, attributes: Attributes) -> SpanStatus:
    """`error.type` marks a failure too, unless the span says outright that it is OK."""
    code = span.status.code
    if code != STATUS_ERROR and (code == STATUS_OK or not attributes.get(Attribute.ERROR_TYPE)):
        return COMPLETED
    exception = last_exception(span)
    message = (exception.get(Attribute.ERROR_MESSAGE) or span.status.message)[:_LONGEST_MESSAGE]
    error_type = _class_name(
        attributes.pop(Attribute.ERROR_TYPE, None) or exception.get("exception.type")
    )
    # LangSmith wraps the text of every error in a plain `Exception`.
    if error_type in ("", "Exception") and (
        named := _TYPE_IN_MESSAGE.match(span.status.message or message)
    ):
        error_type = named[1]
    outcome = outcome_of_error(error_type)
    if outcome in (Outcome.COMPLETED, Outcome.WAITING):
        return COMPLETED if outcome == Outcome.COMPLETED else WAITING
    stated = _STATUS_IN_MESSAGE.match(message)
    status = as_count(
        attributes.get(Attribute.HTTP_STATUS) or (stated[1] if stated else error_type)
    )
    status = status if status and status in _HTTP_ERRORS else 0
    return SpanStatus(outcome.value, error_type, status, _error_code(message, status))


def last_exception(span: Any) -> dict[str, str]:
    for event in reversed(span.events):
        if event.name.endswith("exception"):
            return {item.key: item.value.string_value for item in event.attributes}
    return {}


def _error_code(message: str, status: int) -> str:
    """Only an HTTP client's error has one: a `code` in any other may be the user's data."""
    if status:
        return code_of(_ReportedError(message, status, dict(_FIELD_OF_BODY.findall(message)))) or ""
    if aws := _BOTOCORE.match(message):
        # Its message has no status. Of all its errors, only a bad request can be an overflow.
        status = 400 if aws[1] == "ValidationException" else 0
        return code_of(_ReportedError(message, status, {"code": aws[1]})) or ""
    return ""


def _class_name(error_type: object) -> str:
    """Some producers name the module too, which would split one error in two."""
    name = as_name(error_type)
    last = name.rpartition(".")[2]
    return last if last[:1].isupper() else name
