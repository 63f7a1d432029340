"""Judges recorded spans with the server's own functions."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from chainslo._export.otlp import attributes_of
from chainslo._judging.facts import Facts, Feedback
from chainslo._judging.outcome import Judgement, judge
from chainslo._judging.own_spans import read_own
from chainslo._judging.prices import RateSource
from chainslo._judging.rules import Rules
from chainslo._judging.spans import PlacedSpan, SpanRow
from chainslo._judging.summary import summarise
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute, Kind, ResourceAttribute

_RESOURCE = (
    ResourceAttribute.SERVICE,
    ResourceAttribute.VERSION,
    ResourceAttribute.ENVIRONMENT,
    ResourceAttribute.HOST,
)


class LocalRun(NamedTuple):
    facts: Facts
    judged: Judgement
    spans: list[PlacedSpan]


def judge_recording(recording: bytes, rules: Rules, rates: RateSource) -> list[LocalRun]:
    """`recording` is OTLP requests, end to end. The runs come oldest first."""
    traces: dict[bytes, list[SpanRow]] = defaultdict(list)
    said: list[SpanRow] = []
    for row in _rows(recording):
        (said if row.kind == Kind.FEEDBACK else traces[row.trace_id]).append(row)
    found = [
        (facts, [span for span in summary.spans if span.root_id == facts.root_id])
        for summary in (summarise(rows, rules, rates) for rows in traces.values())
        for facts in summary.runs
    ]
    found.sort(key=lambda each: each[0].started_at)
    feedback: dict[str, list[Feedback]] = defaultdict(list)
    for row in said:
        if subject := _subject(row, [facts for facts, _ in found]):
            feedback[subject.run_id].append(_feedback(row))
    # No time passes here, so no time-out gives a run up.
    return [
        LocalRun(facts, judge(facts, rules.of(facts.chain), feedback[facts.run_id], 0), spans)
        for facts, spans in found
    ]


def _rows(recording: bytes) -> Iterator[SpanRow]:
    now = time.time_ns() // 1000
    for group in ExportTraceServiceRequest.FromString(recording).resource_spans:
        resource = attributes_of(group.resource.attributes)
        sender = [as_name(resource.get(key)) for key in _RESOURCE]
        for span in group.scope_spans[0].spans:
            attributes, start = attributes_of(span.attributes), span.start_time_unix_nano
            ids = span.trace_id, int.from_bytes(span.span_id), int.from_bytes(span.parent_span_id)
            is_feedback = attributes[Attribute.KIND] == Kind.FEEDBACK
            reading = read_own(span, dict(attributes) if is_feedback else attributes, json.dumps)
            head = *ids, start, span.end_time_unix_nano - start
            yield SpanRow._make((*head, *reading, json.dumps(attributes), *sender, 0, now, ""))


def _subject(row: SpanRow, runs: Sequence[Facts]) -> Facts | None:
    said: Attributes = json.loads(row.attributes)
    matching = (
        run
        for run in reversed(runs)
        if said.get(Attribute.CHAIN) in (None, run.chain)
        and (
            said.get(Attribute.FEEDBACK_RUN) == run.run_id
            or said.get(Attribute.RUN_ID) == run.user_run_id
            or (
                said.get(Attribute.CONVERSATION_ID) == run.conversation_id
                and run.started_at * 1000 <= row.started_at
            )
        )
    )
    return next(matching, None)


def _feedback(row: SpanRow) -> Feedback:
    said: Attributes = json.loads(row.attributes)
    return Feedback(
        said[Attribute.FEEDBACK_NAME],
        {"pass": True, "fail": False}.get(said.get(Attribute.FEEDBACK_LABEL, "")),
        said.get(Attribute.FEEDBACK_SCORE),
        said.get(Attribute.FEEDBACK_BY, ""),
        said.get(Attribute.FEEDBACK_NOTE, ""),
        row.step,
        row.started_at // 1000,
    )
