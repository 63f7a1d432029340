"""Follows where a graph's nodes send it, to find the ways in which it stops short in silence."""

from typing import Any

from chainslo._frameworks.kit.routes import means_the_end
from chainslo._frameworks.langgraph.loop import SENDS
from chainslo._frameworks.langgraph.names import END, visible_name

_BRANCH, _JOIN = "branch:to:", "join:"
_STEP_COUNTERS = ("IsLastStepManager", "RemainingStepsManager")


class Routes:
    _astray: str | None = None
    """The node whose hand-off named nothing."""
    _has_reached_an_end = False

    def __init__(self, graph: Any, loop: Any) -> None:
        self._builder: Any = getattr(graph, "builder", None)
        self._loop = loop
        self._has_joins = bool(getattr(self._builder, "waiting_edges", None))
        self._tasks: dict[str, Any] = {}

    def next_round(self) -> None:
        """Read what the last round of nodes wrote, before the loop's own copy is gone."""
        tasks, self._tasks = self._tasks, self._loop.tasks
        for task in tasks.values():
            goes_on = waits = False
            for channel, value in task.writes:
                if channel == SENDS or channel.startswith(_BRANCH):
                    target = value.node if channel == SENDS else channel.removeprefix(_BRANCH)
                    if target in self._loop.nodes:
                        goes_on = True
                    elif not means_the_end(target, self._loop.nodes):
                        self._astray = task.name
                else:
                    waits |= channel.startswith(_JOIN)
            if self._has_joins and not self._has_reached_an_end:
                may_have_ended = not waits or task.name in self._builder.branches
                has_end = (task.name, END) in self._builder.edges
                self._has_reached_an_end = has_end or (may_have_ended and not goes_on)

    def dead_end(self, *, is_resume: bool) -> str | None:
        """The step to blame, if the graph has run into one. It is empty for the graph's entry."""
        self.next_round()
        if self._astray is not None:
            return visible_name(self._astray)
        # An earlier attempt may have reached an end.
        if self._has_joins and not (self._has_reached_an_end or is_resume):
            for name, channel in self._loop.channels.items():
                if name.startswith(_JOIN) and channel.seen and channel.seen != channel.names:
                    return str(self._loop.trigger_to_nodes[name][0])
        return None

    def is_on_its_last_steps(self) -> bool:
        """Whether its nodes could see that the steps were running out."""
        counters = (getattr(each, "__name__", "") for each in self._loop.managed.values())
        is_near = self._loop.stop - self._loop.step <= 2
        return bool(is_near) and any(name in _STEP_COUNTERS for name in counters)

    def may_end_after(self, node: str) -> bool:
        """Whether no other step is sure to follow it. Middleware is no step."""
        if self._builder is None:
            return False
        ends = [end for start, end in self._builder.edges if start == node]
        ends += [end for starts, end in self._builder.waiting_edges if node in starts]
        return all(visible_name(end) != end for end in ends)
