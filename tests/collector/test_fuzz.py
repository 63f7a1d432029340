"""Whatever is sent, decoding ends in a refusal or in rows that storage takes."""

import ast
import gzip
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from google.protobuf.json_format import MessageToDict
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from chainslo._judging.spans import SpanRow
from chainslo._judging.vocabulary import Attribute, Kind
from chainslo_collector import dialects, limits, size_checks, wire
from chainslo_collector.errors import Refusal, TooLarge
from chainslo_collector.intake import decode
from chainslo_storage.clock import microseconds, utc_now
from chainslo_storage.writer import encode_spans, write_health, write_spans
from tests.collector.running import places
from tests.support.spans import Run, encode

NOW = utc_now()
NOW_NS = microseconds(NOW) * 1000
SAMPLE = encode(Run("triage", labels={"a": "b"}).model().tool("t").heartbeat().end().spans)


def _words_the_dialects_know():
    """Random text would never name an attribute, so this takes every string in their source."""
    trees = [ast.parse(file.read_text()) for file in Path(dialects.__file__).parent.glob("*.py")]
    found = {
        node.value
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    }
    found |= {value for name, value in vars(Attribute).items() if name.isupper()}
    return sorted(word for word in found | set(map(str, Kind)) if " " not in word)


WORDS = _words_the_dialects_know()
KEYS = [word for word in WORDS if "." in word or "_" in word]
MARKERS = [
    *((Attribute.KIND, str(kind)) for kind in Kind),
    *((Attribute.OPERATION, name) for name in ("chat", "execute_tool", "invoke_agent")),
    *((Attribute.OPERATION, name) for name in ("invoke_workflow", "invoke_node")),
    *(("openinference.span.kind", kind) for kind in ("LLM", "TOOL", "AGENT", "CHAIN")),
    *(("traceloop.span.kind", kind) for kind in ("workflow", "task", "tool")),
    ("llm.request.type", "chat"),
]
SCOPES = [
    *("", "agent_framework", "gcp.vertex.agent", "pydantic-ai"),
    "opentelemetry.instrumentation.langchain",
    *(f"openinference.instrumentation.{name}" for name in ("langchain", "crewai", "google_adk")),
]

texts = st.sampled_from(WORDS) | st.text(max_size=8)
documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
values = st.recursive(
    st.one_of(
        st.just({}),
        st.builds(dict, string_value=texts | documents.map(json.dumps)),
        st.builds(dict, bool_value=st.booleans()),
        st.builds(dict, int_value=st.integers(-(2**63), 2**63 - 1)),
        st.builds(dict, double_value=st.floats()),
        st.builds(dict, bytes_value=st.binary(max_size=4)),
    ),
    lambda inner: st.one_of(
        st.lists(inner, max_size=2).map(lambda items: {"array_value": {"values": items}}),
        st.lists(st.builds(dict, key=texts, value=inner), max_size=2).map(
            lambda items: {"kvlist_value": {"values": items}}
        ),
    ),
    max_leaves=3,
).map(lambda fields: AnyValue(**fields))
spoilings = st.lists(
    st.tuples(st.integers(0, len(SAMPLE)), st.integers(0, 4), st.binary(max_size=4)), max_size=4
)


@pytest.fixture
def take(storage):
    """Decode a body. What came of all of them goes into storage at the end."""
    rows, health = [], []

    def decoded(body, media_type=wire.PROTOBUF):
        export = decode(body, media_type, lambda: NOW, store_content=len(body) % 2 == 0)
        export.explain_rejections().encode()
        rows.extend(export.rows)
        health.extend(export.health)
        return export

    yield decoded
    assert rows
    # On one day, since each day costs a synced part.
    today = [SpanRow(*row)._replace(started_at=NOW_NS)[:-2] for row in rows]
    write_spans(storage, [encode_spans(today)], NOW)
    write_health(storage, health, NOW)


def spoiled(body, changes):
    for at, removed, added in changes:
        body = body[:at] + added + body[at + removed :]
    return body


@settings(max_examples=400)
@given(spoilings)
def test_spoiled_protobuf(take, changes):
    body = spoiled(SAMPLE, changes)
    for attempt in (size_checks.check_protobuf, take):
        try:
            attempt(body)
        except Refusal as refusal:
            assert changes, refusal  # noqa: PT017


