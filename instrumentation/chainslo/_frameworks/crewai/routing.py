"""Whether a flow that returned had reached an end, or had only run out of methods to start."""

from collections.abc import Collection, Mapping
from typing import Any

from chainslo._frameworks.kit.routes import is_dead_end
from chainslo._frameworks.supported import CREWAI

_LOST = "a flow's dead end counts as completed"


def dead_end(flow: Any, ran: Collection[str], results: Mapping[str, object]) -> str | None:
    """The router whose label names nothing, or the join at which every branch stopped.

    `results` holds what each method last returned.
    """
    definition = CREWAI.read(flow, "crewai.flow.flow:Flow._definition", lost=_LOST)
    methods = definition.methods if definition else {}
    triggers = {name: _events(each.listen) | _events(each.start) for name, each in methods.items()}
    awaited = set().union(*triggers.values())
    sent = {name: {name} for name in ran if name in methods}
    for name in [name for name in sent if methods[name].router and results.get(name) is not None]:
        sent[name].add(label := str(getattr(results[name], "value", results[name])))
        if awaited.isdisjoint(sent[name]) and _was_meant_to_lead_on(flow, name, label, awaited):
            return name
    if any(awaited.isdisjoint(events) for events in sent.values()):
        return None  # this branch came to its end
    fired = set().union(*sent.values())
    return next((name for name in methods if name not in ran and triggers[name] & fired), None)


def _was_meant_to_lead_on(flow: Any, router: str, label: str, awaited: set[str]) -> bool:
    methods = flow._definition.methods
    declared = {
        name: each.emit or (each.human_feedback and each.human_feedback.emit) or ()
        for name, each in methods.items()
        if each.router
    }
    if label in declared[router]:
        return False
    # What other routers declare is theirs to send.
    theirs = {each for name in declared if name != router for each in declared[name]}
    code = [getattr(type(flow), name, None) for name in declared]
    return is_dead_end(label, awaited - methods.keys() - theirs, code)


def _events(condition: Any) -> set[str]:
    """The methods and labels that a condition names, such as `{"and": ["a", {"or": [...]}]}`."""
    if isinstance(condition, Mapping):
        return set().union(*(_events(each) for branch in condition.values() for each in branch))
    return {condition} if isinstance(condition, str) else set()
