"""Builds traces by hand, in the GenAI conventions unless told otherwise."""

import random
import time
from collections import defaultdict

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from chainslo._judging.outcome import judge
from chainslo._judging.rules import Rules
from chainslo._judging.spans import SpanRow
from chainslo._judging.summary import summarise
from chainslo_collector.intake import decode
from chainslo_collector.wire import PROTOBUF
from chainslo_storage.clock import utc_now
from tests.support.pipeline import flat_rates
from tests.support.spans import Sent, encode, key_values

REMOTE = 0x300
_NAME_KEYS = {
    "invoke_workflow": "gen_ai.workflow.name",
    "invoke_agent": "gen_ai.agent.name",
    "execute_tool": "gen_ai.tool.name",
    "chat": "gen_ai.request.model",
}
USAGE = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 20}


class Trace:
    """Spans start a millisecond apart, in the order they are added. Each method returns an id."""

    def __init__(self, scope="app"):
        self.scope = scope
        self.trace_id = random.randbytes(16)
        self.spans = []
        self._now = time.time_ns() - 600 * 10**9

    def span(self, name, parent=None, attributes=None, *, error=None, **fields):
        self._now += 10**6
        span = Span(
            trace_id=self.trace_id,
            span_id=(len(self.spans) + 1).to_bytes(8),
            parent_span_id=parent.to_bytes(8) if parent else b"",
            name=name,
            start_time_unix_nano=self._now,
            end_time_unix_nano=self._now + 10**5,
            attributes=key_values({"error.type": error, **(attributes or {})}),
            **({"status": Status(code=Status.STATUS_CODE_ERROR)} if error else {}),
            **fields,
        )
        self.spans.append(span)
        return len(self.spans)

    def workflow(self, name, parent=None, **options):
        return self._operation("invoke_workflow", name, parent, **options)

    def agent(self, name, parent=None, **options):
        return self._operation("invoke_agent", name, parent, **options)

    def tool(self, name, parent=None, **options):
        return self._operation("execute_tool", name, parent, **options)

    def chat(self, parent=None, attributes=USAGE, **options):
        return self._operation("chat", "gpt-4o-mini", parent, attributes, **options)

    def encode(self, without=(), only=None, scope=None):
        chosen = [
            Sent((("service.name", "shop"),), span)
            for number, span in enumerate(self.spans, 1)
            if number not in without and (only is None or number in only)
        ]
        return encode(chosen, scope or self.scope)

    def _operation(self, operation, name, parent, attributes=None, **options):
        own = {"gen_ai.operation.name": operation, _NAME_KEYS[operation]: name}
        return self.span(f"{operation} {name}", parent, {**own, **(attributes or {})}, **options)


def judged(trace, rules=None, rates=flat_rates, **which):
    return runs_in(trace.encode(**which), rules, rates)


def runs_in(body, rules=None, rates=flat_rates, now=0):
    """Return each run's facts and judgement as one dict, oldest first, with no database."""
    rules, traces = rules or Rules(), defaultdict(list)
    export = decode(body, PROTOBUF, utc_now, store_content=False)
    assert not export.rejected
    for row in export.rows:
        traces[row[0]].append(SpanRow(*row))
    runs = [run for rows in traces.values() for run in summarise(rows, rules, rates).runs]
    runs.sort(key=lambda run: run.started_at)
    return [run._asdict() | judge(run, rules.of(run.chain), (), now)._asdict() for run in runs]
