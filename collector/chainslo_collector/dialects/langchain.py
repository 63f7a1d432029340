"""What a LangChain callback run stands for, whichever instrumentor reported it."""

from typing import Any

from chainslo._judging.vocabulary import Attribute
from chainslo_collector.attributes import Attributes
from chainslo_collector.dialects.columns import Columns
from chainslo_collector.dialects.names import chain_name
from chainslo_collector.dialects.producer import GROUP, STEP, Producer, producer

_GRAPH_INTEGRATIONS = ("langgraph", "langchain_create_agent", "deepagents")
_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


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
    span: Any, attributes: Attributes, by: Producer, name: str, metadata: Attributes, within: str
) -> Columns:
    """Read a run of anything but a model or a tool."""
    node = metadata.get("langgraph_node")
    if node is None:
        # The parts of a plain chain look like the chain itself, unless it has the usual name.
        entry_point = _in_graph(metadata) or name in ("RunnableSequence", "AgentExecutor")
        return by.scope(span, attributes, GROUP, name, entry_point=entry_point)
    # A subgraph often has the name of its node, but only what runs in a node has its namespace.
    inside = metadata.get("checkpoint_ns", "") == metadata.get("langgraph_checkpoint_ns")
    if inside or name != node or name == "__start__" or name.endswith(_HOOKS):
        return by.other(span, attributes)
    return by.scope(span, attributes, STEP, name, within=within)


def _in_graph(metadata: Attributes) -> bool:
    return "langgraph_node" in metadata or metadata.get("ls_integration") in _GRAPH_INTEGRATIONS
