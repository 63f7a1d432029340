"""One call of `Runner.run_async` or `run_live`, through which every way to run an agent goes."""

from typing import Any

from chainslo._frameworks.adk.events import node_path, open_requests
from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.session import SessionTurn
from chainslo._frameworks.adk.structure import kinds_of, path_between
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.supported import ADK
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Invocation, current
from chainslo._tracker.spending import SAVED_AS
from chainslo._tracker.wrappers import async_stream

# What ADK's project template calls every root agent, and its runner every app.
_DEFAULT_NAMES = ("root_agent", "InMemoryRunner")
# Names that many apps share, and that would make one chain of them.
_COMMON_NAMES = frozenset(
    {"agent", "agents", "app", "assistant", "bot", "chatbot", "coordinator", "main", "root"}
    | {"main_agent", "my_agent", "my_app", "orchestrator", "pipeline", "workflow"}
)


def _name(root: str, app: str) -> str | None:
    # Inside a run it names a step, which its chain sets apart.
    if root.lower() in _COMMON_NAMES and current() is None:
        return None if app in _DEFAULT_NAMES or app.lower() in _COMMON_NAMES else app
    return next((name for name in (root, app) if name not in _DEFAULT_NAMES), None)


@ADK.observe(
    "google.adk.runners:Runner.run_async",
    "google.adk.runners:Runner.run_live",
    kind=async_stream,
    lost="ADK runs go unseen",
)
class _RunnerCall(Frame):
    _speaker: Frame | None = None
    """The node that sent the event which the reader has, and that works on once it is read."""

    def __init__(self, call: FunctionCall) -> None:
        root, app = call.instance.agent, call.instance.app_name
        invocation = Invocation(
            ADK.name,
            _name(root.name, app),
            entry_point=root.name,
            is_agent="LlmAgent" in kinds_of(root),
            identity_pending=True,
            metadata=field(call.kwargs.get("run_config"), "custom_metadata"),
        )
        if invocation.is_outermost:
            invocation.attempt.conversation_owner = str(call.kwargs.get("user_id"))
        session = call.kwargs.get("session_id") or field(call.kwargs.get("session"), "id")
        invocation.set_conversation(session)
        super().__init__(invocation, root, SessionTurn(invocation, call.instance, call.kwargs))

    def on_resume(self) -> None:
        self.turn.is_with_reader = False
        if self._speaker is not None:
            self._speaker.is_working = True

    def on_item(self, item: Any) -> None:
        turn = self.turn
        turn.identify(item.invocation_id)
        turn.is_with_reader, self._speaker = True, None
        if turn.is_aborted or item.author == "user":
            return
        from_agent = item.partial or item.id in turn.unread
        turn.unread.discard(item.id)
        # A node's events go straight to the runner, not through the nodes around it.
        path = exact = node_path(item)
        while path and path not in turn.open_nodes:
            path = path.rpartition("/")[0]
        frame = turn.open_nodes.get(path, self)
        if not from_agent and (frame is self or (path == exact and "BaseAgent" not in frame.kinds)):
            self._speaker = frame
        while frame is not None:
            if frame.context is not None or frame is self:
                frame.note_event(item, own=frame is self._speaker)
            frame = frame.outer

    def on_error(self, error: BaseException) -> None:
        self.turn.identify()
        self.end(error)

    def on_return(self, result: Any) -> None:
        turn, ran_nothing = self.turn, not self.turn.is_identified
        turn.identify()
        context = turn.context
        if turn.is_live or turn.is_aborted or (self.last_child and self.last_child.was_cancelled):
            self.on_leave()  # ADK swallows a cancellation that comes from inside
        elif context and (asked := open_requests(context.session.events, context.invocation_id)):
            # A resume that answers only some of the requests may end without an event.
            agent = self.node.find_agent(asked[0].author) if "BaseAgent" in self.kinds else None
            self.scope.end(outcome=Outcome.WAITING, at=agent and path_between(self.node, agent))
        elif ran_nothing or (turn.had_ended and self.scope.attempt.is_empty):
            self.scope.discard()
        else:
            self.end()


@ADK.before(
    "google.adk.sessions:BaseSessionService.append_event",
    in_subclasses=True,
    lost="a budget starts afresh when another process resumes the run",
)
def _save_spending(call: FunctionCall) -> None:
    runner, event = _RunnerCall.nearest(), call.argument(1, "event")
    if runner is None or event.partial or event.author == "user":
        return
    if text := runner.scope.attempt.spending_to_save():
        event.custom_metadata = {**(event.custom_metadata or {}), SAVED_AS: text}
