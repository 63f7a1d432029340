"""One call of `Runner.run_async`: which run it is, and how it ended."""

from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any

from chainslo._frameworks.adk import history, structure
from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.kinds import kinds_of
from chainslo._frameworks.adk.wrapping import as_generator
from chainslo._frameworks.hooks import Hooks
from chainslo._guard import guard
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Invocation, Stream, async_stream, is_enabled

# What ADK's project template calls every root agent, and its runner every app.
_DEFAULT_NAMES = ("root_agent", "InMemoryRunner")


def install(hooks: Hooks) -> None:
    hooks.wrap("google.adk.runners:Runner.run_async", _wrap, lost="ADK runs are not recorded")


def _wrap(original: Callable[..., Any]) -> Callable[..., Any]:
    async def begin(
        runner: Any, *args: Any, **kwargs: Any
    ) -> tuple[Stream | None, AsyncGenerator[Any, Any]]:
        events, call = as_generator(original(runner, *args, **kwargs)), None
        with guard:
            call = RunnerCall(runner, kwargs) if is_enabled() else None
        return call, events

    return async_stream(begin)


class RunnerCall(Stream):
    def __init__(self, runner: Any, arguments: Mapping[str, Any]) -> None:
        root, self._arguments, self._app = runner.agent, arguments, runner.app_name
        self.invocation = Invocation(
            "adk",
            next((name for name in (root.name, self._app) if name not in _DEFAULT_NAMES), None),
            entry_point=root.name,
            conversation_id=arguments.get("session_id"),
            is_agent="LlmAgent" in kinds_of(root),
            identity_pending=True,
        )
        super().__init__(self.invocation)
        self.nodes: dict[str, Frame] = {}
        """The open workflow nodes, by ADK's path."""
        self.answered_nodes: set[str] = set()
        self.is_with_reader = False
        """The reader has an event, and has not asked for the next."""
        self._frame = Frame(self, root, self.invocation, None)
        self._context: Any = None
        self._has_begun = self._had_ended = False
        self._unread: set[str] = set()
        self._speaker: Frame | None = None

    def begin(self, context: Any) -> None:
        """The first agent or node is starting, so ADK has chosen the invocation."""
        if self._context is not None:
            return
        self._context, events, own = context, context.session.events, context.invocation_id
        message = self._arguments.get("new_message")
        self._identify(own)
        self.answered_nodes = history.answered_nodes(events, message)
        if message is None:
            self._had_ended = history.has_ended(events, own, self._frame.node.name)
        elif self.invocation.speaks_for_run and not history.answered_ids(message):
            # The server cancels only a run that is waiting, and a later answer revives it.
            earlier = history.previous_invocation(events, own)
            if earlier is not None and history.open_requests(events, earlier):
                self.invocation.cancel_paused_run(self.invocation.trace_id_of(self._key(earlier)))

    def _identify(self, invocation_id: str | None) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.invocation.identify(self._key(invocation_id) if invocation_id else None)

    def _key(self, invocation_id: str) -> str:
        # Callers may choose invocation ids, and need not make them differ between sessions.
        user, session = self._arguments.get("user_id"), self._arguments.get("session_id")
        return f"{self._app}/{user}/{session}/{invocation_id}"

    @property
    def is_aborted(self) -> bool:
        signal = self._arguments.get("abort_signal")
        return bool(getattr(self._context, "is_aborted", False) or (signal and signal.is_set()))

    def expect(self, event: Any) -> None:
        self._unread.add(event.id)

    def is_unread(self, event: Any) -> bool:
        """Agents run ahead of the reader, and a result that it never got has not been delivered."""
        return event.id in self._unread and (self.is_with_reader or self.is_aborted)

    def __enter__(self) -> None:
        super().__enter__()
        self.is_with_reader = False
        if self._speaker is not None:
            self._speaker.is_working = True

    def on_item(self, item: Any) -> None:
        self._identify(item.invocation_id)
        self.is_with_reader, self._speaker = True, None
        if self.is_aborted or item.author == "user":
            return
        from_agent = item.partial or item.id in self._unread
        self._unread.discard(item.id)
        # A node's events go straight to the runner, not through the nodes around it.
        path = exact = item.node_info.path or ""
        while path and path not in self.nodes:
            path = path.rpartition("/")[0]
        holder = self.nodes.get(path, self._frame)
        is_nodes_own = path == exact and "BaseAgent" not in holder.kinds
        if not from_agent and (is_nodes_own or holder is self._frame):
            self._speaker = holder
        for frame in holder.lineage():
            if frame.context is not None or frame is self._frame:
                frame.hear(item, own=frame is self._speaker)

    def on_leave(self) -> None:
        self._frame.leave()

    def on_end(self, error: BaseException | None) -> None:
        invocation, frame, ran_nothing = self.invocation, self._frame, not self._has_begun
        self._identify(self._arguments.get("invocation_id"))
        if error is not None or self.is_aborted:
            frame.end(error)
        elif frame.last_child is not None and frame.last_child.was_cut:
            frame.leave()  # ADK swallows a cancellation that comes from inside
        elif (request := self._open_request()) is not None:
            invocation.end(outcome=Outcome.WAITING, at=self._step_of(request.author))
        elif ran_nothing or (self._had_ended and invocation.attempt.is_empty):
            invocation.discard()
        else:
            frame.end()

    def _open_request(self) -> Any:
        """A resume that answers only some of the requests may end without a word."""
        if (context := self._context) is None:
            return None
        requests = history.open_requests(context.session.events, context.invocation_id)
        return next(iter(requests), None)

    def _step_of(self, author: str) -> str | None:
        root = self._frame.node
        agent = root.find_agent(author) if "BaseAgent" in self._frame.kinds else None
        return None if agent is None else structure.path_between(root, agent)
