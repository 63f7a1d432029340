"""What crews, flows and lone agents have in common when they continue from a checkpoint."""

from collections.abc import Iterable
from typing import Any

from crewai import Flow
from crewai.events import crewai_event_bus

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.supported import CREWAI
from chainslo._tracker import FunctionCall, Scope, StepScope

LOST = "a restored checkpoint starts a new run"


def will_restore(kickoff: FunctionCall, position: int) -> bool:
    """Such a kickoff only loads the checkpoint, and kicks off the object that it finds there."""
    return field(kickoff.argument(position, "from_checkpoint"), "restore_from") is not None


def _state() -> Any:
    return field(crewai_event_bus, "runtime_state")


def run_key(kickoff_event_id: str | None) -> str | None:
    """A checkpoint keeps the id of the first kickoff's event. A fork is a run of its own."""
    if kickoff_event_id is None:
        return None
    state, lost = _state(), "a fork counts as an attempt of its origin"
    branch = None if state is None else CREWAI.read(state, "crewai:RuntimeState._branch", lost=lost)
    return f"{kickoff_event_id}:{branch or 'main'}"


def recorded_events(type: str) -> list[Any]:
    """Events of earlier attempts, from the checkpoint that was restored, newest first."""
    state = _state()
    nodes = [] if state is None else state.event_record.all_nodes()
    return [node.event for node in reversed(nodes) if node.event.type == type]


def saved_flow_name() -> str | None:
    """CrewAI restores a checkpoint's first flow as a new object, without its `name=`."""
    entities = field(_state(), "root") or ()
    return next((each.name for each in entities if isinstance(each, Flow)), None)


def replay(parent: Scope, steps: Iterable[str]) -> None:
    """Report the steps that are skipped as done, or the run would lack its required steps.

    A fork or a replay is a new run, and a kill may have lost the spans of the last second.
    """
    for name in steps:
        StepScope(parent, name, replayed=True).end()
