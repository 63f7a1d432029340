"""What a LangChain callback run stands for, whichever instrumentor reported it."""

from typing import Any

from chainslo._judging.spans import Columns
from chainslo._judging.tool_results import error_in_result
from chainslo._judging.values import Attributes, as_name
from chainslo._judging.vocabulary import Attribute, Ending, ToolFlaw
from chainslo_collector.dialects.fingerprints import parsed
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import GROUP, STEP, Producer, producer
from chainslo_collector.dialects.replies import NOT_SHOWN, Reply, of_parts

_GRAPH_INTEGRATIONS = ("langgraph", "langchain_create_agent", "deepagents")
_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")
_HANDLED_ERROR = {"status": "error"}
_EXTRAS_OF_REPLY = ("audio", "function_call", "images", "parsed", "tool_calls", "tool_outputs")
# A serialised tool message ends with its call's id and a few short fields.
_TAIL_OF_TOOL_MESSAGE = 400


def apply_metadata(source: str, metadata: Attributes, attributes: Attributes) -> Producer:
    """Copy what a run takes from the config's metadata to `attributes`; name the framework."""
    attributes.update(
        (key, value)
        for key, value in metadata.items()
        if key == Attribute.CHAIN or key.startswith(Attribute.LABEL_PREFIX)
    )
    if "thread_id" in metadata:
        attributes.setdefault(Attribute.CONVERSATION_ID, metadata["thread_id"])
    return producer(source, "langgraph" if _in_graph(metadata) else "langchain")


def outer_chain(metadata: Attributes) -> str:
    """Return the chain that a span says it is part of. Under a subgraph, it names the inner one."""
    nested = "|" in str(metadata.get("langgraph_checkpoint_ns"))
    name = metadata.get(Attribute.CHAIN) or (None if nested else metadata.get("lc_agent_name"))
    return chain_name(name)


def runnable(
    span: Any,
    attributes: Attributes,
    by: Producer,
    name: str,
    metadata: Attributes,
    within: str,
    output: object,
) -> Columns:
    """Read a run of anything but a model or a tool."""
    node = metadata.get("langgraph_node")
    if node is None:
        # The parts of a plain chain look like the chain itself, unless it has the usual name.
        entry_point = _in_graph(metadata) or name in ("RunnableSequence", "AgentExecutor")
        tool = _failed_tool_at_the_end(output) if _in_graph(metadata) else ""
        return by.scope(
            span,
            attributes,
            GROUP,
            name,
            entry_point=entry_point,
            said={"stopped_tool": tool} if tool else None,
            flaw=Ending.TOOL_ERROR_AS_ANSWER.value if tool else "",
        )
    # A subgraph often has the name of its node, but only what runs in a node has its namespace.
    inside = metadata.get("checkpoint_ns", "") == metadata.get("langgraph_checkpoint_ns")
    if inside or name != node or name == "__start__" or name.endswith(_HOOKS):
        return by.other(span, attributes)
    return by.scope(span, attributes, STEP, name, within=within)


def reply_message(output: object) -> Attributes:
    """Return the fields of the message in a serialised `LLMResult`."""
    return _fields(parsed(output, "generations", 0, 0, "message"))


def reply_in(message: Attributes) -> Reply:
    content = message.get("content")
    if not isinstance(content, str | list):
        return NOT_SHOWN
    said, extras = message.get("response_metadata"), message.get("additional_kwargs")
    reasons = (parsed(said, key) for key in ("finish_reason", "stop_reason", "stopReason"))
    reply = of_parts(content if isinstance(content, list) else [content])
    calls = message.get("tool_calls")
    has_extras = any(parsed(extras, key) for key in _EXTRAS_OF_REPLY)
    return reply._replace(
        has_other_parts=bool(reply.has_other_parts or calls or has_extras),
        has_malformed_call=bool(message.get("invalid_tool_calls")) and not calls,
        finish_reason=next(filter(None, reasons), None),
    )


def tool_result(output: object) -> object:
    """Return what a tool gave, without the ids and the history that LangChain puts around it."""
    value = parsed(output)
    message = _fields(value)
    if "tool_call_id" in message:
        return _HANDLED_ERROR if message.get("status") == "error" else message.get("content")
    if isinstance(value, dict) and "goto" in value and "update" in value:
        # A hand-off's update is the whole conversation. Any other is the tool's result.
        return as_name(value["goto"])[:40] if value["goto"] else output
    return output


def _failed_tool_at_the_end(output: object) -> str:
    """Name the tool whose error is the last message of the state that a graph returned."""
    if not (isinstance(output, str) and '"tool_call_id"' in output[-_TAIL_OF_TOOL_MESSAGE:]):
        return ""
    state = parsed(output)
    last = parsed(parsed(state, "outputs") or state, "messages", -1)
    found = error_in_result(tool_result(last)) if "tool_call_id" in _fields(last) else None
    is_error = found is not None and found.flaw == ToolFlaw.ERROR_RESULT
    return as_name(_fields(last).get("name")) if is_error else ""


def _fields(message: object) -> Attributes:
    """Instrumentors serialise a message in one of three ways."""
    if not isinstance(message, dict):
        return {}
    fields = message.get("kwargs") or message.get("data")
    return fields if isinstance(fields, dict) else message


def _in_graph(metadata: Attributes) -> bool:
    return "langgraph_node" in metadata or metadata.get("ls_integration") in _GRAPH_INTEGRATIONS
