"""Reads feedback: the SDK's own spans, and OpenTelemetry's evaluation events and log records."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from chainslo._judging.facts import Feedback
from chainslo._judging.values import Attributes, BadSpan, as_name
from chainslo._judging.vocabulary import LONGEST_NOTE, Attribute
from chainslo_collector.attributes import plain
from chainslo_storage.feedback import SentFeedback, Subject

EVENT = "gen_ai.evaluation.result"

# Words such as "true" and "yes" are left out: for a name like `hallucination` they mean a failure.
_PASSED = {
    **dict.fromkeys(
        ("pass", "passed", "correct", "relevant", "good", "success", "thumbs_up"), True
    ),
    **dict.fromkeys(("fail", "failed", "incorrect", "not_relevant", "irrelevant", "bad"), False),
    **dict.fromkeys(("failure", "thumbs_down"), False),
}


def of_own_span(span_id: int, at: int, attributes: Attributes, environment: str) -> SentFeedback:
    return SentFeedback(span_id, _subject(attributes, environment), _feedback(attributes, at))


class Evaluations:
    """Those of one request. An explanation may quote a prompt, so it is kept only as content is."""

    def __init__(self, now: int, rejected: Counter[str], *, store_content: bool) -> None:
        self._now, self._rejected, self._store_content = now, rejected, store_content

    def in_spans(self, request: Any) -> Iterator[SentFeedback]:
        scopes = (scope for group in request.resource_spans for scope in group.scope_spans)
        for span in (span for scope in scopes for span in scope.spans):
            for event in span.events:
                if event.name == EVENT:
                    yield from self._read(span, event.time_unix_nano, event.attributes)

    def in_logs(self, request: Any) -> Iterator[SentFeedback]:
        scopes = (scope for group in request.resource_logs for scope in group.scope_logs)
        for record in (record for scope in scopes for record in scope.log_records):
            # Before records had a field for it, the name was an attribute.
            names = (
                each.value.string_value for each in record.attributes if each.key == "event.name"
            )
            if EVENT in (record.event_name, *names):
                at = record.time_unix_nano or record.observed_time_unix_nano
                yield from self._read(record, at, record.attributes)
            else:
                self._rejected[f"of log records, chainslo keeps only {EVENT}"] += 1

    def _read(self, parent: Any, at: int, items: Iterable[Any]) -> Iterator[SentFeedback]:
        try:
            attributes = {item.key: plain(item.value) for item in items}
            if "error.type" in attributes:
                return  # The grader failed, which says nothing of the run.
            if not self._store_content:
                attributes.pop(Attribute.FEEDBACK_NOTE, None)
            trace_id = parent.trace_id if any(parent.trace_id) else b""
            subject = _subject(attributes, "", trace_id.hex(), int.from_bytes(parent.span_id[:8]))
            feedback = _feedback(attributes, min(at, self._now) or self._now)
        except BadSpan as error:
            self._rejected[str(error)] += 1
        else:
            digest = hashlib.blake2b(repr((subject, feedback[:-1], at)).encode(), digest_size=8)
            yield SentFeedback(int.from_bytes(digest.digest()), subject, feedback)


def _subject(
    attributes: Attributes, environment: str, trace_id: str = "", span_id: int = 0
) -> Subject:
    run_id, user_run_id, conversation_id, chain = (
        as_name(attributes.get(key))
        for key in (
            Attribute.FEEDBACK_RUN,
            Attribute.RUN_ID,
            Attribute.CONVERSATION_ID,
            Attribute.CHAIN,
        )
    )
    if run_id or user_run_id:
        return Subject(run_id, user_run_id, "", chain, environment)
    if trace_id:
        return Subject(trace_id, span_id=span_id)
    if conversation_id:
        return Subject("", "", conversation_id, chain, environment)
    raise BadSpan(f"feedback needs a trace id, {Attribute.RUN_ID} or {Attribute.CONVERSATION_ID}")


def _feedback(attributes: Attributes, at: int) -> Feedback:
    if not (name := as_name(attributes.get(Attribute.FEEDBACK_NAME))):
        raise BadSpan(f"feedback needs {Attribute.FEEDBACK_NAME}")
    label, score = (
        as_name(attributes.get(Attribute.FEEDBACK_LABEL)),
        attributes.get(Attribute.FEEDBACK_SCORE),
    )
    passed = _PASSED.get(label.strip().lower().replace(" ", "_"))
    note = str(attributes.get(Attribute.FEEDBACK_NOTE) or "")
    if label and passed is None:
        note = f"{label}: {note}" if note else label
    return Feedback(
        name,
        passed,
        float(score) if isinstance(score, int | float) and math.isfinite(score) else None,
        as_name(attributes.get(Attribute.FEEDBACK_BY)),
        note[:LONGEST_NOTE],
        as_name(attributes.get(Attribute.STEP)),
        at // 1000,
    )
