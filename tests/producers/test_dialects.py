"""One span at a time: the spellings and the bad values that the real producers' cases lack."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from chainslo._judging.spans import Flag, SpanRow
from chainslo._judging.values import BadSpan
from chainslo_collector.attributes import plain, read_attribute
from chainslo_collector.dialects import foreign
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.intake import decode
from chainslo_collector.wire import PROTOBUF
from chainslo_storage.clock import utc_now
from tests.producers.traces import Trace
from tests.support.spans import key_values

CHAT = {"gen_ai.operation.name": "chat"}
LLM = {"openinference.span.kind": "LLM"}
LANGCHAIN = "openinference.instrumentation.langchain"


def read(*spans, scope="app", store_content=False, name="span", **fields):
    trace = Trace()
    for attributes in spans:
        trace.span(name, attributes=attributes, **fields)
    export = decode(trace.encode(scope=scope), PROTOBUF, utc_now, store_content=store_content)
    assert not export.rejected
    return [SpanRow(*row) for row in export.rows]


def prefixed(prefix, **values):
    return {prefix + key.replace("__", "."): value for key, value in values.items()}


def usage(**counts):
    return {**CHAT, **prefixed("gen_ai.usage.", **counts)}


def token_count(**counts):
    return {**LLM, **prefixed("llm.token_count.", **counts)}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (usage(prompt_tokens=10, completion_tokens="5"), (10, 5, 0, 0, 0)),
        (usage(input_tokens=10, cache_write__input_tokens=4), (10, 0, 0, 4, 0)),
        (usage(input_tokens=10, cache_creation__input_tokens=4), (10, 0, 0, 4, 0)),
        # Anthropic's own count leaves the cache out.
        (usage(input_tokens=10, cache_read_input_tokens=90), (100, 0, 90, 0, 0)),
        (usage(input_tokens=1, output_tokens=20, reasoning_tokens=30), (1, 50, 0, 0, 30)),
        (
            token_count(prompt=10, completion=40, completion_details__reasoning=30, total=80),
            (10, 70, 0, 0, 30),
        ),
        (
            token_count(prompt=10, completion=70, completion_details__reasoning=30, total=80),
            (10, 70, 0, 0, 30),
        ),
        (usage(input_tokens=-1, output_tokens="many"), None),
    ],
)
def test_usage(attributes, expected):
    (row,) = read(attributes)
    counts = (row.input_tokens, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens)
    assert row.kind == "model"
    assert ((*counts, row.reasoning_tokens) if row.flags & Flag.HAS_USAGE else None) == expected


def test_an_answer_from_langchains_cache_is_not_billed():
    output = json.dumps({"usage_metadata": {"input_tokens": 10, "total_cost": 0}})
    (row,) = read({**token_count(prompt=10), "output.value": output}, scope=LANGCHAIN)
    assert (row.input_tokens, bool(row.flags & Flag.REPLAYED)) == (0, True)


def test_a_langchain_tool_with_agent_in_its_name_is_a_tool():
    (row,) = read({"openinference.span.kind": "AGENT", "tool.name": "ask_agent"}, scope=LANGCHAIN)
    assert (row.kind, row.name) == ("tool", "ask_agent")


@pytest.mark.parametrize(
    ("attributes", "kind", "name"),
    [
        ({"traceloop.span.kind": "workflow", "traceloop.entity.name": "jokes"}, "agent", "jokes"),
        ({"traceloop.span.kind": "task", "traceloop.entity.name": "draft"}, "step", "draft"),
        ({"llm.request.type": "chat", "gen_ai.request.model": "gpt-4o"}, "model", "gpt-4o"),
        ({"gen_ai.system": "openai", "gen_ai.request.model": "gpt-4o"}, "model", "gpt-4o"),
        ({"gen_ai.operation.name": "create_agent", "gen_ai.request.model": "o3"}, "other", "span"),
        ({"gen_ai.operation.name": "invoke_workflow", "gen_ai.agent.name": "new"}, "agent", "new"),
        ({"openinference.span.kind": "EMBEDDING", "embedding.model_name": "ada"}, "model", "ada"),
        ({"openinference.span.kind": "RETRIEVER"}, "other", "span"),
    ],
)
def test_kinds(attributes, kind, name):
    (row,) = read(attributes)
    assert (row.kind, row.name) == (kind, name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("triage-cf31531c-25e5-447c-841e-dc7278112ae3", "triage"),
        ("3b229102841b323961c13f35d1d715f4_triage", "triage"),
        ("triage [1766656000123]", "triage"),
        ("RunnableParallel<context,question>", ""),
        ("WorkflowBuilder-cf31531c-25e5-447c-841e-dc7278112ae3", ""),
        ("report-2024-v2", "report-2024-v2"),
        ("agent_smith", "agent_smith"),
    ],
)
def test_chain_names(name, expected):
    assert chain_name(name) == expected


def test_a_root_can_carry_a_chain_name_and_labels():
    own = {"chainslo.chain": "refunds", "chainslo.label.tier": 2}
    (row,) = read({"gen_ai.operation.name": "invoke_agent", **own})
    assert (row.chain, json.loads(row.facts)["labels"]) == ("refunds", {"tier": "2"})


def exception(error_type, message):
    attributes = key_values({"exception.type": error_type, "exception.message": message})
    return [{"name": "exception", "attributes": attributes}]


@pytest.mark.parametrize(
    ("description", "events", "expected"),
    [
        ("", exception("openai.RateLimitError", "Error code: 429 - x"), ("RateLimitError", 429)),
        ("TimeoutError: no answer for Ada", [], ("TimeoutError", 0)),
        ("Ada: no answer", [], ("", 0)),
    ],
)
def test_errors(description, events, expected):
    (row,) = read(CHAT, status={"code": 2, "message": description}, events=events)
    assert (row.outcome, row.error_type, row.http_status) == ("failed", *expected)


def test_unknown_attributes_and_error_messages_count_as_content():
    span = {**CHAT, "app.question": "why", "gen_ai.response.id": "r1"}
    ending = {"status": {"code": 2}, "events": exception("KeyError", "no Ada")}
    assert json.loads(read(span, **ending)[0].attributes) == {"gen_ai.response.id": "r1"}
    kept = json.loads(read(span, store_content=True, **ending)[0].attributes)
    assert (kept["app.question"], kept["exception.message"]) == ("why", "no Ada")


def test_a_fault_in_a_dialect_costs_one_span_and_logs_no_content(monkeypatch, caplog):
    def broken(span, attributes, scope):
        raise ZeroDivisionError(attributes["app.question"])

    monkeypatch.setitem(foreign._BY_SCOPE, "broken", broken)
    trace = Trace()
    trace.span("span", attributes={"app.question": "marmalade"})
    body = trace.encode(scope="broken") * 2 + trace.encode()
    export = decode(body, PROTOBUF, utc_now, store_content=False)
    assert len(export.rows) == 1
    assert export.rejected == {"chainslo could not read it: ZeroDivisionError": 2}
    assert len(caplog.records) == 1
    assert "marmalade" not in caplog.text


def genai_turn(history, call_id, result):
    reply = {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, **result}]}
    return {**CHAT, "gen_ai.input.messages": json.dumps([{"role": "user"}] * history + [reply])}


def openinference_turn(history, call_id, result):
    last = f"llm.input_messages.{history}.message."
    return {
        **LLM,
        **{f"llm.input_messages.{index}.message.role": "user" for index in range(history)},
        **prefixed(last, role="tool", tool_call_id=call_id),
        last + "content": result.get("response", "__REDACTED__"),
    }


@pytest.mark.parametrize("turn", [genai_turn, openinference_turn])
def test_a_model_calls_fingerprint_follows_its_newest_input_alone(turn):
    first = turn(2, "a", {"response": "x"})
    rows = read(
        first, turn(11, "b", {"response": "x"}), turn(11, "b", {"response": "y"}), turn(2, "a", {})
    )
    same, again, different, hidden = (row.fingerprint for row in rows)
    assert 0 != same == again != different
    assert hidden == 0
    assert read(first)[0].fingerprint != same, "another trace has another salt"


KEYS = [
    "chainslo.chain",
    "chainslo.label.x",
    "error.type",
    "executor.id",
    "flow.node.name",
    "input.value",
    "metadata",
    "gcp.vertex.agent.tool_call_args",
    "gen_ai.agent.name",
    "gen_ai.conversation.id",
    "gen_ai.input.messages",
    "gen_ai.operation.name",
    "gen_ai.output.messages",
    "gen_ai.provider.name",
    "gen_ai.request.model",
    "gen_ai.response.finish_reasons",
    "gen_ai.tool.call.arguments",
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.cache_read.input_tokens",
    "llm.input_messages.0.message.content",
    "output.value",
    "llm.invocation_parameters",
    "llm.token_count.prompt",
    "openinference.span.kind",
    "session.id",
    "traceloop.association.properties.langgraph_node",
    "traceloop.entity.input",
    "traceloop.span.kind",
]
WORDS = [
    "chat",
    "execute_tool",
    "invoke_agent",
    "invoke_workflow",
    "LLM",
    "TOOL",
    "CHAIN",
    "AGENT",
    "tool",
    "task",
]
JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["parts", "content", "langgraph_node", "data"]), inner)
    ),
    max_leaves=4,
)
SCALARS = st.sampled_from(WORDS) | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.booleans()
VALUES = (SCALARS | JSON.map(json.dumps)).map(lambda value: key_values({"": value})[0].value)
SCOPES = [
    *(f"openinference.instrumentation.{name}" for name in ("langchain", "crewai", "google_adk")),
    *("opentelemetry.instrumentation.langchain", "gcp.vertex.agent"),
    *("agent_framework", "pydantic-ai", "app"),
]


@settings(max_examples=200)
@given(
    st.sampled_from(SCOPES),
    st.dictionaries(
        st.sampled_from(KEYS),
        VALUES | VALUES.map(lambda value: AnyValue(array_value={"values": [value]})),
        min_size=6,
    ),
    st.sampled_from([0, 2]),
)
def test_values_of_any_type_give_a_row_that_can_be_stored(scope, attributes, status):
    trace = Trace()
    trace.span("span", status={"code": status})
    trace.spans[0].attributes.extend(KeyValue(key=k, value=v) for k, v in attributes.items())
    (row,) = decode(trace.encode(scope=scope), PROTOBUF, utc_now, store_content=True).rows
    assert list(map(type, SpanRow(*row))) == list(SpanRow.__annotations__.values())
    assert all(0 <= value < 2**32 for value in row[14:20])


@given(st.text(max_size=70), st.text(max_size=70), st.integers(0, 200), st.binary(max_size=1))
def test_the_short_cut_for_strings_reads_what_protobuf_would(key, text, position, damage):
    raw = KeyValue(key=key, value=AnyValue(string_value=text)).SerializeToString()
    assert read_attribute(raw) == (key, text)

    position %= len(raw)
    raw = raw[:position] + damage + raw[position + 1 :]
    try:
        found = read_attribute(raw)
    except BadSpan:
        with pytest.raises(Exception, match=r"(?i)error parsing|utf-8"):
            KeyValue.FromString(raw)
    else:
        parsed = KeyValue.FromString(raw)
        assert found == (parsed.key, plain(parsed.value))


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("GET /orders?token=X", "GET /orders"),
        ("GET /reset?X HTTP/1.1", "GET /reset HTTP/1.1"),
        ("GET example.com?token=X&b=X", "GET example.com"),
        ("open https://bot:X@example.com/a#access_token=X", "open https://example.com/a"),
        ("SELECT id FROM users WHERE email = 'X' LIMIT 1", "SELECT id FROM users WHERE email ="),
        ("Is it done? Ask ops@night", "Is it done? Ask ops@night"),
        ("OrdersController#show", "OrdersController#show"),
        ("GET /orders/{id}", "GET /orders/{id}"),
    ],
)
def test_a_plain_spans_name_loses_what_may_be_private(name, stored):
    assert [row.name for row in read({}, name=name)] == [stored]


def test_so_does_the_name_of_a_chain_a_step_or_a_tool():
    kinds = [{"openinference.span.kind": kind} for kind in ("CHAIN", "AGENT", "TOOL")]
    rows = read(*kinds, name="GET /orders?token=X")
    assert {row.name for row in rows} | {rows[0].chain} == {"GET /orders"}
