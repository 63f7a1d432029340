"""What graphs and nodes are called, and which nodes are no steps."""

from typing import Any

from chainslo._guard import warn_once
from chainslo._judging.names import without_ids

START, END = "__start__", "__end__"
_DEFAULT_NAME = "LangGraph"
_ERROR_HANDLER = "__error_handler__"
# A middleware hook is a node of its own. What happens there is blamed on the step it guards.
_GUARDED_STEPS = {
    "before_agent": "model",
    "before_model": "model",
    "after_model": "tools",
    "after_agent": "model",
}
_MOST_NAMESAKES = 16
_unnamed: dict[str, dict[str, set[str]]] = {}
"""By first node: the name given to each unnamed graph that starts there, and its nodes."""


def visible_name(node: str) -> str:
    """The step that a node is, or that it serves. Empty if there is none."""
    if node.startswith("__"):
        return node.removeprefix(_ERROR_HANDLER) if node.startswith(_ERROR_HANDLER) else ""
    _, dot, hook = node.rpartition(".")
    return _GUARDED_STEPS.get(hook, node) if dot else node


def entrypoint_of(graph: Any) -> str | None:
    """The function's name, if the graph is an `@entrypoint`."""
    if len(graph.nodes) == 1 and graph.input_channels == START and START not in graph.nodes:
        return str(next(iter(graph.nodes)))
    return None


def is_agent(graph: Any) -> bool:
    metadata = (graph.config or {}).get("metadata") or {}
    return bool(metadata.get("ls_integration") == "langchain_create_agent")


def chain_name(graph: Any, config: dict[str, Any]) -> str | None:
    given = without_ids(str(config.get("run_name") or ""))
    name = given or (graph.config or {}).get("run_name") or graph.name
    return entrypoint_of(graph) if name in (None, _DEFAULT_NAME) else str(name)


def entry_node(graph: Any, *, is_run: bool) -> str:
    """Unlike the calling script or function, this is the same wherever the graph is run from."""
    if is_agent(graph):
        return "agent"
    edges = getattr(getattr(graph, "builder", None), "edges", ())
    first = sorted(end for start, end in edges if start == START) or list(graph.nodes)
    entry = next(filter(None, map(visible_name, first)), "graph")
    return _told_apart(entry, set(graph.nodes)) if is_run else entry


def _told_apart(entry: str, nodes: set[str]) -> str:
    """A graph with some nodes more or fewer is the same one, built with other options."""
    known = _unnamed.setdefault(entry, {entry: nodes})
    for name, theirs in list(known.items()):
        if nodes <= theirs or theirs <= nodes or len(known) >= _MOST_NAMESAKES:
            return name
    name = f"{entry}+{min(nodes - set().union(*known.values()) or nodes - known[entry])}"
    known[name] = nodes
    warn_once(
        f"unnamed:{entry}",
        "several unnamed graphs start at %r, so their names depend on which runs first; "
        "name each with compile(name=...)",
        entry,
    )
    return name
