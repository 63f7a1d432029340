"""An agent or a node at work: its last event, and whether it has work left.

ADK reports blocks, pauses and exits only as events, and closes a generator that has sent its result
just as it closes one that is half way. So each ending is read from the events before it.
"""

import asyncio
import itertools
from collections.abc import Iterator
from typing import Any

from chainslo._frameworks.adk import structure
from chainslo._frameworks.adk.answers import answer_in
from chainslo._frameworks.adk.events import failure_in, node_path, says_something
from chainslo._frameworks.adk.session import SessionTurn
from chainslo._frameworks.kit.handed_back import HandedBack
from chainslo._judging.vocabulary import STEP_SEPARATOR, Ending, Kind, Outcome
from chainslo._tracker import Failure, Invocation, Observer, Scope

_ORCHESTRATORS = frozenset({"SequentialAgent", "ParallelAgent", "LoopAgent", "Workflow"})


class Frame(Observer):
    context: Any = None
    """A workflow node's `Context`."""
    input: object = None
    event: Any = None
    """The last event from here or below that said something."""
    is_own_event = False
    is_working = True
    """It has gone on since that event."""
    was_blocked = False
    error: BaseException | None = None
    answer: HandedBack | None = None
    """What it came to, once it has ended without an error."""
    reply = ""
    """The text of its model's last reply."""
    last_act: str | None = None
    """The id of the tool call that ended its turn."""
    has_acted = False
    """A tool has succeeded in here."""
    _asked = _saw_request = _saw_exit = False
    _rounds = 0

    def __init__(
        self, scope: Scope, node: Any, turn: SessionTurn, outer: "Frame | None" = None
    ) -> None:
        super().__init__(scope)
        self.node, self.turn, self.outer = node, turn, outer
        self.kinds = structure.kinds_of(node)
        self._is_wrapper = outer is None
        """It only holds an agent that has a frame of its own."""
        self._open: dict[Frame, None] = {}
        self._latest: dict[str, Frame] = {}
        """The last frame of each name in here, in order of start."""
        self.called: dict[Scope, Frame] = {}
        """The agent that each of its `AgentTool` calls ran."""
        if outer is not None:
            outer._add(self)
        if (
            scope.parent
            and scope.parent.kind is Kind.TOOL
            and (caller := Frame.around(scope.parent))
        ):
            caller.called[scope.parent] = self

    def _add(self, child: "Frame") -> None:
        name = child.node.name
        self._open[child] = None
        self._latest.pop(name, None)
        self._latest[name] = child
        self._is_wrapper |= name == self.node.name and "BaseAgent" in self.kinds
        if "LoopAgent" in self.kinds and name == self.node.sub_agents[-1].name:
            self._rounds += 1

    def on_resume(self) -> None:
        self.is_working = True

    def on_item(self, item: Any) -> None:
        own = all(child.event is not item for child in self._latest.values())
        self.note_event(item, own=own)
        if own and not item.partial:
            self.turn.unread.add(item.id)

    def note_event(self, event: Any, *, own: bool) -> None:
        if says_something(event):
            self.event, self.is_own_event, self.is_working = event, own, False
            self._saw_exit |= bool(event.actions.escalate)
            self._saw_request |= bool(event.long_running_tool_ids)
            self._asked |= own and bool(event.long_running_tool_ids)

    def on_return(self, result: Any) -> None:
        # A workflow does not raise its node's error, but leaves it on the context.
        self.end(self.context and self.context.error)

    def on_error(self, error: BaseException) -> None:
        self.end(structure.cause_of(error))

    def end(self, error: BaseException | None = None) -> None:
        is_stopped = isinstance(error, asyncio.CancelledError | GeneratorExit)
        if self.context is not None:
            self.turn.open_nodes.pop(self.context.node_path, None)
        if is_stopped or (error is None and self.turn.is_aborted):
            self.on_leave()
        elif self.scope.outcome is None:
            self._end(error)

    def on_leave(self) -> None:
        """It was stopped from outside, which cancels it only if it had work left."""
        for child in list(self._open):
            child.on_leave()
        if self.scope.outcome is not None:
            return
        children = list(self._latest.values())
        cut = next((child for child in children if child.was_cancelled), None)
        error = next((child.error for child in children if child.error), None)
        # A reader that stops at an error event never gets the exception behind it.
        left_at_failure = self._failure() is not None and self.turn.is_with_reader
        has_failed = self.is_own_event or any(c.scope.outcome is Outcome.FAILED for c in children)
        # Hanging up is how a live session ends.
        if self.turn.is_live or (error is not None and (self._only_relays or left_at_failure)):
            self._end(error)
        elif (left_at_failure and has_failed) or self._asked or (cut is None and self._is_done()):
            self._end(None)
        else:
            self.scope.end(outcome=Outcome.CANCELLED, at=self._path_to(cut) if cut else self._due())
            self._close()

    @property
    def was_cancelled(self) -> bool:
        return self.scope.outcome is Outcome.CANCELLED

    @property
    def _only_relays(self) -> bool:
        """It does no work but that of the frames in it, and handles none of their errors."""
        return self._is_wrapper or not _ORCHESTRATORS.isdisjoint(self.kinds)

    @property
    def last_child(self) -> "Frame | None":
        return next(reversed(self._latest.values()), None)

    @property
    def transfer(self) -> str | None:
        """The agent that its last event handed the run to."""
        return self.event.actions.transfer_to_agent if self.event is not None else None

    def _end(self, error: BaseException | None) -> None:
        scope, failure, self.error = self.scope, self._failure(), error
        if error is not None:
            scope.end(error)
        elif self._asked or (failure is None and self._awaits_user()):
            scope.end(outcome=Outcome.WAITING)
        elif self.is_own_event and failure is not None:
            scope.mark(Outcome.FAILED, error=failure)
        elif self.is_own_event and self.event and self.was_blocked and not self._latest:
            scope.mark(Outcome.COMPLETED)  # a callback answered in the model's place
        elif self._ran_out_of_rounds():
            scope.mark(Outcome.LIMITED, cap="max_iterations")
        elif "Workflow" in self.kinds or not self._only_relays:
            self._forgive_fallbacks()
        if error is None and not self.turn.is_live:
            self.answer = self._find_answer()
        if isinstance(scope, Invocation) and scope.outcome is None and self.answer is not None:
            self.answer.report(scope)
        scope.end()
        self._close()

    def _find_answer(self) -> HandedBack | None:
        children, event = list(self._latest.values()), self.event
        if "Workflow" in self.kinds and children and not self._is_wrapper:
            routes = {child.node.name: getattr(child.context, "route", None) for child in children}
            if name := structure.dead_end(self.node, routes):
                return HandedBack(ending=Ending.DEAD_END, step=self.scope.path_of(name))
        if self.is_own_event and event is not None:
            if event.partial:
                return HandedBack(self.reply)
            if found := answer_in(event, self.node, self.scope.blame, self.last_act):
                return found
        if "LlmAgent" in self.kinds and not children:
            return HandedBack("")
        answers = [child.answer for child in children if child.answer is not None]
        if "ParallelAgent" in self.kinds:  # no branch is the last, so go by the fullest
            return max(answers, key=lambda each: len(str(each.value or "")), default=None)
        return answers[-1] if answers else None

    def _forgive_fallbacks(self) -> None:
        """An agent that answers in place of one that failed makes up for it."""
        for child in list(self._open):  # its caller may have broken off at the error event
            child.on_leave()
        for first, later in itertools.combinations(self._latest.values(), 2):
            if (first.scope.outcome, later.scope.outcome) == (Outcome.FAILED, Outcome.COMPLETED):
                same_input = first.input is not None and first.input == later.input
                if structure.is_fallback(self.node, first.node, later.node, same_input=same_input):
                    self.scope.forgive(first.scope.path)

    def _close(self) -> None:
        self._latest.clear()
        self.called.clear()
        if self.outer is not None:
            self.outer._open.pop(self, None)
            self.outer.has_acted |= self.has_acted

    def _failure(self) -> Failure | None:
        if self.event is None or self.event.partial or self.event.get_function_calls():
            return None
        return failure_in(self.event)

    def _awaits_user(self) -> bool:
        if (context := self.context) is None:
            return False
        # An agent in task mode asks its question in plain text, and has no output until it is done.
        in_task = getattr(self.node, "mode", None) == "task" and not self.transfer
        return bool(context.interrupt_ids) or (in_task and context.output is None)

    def _ran_out_of_rounds(self) -> bool:
        if "LoopAgent" not in self.kinds or self._is_wrapper or not self._latest:
            return False
        return not (self._saw_exit or self._saw_request) and structure.can_exit(self.node)

    def _path_to(self, child: "Frame") -> str | None:
        assert child.scope.conclusion is not None
        below = child.scope.conclusion.step.removeprefix(self.scope.path)
        return below.removeprefix(STEP_SEPARATOR) or None

    def _is_done(self) -> bool:
        event, last = self.event, self.last_child
        if self._only_relays:
            by_plugin = self.is_own_event and event is not None and not node_path(event)
            return by_plugin if last is None else self._due() is None
        if event is None or self.turn.is_unread(event):
            return False
        if not self.is_own_event:
            ran_the_last = last and [last.node.name] == structure.sub_agents(self.node)[-1:]
            may_end = "LlmAgent" in self.kinds or bool(ran_the_last)
            return may_end and not self.transfer and bool(event.is_final_response())
        # The user's own code may have only been reporting its progress.
        has_output = getattr(event, "output", None) is not None
        is_sure = "LlmAgent" in self.kinds or has_output or not self.is_working
        return bool(self.transfer) or (is_sure and bool(event.is_final_response()))

    def _due(self) -> str | None:
        """The sub-agent or node that would have started next."""
        if self.transfer and not self.is_own_event:
            return self.transfer
        if self._is_wrapper or not self._only_relays:
            return None
        if "Workflow" in self.kinds:
            return next(self._due_nodes(), None)
        names, is_loop = structure.sub_agents(self.node), "LoopAgent" in self.kinds
        if not (ran := [name for name in self._latest if name in names]):
            return next(iter(names), None)
        if "ParallelAgent" in self.kinds or (is_loop and self._saw_exit):
            return None
        if is_loop and self._rounds != self.node.max_iterations:
            names.append(names[0])
        return next(iter(names[names.index(ran[-1]) + 1 :]), None)

    def _due_nodes(self) -> Iterator[str]:
        for name, child in self._latest.items():
            route = getattr(child.context, "route", None)
            for successor in structure.successors(self.node, name, route):
                started = self._latest.get(successor)
                if started is None or started.scope.start < child.scope.ended_at:
                    yield successor
