"""Counts the usage that an agent's span reports, where no model span inside it does."""

from collections.abc import Sequence

from chainslo._judging.foreign.nodes import Node
from chainslo._judging.spans import Flag, PlacedSpan, SpanRow, read_facts
from chainslo._judging.vocabulary import Kind, Outcome

_MODEL, _HAS_USAGE = Kind.MODEL.value, Flag.HAS_USAGE.value
_COUNTS = ("input", "output", "cache_read", "cache_write", "reasoning")
_MADE_UP = 2**63


def is_agents_total(call: SpanRow) -> bool:
    """Whether it is one of the calls that are made up here."""
    return call.span_id == call.parent_id ^ _MADE_UP


def calls_of_agents(members: Sequence[Node]) -> list[PlacedSpan]:
    """Return a call for each outermost such agent, since its counts include its delegates'."""
    agents = [node for node in members if '"usage"' in node.row.facts]
    if not agents:
        return []
    calls = [node for node in members if node.kind == _MODEL]
    counted = {n.number for call in calls if call.row.flags & _HAS_USAGE for n in _around(call)}
    chosen = {node.number for node in agents if "usage" in read_facts(node.row.facts)} - counted
    added = []
    for agent in agents:
        if agent.number not in chosen or any(each.number in chosen for each in _around(agent)):
            continue
        model, provider, *used = read_facts(agent.row.facts)["usage"]
        counts = {f"{name}_tokens": count for name, count in zip(_COUNTS, used, strict=True)}
        if inside := [call for call in calls if agent in _around(call)]:
            for call in inside:
                call.row = call.row._replace(flags=call.row.flags | _HAS_USAGE)
            inside[-1].row = inside[-1].row._replace(**counts)
            continue
        row = agent.row._replace(
            **counts,
            kind=_MODEL,
            span_id=agent.row.span_id ^ _MADE_UP,
            parent_id=agent.row.span_id,
            name=model,
            provider=provider,
            outcome=Outcome.COMPLETED.value,
            error_type="",
            flags=_HAS_USAGE,
            flaw="",
            facts="",
        )
        step = "" if agent.kind == Kind.ATTEMPT else agent.step
        added.append(PlacedSpan(row, _MODEL, step, 0, agent.root_id))
    return added


def _around(node: Node) -> list[Node]:
    found: list[Node] = []
    while node.parent is not None and len(found) < 64:
        node = node.parent
        found.append(node)
    return found
