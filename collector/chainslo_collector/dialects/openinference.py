"""OpenInference, and what its instrumentors for LangChain, CrewAI and ADK add to it."""

import re
from typing import Any

from chainslo._judging.spans import STATUS_ERROR, Columns, Flag
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute
from chainslo_collector.dialects import adk, genai, langchain, replies
from chainslo_collector.dialects.fingerprints import (
    first,
    flattened_fingerprint,
    flattened_messages,
    parsed,
)
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import (
    AGENT,
    GROUP,
    RUNNER,
    STEP,
    Producer,
    producer,
)
from chainslo_collector.dialects.status import last_exception
from chainslo_collector.dialects.usage import NO_TOKENS, any_usage

KIND = "openinference.span.kind"

_SOURCE = "openinference"
_SCOPE_PREFIX = "openinference.instrumentation."
# LangChain repeats the first call's usage when its cache answers, and adds this.
_FROM_CACHE = re.compile(r'"total_cost": 0[,}]')


def read(span: Any, attributes: Attributes, scope: str) -> Columns:
    library = as_name(scope.removeprefix(_SCOPE_PREFIX)) if scope.startswith(_SCOPE_PREFIX) else ""
    if "session.id" in attributes:
        attributes.setdefault(Attribute.CONVERSATION_ID, attributes.pop("session.id"))
    if library == "langchain":
        return _langchain(span, attributes)
    if library == "crewai":
        return _crewai(span, attributes, producer(_SOURCE, library))
    if library == "google_adk":
        return _adk(span, attributes, producer(_SOURCE, "adk"))
    kind = attributes[KIND]
    # A model client's instrumentor says nothing of the framework around it.
    return _plain(span, attributes, producer(_SOURCE, "" if kind == "LLM" else library))


def _plain(span: Any, attributes: Attributes, by: Producer) -> Columns:
    match attributes[KIND]:
        case "LLM" | "EMBEDDING":
            return _model_call(span, attributes, by)
        case "TOOL":
            return _tool_call(span, attributes, by, attributes.get("output.value"))
        case "AGENT":
            return by.scope(span, attributes, AGENT, attributes.get("agent.name") or span.name)
        case "CHAIN":
            return by.scope(span, attributes, GROUP, span.name)
    return by.other(span, attributes)


def _langchain(span: Any, attributes: Attributes) -> Columns:
    metadata = parsed(attributes.get("metadata"))
    metadata = metadata if isinstance(metadata, dict) else {}
    by = langchain.apply_metadata(_SOURCE, metadata, attributes)
    within = langchain.outer_chain(metadata)
    kind, output = attributes[KIND], attributes.get("output.value")
    if last_exception(span).get("exception.type", "").endswith(".GraphInterrupt"):
        # A pause gets the status OK, and only its exception tells it from a success.
        span.status.code = STATUS_ERROR
    # Anything with "agent" in its name is given that kind, tools and models too.
    if kind == "TOOL" or "tool.name" in attributes:
        return _tool_call(span, attributes, by, langchain.tool_result(output), within)
    if kind == "LLM" or "llm.invocation_parameters" in attributes:
        replayed = isinstance(output, str) and bool(_FROM_CACHE.search(output))
        reply = langchain.reply_in(langchain.reply_message(output))
        return _model_call(span, attributes, by, within, reply, replayed=replayed)
    if kind in ("CHAIN", "AGENT"):
        return langchain.runnable(span, attributes, by, span.name, metadata, within, output)
    return by.other(span, attributes)


def _crewai(span: Any, attributes: Attributes, by: Producer) -> Columns:
    name = span.name
    if "flow.node.name" in attributes:
        method = as_name(attributes["flow.node.name"])
        flow = name.removesuffix(f".{method}")
        return by.scope(span, attributes, STEP, method, within=chain_name(flow))
    if name.endswith("._execute_core"):
        task = attributes.get("task_name") or attributes.get("graph.node.id") or "task"
        return by.scope(span, attributes, STEP, task)
    if name.endswith(".kickoff"):
        return by.scope(span, attributes, AGENT, name.removesuffix(".kickoff"), entry_point=True)
    return _plain(span, attributes, by)


def _adk(span: Any, attributes: Attributes, by: Producer) -> Columns:
    kind, name = attributes[KIND], span.name
    if attributes.get(Attribute.OPERATION) in ("invoke_workflow", "invoke_node"):
        return genai.read(span, attributes, "", by)
    if kind == "CHAIN" and name.startswith("invocation"):
        return by.scope(span, attributes, RUNNER, "invocation", entry_point=True)
    if kind == "TOOL":
        given, output = attributes.get("input.value"), attributes.get("output.value")
        tool = as_name(attributes.pop("tool.name", None) or name)
        return adk.tool_call(
            span, attributes, by, tool, given, parsed(output, "response") or output
        )
    return _plain(span, attributes, by)


def _model_call(
    span: Any,
    attributes: Attributes,
    by: Producer,
    within: str = "",
    reply: replies.Reply = replies.NOT_SHOWN,
    *,
    replayed: bool = False,
) -> Columns:
    get = attributes.get
    name = as_name(
        get("llm.model_name")
        or get("embedding.model_name")
        or get(Attribute.REQUEST_MODEL)
        or parsed(get("llm.invocation_parameters"), "model")
    )
    flags = Flag.REPLAYED.value if replayed else 0
    if attributes[KIND] == "EMBEDDING":
        flags |= Flag.EMBEDDING.value
    outputs = flattened_messages(attributes, "llm.output_messages.")
    if reply is replies.NOT_SHOWN:
        shown = get(Attribute.OUTPUT_MESSAGES)
        reply = replies.of_messages(shown) if shown else replies.of_flattened(outputs)
    if reply.text is None:
        reply = replies.of_completion(get("output.value")) or reply
    return by.model(
        span,
        attributes,
        name,
        get("llm.provider") or get("llm.system"),
        NO_TOKENS if replayed else any_usage(attributes),
        flattened_fingerprint(span, name, attributes, "llm.input_messages.", outputs),
        get("llm.finish_reason") or first(get(Attribute.FINISH_REASONS)),
        reply,
        within,
        flags,
    )


def _tool_call(
    span: Any, attributes: Attributes, by: Producer, result: object, within: str = ""
) -> Columns:
    name = as_name(attributes.pop("tool.name", None) or span.name)
    return by.tool(span, attributes, name, attributes.get("input.value"), result, within)
