"""Turns a decoded request into rows, refusing bad spans one by one."""

import logging
import traceback
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from chainslo._judging.own_spans import read_own
from chainslo._judging.values import Attributes, BadSpan, as_count, as_name
from chainslo._judging.vocabulary import Attribute, Kind, ResourceAttribute
from chainslo_collector import evaluations, limits
from chainslo_collector.attributes import CUT_MARK, as_json, plain, read_attribute
from chainslo_collector.clocks import SentAt
from chainslo_collector.dialects import foreign
from chainslo_collector.size_checks import too_large
from chainslo_collector.wire import LazyRequest
from chainslo_storage.clock import microseconds
from chainslo_storage.feedback import SentFeedback
from chainslo_storage.writer import HealthReport

_NO_TRACE = bytes(16)
_NO_SPAN = bytes(8)
_KIND = Attribute.KIND
_HEALTH, _FEEDBACK = Kind.HEALTH.value, Kind.FEEDBACK.value
_NOT_OF_A_RUN = (_HEALTH, _FEEDBACK)
_BAD_TIME = (
    f"times must be nanoseconds since 1970, at most {limits.MAX_AGE.days} days ago "
    f"and {limits.MAX_AHEAD.days} day ahead"
)
_CAUSES_SHOWN = 3
_number = int.from_bytes
_log = logging.getLogger(__name__)
_logged_faults: set[str] = set()


class Resource(NamedTuple):
    service: str
    version: str
    environment: str
    host: str


@dataclass
class DecodedRequest:
    """What one request held."""

    rows: list[tuple[Any, ...]] = field(default_factory=list)
    health: list[HealthReport] = field(default_factory=list)
    feedback: list[SentFeedback] = field(default_factory=list)
    rejected: Counter[str] = field(default_factory=Counter)
    """How many spans were refused, by cause."""

    cut: int = 0
    """How many spans had an attribute cut short."""

    weight: int = 0
    """Rows can outweigh their request: each repeats its resource, and JSON escapes its text."""

    def explain_rejections(self) -> str:
        causes = self.rejected.most_common(_CAUSES_SHOWN)
        return "; ".join(f"{count} rejected: {cause}" for cause, count in causes)


def normalise(
    request: LazyRequest,
    decoded: DecodedRequest,
    now: datetime,
    sent_at: SentAt,
    *,
    store_content: bool,
) -> None:
    """Add the request's spans to `decoded`."""
    window = microseconds(now - limits.MAX_AGE) * 1000, microseconds(now + limits.MAX_AHEAD) * 1000
    for group in request.resource_spans:
        try:
            resource = _resource(group.resource)
        except BadSpan as error:
            decoded.rejected[f"in the resource, {error}"] += sum(
                len(scope.spans) for scope in group.scope_spans
            )
            continue
        for scope in group.scope_spans:
            if scope.spans:
                sent = sent_at(resource.service, resource.host, scope.spans[-1].end_time_unix_nano)
                _add_scope(decoded, scope, resource, sent, window, store_content)


def _add_scope(
    decoded: DecodedRequest,
    scope: Any,
    resource: Resource,
    sent_at: int,
    window: tuple[int, int],
    store_content: bool,
) -> None:
    """This loop is most of what ingest costs, so it looks up little and calls little."""
    earliest, latest = window
    service, version, environment, host = resource
    scope_name, resource_weight = scope.scope.name, sum(map(len, resource))
    rows, weight = decoded.rows, decoded.weight
    longest, heaviest = limits.MAX_ATTRIBUTE_CHARACTERS, limits.MAX_STORED_BYTES
    for span in scope.spans:
        try:
            trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_span_id
            start, end = span.start_time_unix_nano, span.end_time_unix_nano
            if len(trace_id) != 16 or trace_id == _NO_TRACE:
                raise BadSpan("the trace id must be 16 bytes, not all zero")
            if len(span_id) != 8 or span_id == _NO_SPAN:
                raise BadSpan("the span id must be 8 bytes, not all zero")
            if parent_id and len(parent_id) != 8:
                raise BadSpan("the parent span id must be 8 bytes, or empty")
            attributes = dict(map(read_attribute, span.attributes[:]))
            # A report of lost spans is taken whatever its time: a wrong clock may be the cause.
            if (
                not (earliest <= start < latest and end < latest)
                and attributes.get(_KIND) != _HEALTH
            ):
                raise BadSpan(_BAD_TIME)
            if _KIND not in attributes:
                reading, attributes = foreign.read(span, attributes, scope_name, store_content)
            elif attributes[_KIND] not in _NOT_OF_A_RUN:
                reading = read_own(span, attributes, as_json)
            elif attributes[_KIND] == _FEEDBACK:
                given = evaluations.of_own_span(_number(span_id), start, attributes, environment)
                decoded.feedback.append(given)
                continue
            else:
                decoded.health.append(_health_report(_number(span_id), attributes, resource))
                continue
            stored = as_json(attributes)
        except BadSpan as error:
            decoded.rejected[str(error)] += 1
            continue
        except Exception as error:
            decoded.rejected[_report_fault(error)] += 1
            continue
        size = len(stored)
        if size > longest and CUT_MARK in stored:
            decoded.cut += 1
        weight += resource_weight + size + len(reading[-1])
        if weight > heaviest:
            raise too_large(f"would take over {heaviest // limits.MIB} MiB to store")
        # A wall clock that was set back is no reason to lose a span.
        duration = end - start if end > start else 0
        head = trace_id, _number(span_id), _number(parent_id), start, duration
        rows.append(head + reading + (stored, service, version, environment, host, sent_at))
    decoded.weight = weight


def _health_report(span_id: int, attributes: Attributes, resource: Resource) -> HealthReport:
    dropped = as_count(attributes.get(Attribute.DROPPED_SPANS)) or 0
    hook = as_name(attributes.get(Attribute.BROKEN_HOOK))
    service, _, environment, host = resource
    cause = as_name(attributes.get(Attribute.DROP_CAUSE))
    return HealthReport(span_id, service, environment, host, dropped, hook, cause)


def _report_fault(error: Exception) -> str:
    """A fault in a dialect costs one span, not the request. Its message may quote content."""
    name = type(error).__name__
    if name not in _logged_faults:
        _logged_faults.add(name)
        where = "".join(traceback.format_tb(error.__traceback__))
        _log.error("A span could not be read, which is a bug in chainslo: %s\n%s", name, where)
    return f"chainslo could not read it: {name}"


def _resource(resource: Any) -> Resource:
    values = {item.key: item.value for item in resource.attributes}

    def name(key: str) -> str:
        return as_name(plain(values[key])) if key in values else ""

    return Resource(
        name(ResourceAttribute.SERVICE),
        name(ResourceAttribute.VERSION),
        name(ResourceAttribute.ENVIRONMENT) or name(ResourceAttribute.LEGACY_ENVIRONMENT),
        name(ResourceAttribute.HOST),
    )
