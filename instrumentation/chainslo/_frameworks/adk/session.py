"""What all the agents and nodes of one runner call share: its session, and its reader."""

from collections.abc import Mapping
from typing import Any

from chainslo._frameworks.adk.events import (
    answered_ids,
    first_invocations,
    node_path,
    open_requests,
)
from chainslo._frameworks.kit.fields import field
from chainslo._tracker import Invocation
from chainslo._tracker.spending import SAVED_AS


class SessionTurn:
    context: Any = None
    """ADK's `InvocationContext`, once the first agent or node has started."""
    is_identified = False
    had_ended = False
    """The call resumes an invocation that had already run to its end."""
    is_with_reader = False
    """The reader has an event, and has not asked for the next."""

    def __init__(self, invocation: Invocation, runner: Any, arguments: Mapping[str, Any]) -> None:
        self._invocation, self._runner, self._arguments = invocation, runner, arguments
        self.is_live = "live_request_queue" in arguments
        self.transfer_tools = {"transfer_to_agent"}
        """The tools that have been seen to hand the run to another agent."""
        self.open_nodes: dict[str, Any] = {}
        """The frames of workflow nodes, by ADK's path."""
        self.answered_nodes: set[str] = set()
        """The paths of the nodes whose requests this call answers."""
        self.unread: set[str] = set()
        """The ids of agents' events that have yet to reach the reader."""

    def begin(self, context: Any) -> None:
        """An agent or node is starting, so ADK has chosen the invocation."""
        if self.context is not None:
            return
        self.context, events, own = context, context.session.events, context.invocation_id
        is_answer = bool(answered_ids(self._arguments.get("new_message")))
        self.identify(first_invocations(events).get(own, own) if is_answer else own)
        if self._invocation.is_outermost and self._invocation.attempt.meter is not None:
            saved = (field(event.custom_metadata, SAVED_AS) for event in events)
            self._invocation.attempt.recall_spending(*filter(None, saved))
        if (message := self._arguments.get("new_message")) is None:
            root = self._runner.agent.name
            said = (each for each in events if each.invocation_id == own and each.author == root)
            self.had_ended = any(event.actions.end_of_agent for event in said)
        elif answers := answered_ids(message):
            asked = (each for each in events if answers & set(each.long_running_tool_ids or ()))
            self.answered_nodes = {node_path(event) for event in asked}
        elif self._invocation.is_outermost:
            # The server cancels only a run that is waiting, and a later answer revives it.
            others = (event.invocation_id for event in reversed(events) if event.author != "user")
            earlier = next((other for other in others if other != own), None)
            if earlier is not None and open_requests(events, earlier):
                key = self._key(first_invocations(events)[earlier])
                self._invocation.cancel_paused_run(self._invocation.trace_id_of(key))

    def identify(self, invocation_id: str | None = None) -> None:
        if not self.is_identified:
            self.is_identified = True
            invocation_id = invocation_id or self._arguments.get("invocation_id")
            self._invocation.identify(self._key(invocation_id) if invocation_id else None)

    def _key(self, invocation_id: str) -> str:
        # Callers may choose invocation ids, and need not make them differ between sessions.
        user, session = self._arguments.get("user_id"), self._arguments.get("session_id")
        return f"{self._runner.app_name}/{user}/{session}/{invocation_id}"

    @property
    def is_aborted(self) -> bool:
        signal = self._arguments.get("abort_signal")
        return bool(field(self.context, "is_aborted") or (signal and signal.is_set()))

    def is_unread(self, event: Any) -> bool:
        """Agents run ahead of the reader, and a result that it never got has not been delivered."""
        return event.id in self.unread and (self.is_with_reader or self.is_aborted)