@given(spoilings)
def test_spoiled_gzip_is_refused_or_unharmed(changes):
    with suppress(Refusal):
        assert (
            size_checks.decompress(spoiled(gzip.compress(SAMPLE, mtime=0), changes), limits.MIB)
            == SAMPLE
        )


def as_otlp_json(body):
    request = ExportTraceServiceRequest.FromString(body)
    document = MessageToDict(request, use_integers_for_enums=True)
    spans = request.resource_spans[0].scope_spans[0].spans
    written = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    for span, fields in zip(spans, written, strict=True):
        ids = (span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex())
        fields.update(zip(("traceId", "spanId", "parentSpanId"), ids, strict=True))
    return document


@settings(max_examples=400)
@given(st.integers(0, 10**6), documents)
def test_json_with_any_one_value_replaced_loses_one_span_at_most(take, place, replacement):
    document = as_otlp_json(SAMPLE)
    everywhere = list(places(document))
    parent, key = everywhere[place % len(everywhere)]
    spans = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    in_a_span = any(parent is each for each, _ in places(spans))
    parent[key] = replacement
    # JavaScript, too, writes null for what JSON has no number for.
    body = re.sub(r"NaN|-?Infinity", "null", json.dumps(document)).encode()

    if in_a_span:
        assert len(take(body, wire.JSON).rows) >= len(spans) - 1
    else:
        with suppress(Refusal):
            take(body, wire.JSON)


@settings(max_examples=300)
@given(st.integers(0, 10**6), documents)
def test_the_quick_way_through_json_reads_what_the_general_one_does(
    monkeypatch, place, replacement
):
    document = as_otlp_json(SAMPLE)
    everywhere = list(places(document["resourceSpans"][0]["scopeSpans"][0]["spans"]))
    parent, key = everywhere[place % len(everywhere)]
    parent[key] = replacement
    body = re.sub(r"NaN|-?Infinity", "null", json.dumps(document)).encode()

    quick = decode(body, wire.JSON, lambda: NOW, store_content=True)
    with monkeypatch.context() as patch:
        patch.setattr(wire, "_PLAIN_FIELDS", set())
        assert decode(body, wire.JSON, lambda: NOW, store_content=True).rows == quick.rows


@settings(max_examples=60)
@given(st.lists(values, min_size=3, max_size=6), st.randoms(use_true_random=True))
def test_any_value_under_any_known_key_is_stored_or_rejected(take, pool, random):
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.add(key="service.name", value=pool[0])
    for scope in SCOPES:
        spans = group.scope_spans.add(scope={"name": scope}).spans
        for key, marker in random.sample(MARKERS, 8):
            span = spans.add(
                trace_id=b"t" * 16,
                span_id=b"s" * 8,
                name=random.choice(WORDS),
                start_time_unix_nano=NOW_NS,
                status={"code": random.randrange(3), "message": random.choice(WORDS)},
            )
            span.attributes.add(key=key, value={"string_value": marker})
            event = span.events.add(name="exception")
            event.attributes.add(key="exception.type", value=random.choice(pool))
            for known in random.sample(KEYS, 25):
                suffix = "0.message.content" if known.endswith(".") else ""
                span.attributes.add(key=known + suffix, value=random.choice(pool))

    export = take(request.SerializeToString())

    assert len(export.rows) + len(export.health) + len(
        export.feedback
    ) + export.rejected.total() == 8 * len(SCOPES)


@given(documents)
def test_json_values_are_counted_as_a_parser_finds_them(document):
    body = json.dumps([document]).encode()
    # A key counts as well as its value, and so does the gap in an empty array or object.
    parts = sum(
        1 + isinstance(parent, dict) + (parent[key] in ([], {}))
        for parent, key in places([document])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(limits, "MIB", 7)
        patch.setattr(limits, "MAX_VALUES_PER_REQUEST", parts)
        size_checks.check_json(body)
        patch.setattr(limits, "MAX_VALUES_PER_REQUEST", parts - 1)
        with pytest.raises(TooLarge):
            size_checks.check_json(body)
