"""An agent or a node at work: what it last said, and whether it has work left.

ADK reports blocks, pauses and exits only as events, and closes a generator that has said its last
word just as it closes one that is half way. So each ending is read from the events before it.
"""

import asyncio
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from chainslo._frameworks.adk import structure
from chainslo._frameworks.adk.kinds import kinds_of
from chainslo._frameworks.adk.messages import failure_in, says_something
from chainslo._judging.vocabulary import STEP_SEPARATOR, Outcome
from chainslo._tracker import Failure, Scope, Step, current

if TYPE_CHECKING:
    from chainslo._frameworks.adk.runner_call import RunnerCall

_ORCHESTRATORS = frozenset({"SequentialAgent", "ParallelAgent", "LoopAgent", "Workflow"})


class Frame:
    def __init__(self, run: "RunnerCall", node: Any, scope: Scope, outer: "Frame | None") -> None:
        self.run, self.node, self.scope, self.outer = run, node, scope, outer
        self.kinds = kinds_of(node)
        self.context: Any = None
        """A workflow node's `Context`."""
        self.word: Any = None
        """The last event from here or below that said something."""
        self.is_own_word = False
        self.is_working = True
        """It has gone on since that event."""
        self.was_blocked = False
        self.error: BaseException | None = None
        self._is_shell = outer is None
        """It only holds an agent that has a frame of its own."""
        self._asked = self._saw_request = self._saw_exit = False
        self._rounds = 0
        self._open: dict[Frame, None] = {}
        self._latest: dict[str, Frame] = {}
        """The last frame of each name in here, in order of start."""
        scope.data = self
        if outer is not None:
            outer._add(self)

    def _add(self, child: "Frame") -> None:
        name = child.node.name
        self._open[child] = None
        self._latest.pop(name, None)
        self._latest[name] = child
        self._is_shell |= name == self.node.name and "BaseAgent" in self.kinds
        if "LoopAgent" in self.kinds and name == self.node.sub_agents[-1].name:
            self._rounds += 1

    def lineage(self) -> Iterator["Frame"]:
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.outer

    def passed_on(self, event: Any) -> bool:
        return any(child.word is event for child in self._latest.values())

    def hear(self, event: Any, *, own: bool) -> None:
        if not says_something(event):
            return
        self.word, self.is_own_word, self.is_working = event, own, False
        self._saw_exit |= bool(event.actions.escalate)
        if event.long_running_tool_ids:
            self._saw_request = True
            self._asked |= own

    def note_block(self) -> None:
        """A model withheld its answer. A callback may yet put another in its place."""
        self.word, self.was_blocked = None, True

    def end(self, error: BaseException | None = None) -> None:
        """It returned, or raised `error`."""
        if self.scope.verdict is not None:
            return
        is_stopped = isinstance(error, asyncio.CancelledError | GeneratorExit)
        if is_stopped or (error is None and self.run.is_aborted):
            self.leave()
        else:
            self._end(error)

    def leave(self) -> None:
        """It was stopped from outside, which cancels it only if it had work left."""
        for child in list(self._open):
            child.leave()
        if self.scope.verdict is not None:
            return
        children = list(self._latest.values())
        cut = next((child for child in children if child.was_cut), None)
        error = next((child.error for child in children if child.error), None)
        # A reader that stops at an error event never gets the exception behind it.
        left_at_failure = self._failure() is not None and self.run.is_with_reader
        has_failed = self.is_own_word or any(child.has_failed for child in children)
        if error is not None and (self._only_relays or left_at_failure):
            self._end(error)
        elif (left_at_failure and has_failed) or self._asked or (cut is None and self._is_done()):
            self._end(None)
        else:
            self.scope.end(outcome=Outcome.CANCELLED, at=self._path_to(cut) if cut else self._due())
            self._close()

    @property
    def was_cut(self) -> bool:
        return self.scope.verdict is not None and self.scope.verdict.outcome is Outcome.CANCELLED

    @property
    def has_failed(self) -> bool:
        return self.scope.verdict is not None and self.scope.verdict.outcome is Outcome.FAILED

    @property
    def _only_relays(self) -> bool:
        """It does no work but that of the frames in it, and handles none of their errors."""
        return self._is_shell or not _ORCHESTRATORS.isdisjoint(self.kinds)

    @property
    def last_child(self) -> "Frame | None":
        return next(reversed(self._latest.values()), None)

    @property
    def transfer(self) -> str | None:
        """The agent that its last word handed the run to."""
        return self.word.actions.transfer_to_agent if self.word is not None else None

    def has_handed_over_to(self, agent: Any) -> bool:
        """Whether it has transferred to an agent that is not one of its own sub-agents."""
        is_outside = structure.path_between(self.node, agent) is None
        return self.transfer == agent.name and "LlmAgent" in self.kinds and is_outside

    def _end(self, error: BaseException | None) -> None:
        scope, failure, self.error = self.scope, self._failure(), error
        if error is not None:
            scope.end(error)
        elif self._asked or (failure is None and self._awaits_user()):
            scope.end(outcome=Outcome.WAITING)
        else:
            if self.is_own_word and failure is not None:
                scope.mark(Outcome.FAILED, error=failure)
            elif self.is_own_word and self.word and self.was_blocked and not self._latest:
                scope.mark(Outcome.COMPLETED)
            elif self._ran_out_of_rounds():
                scope.mark(Outcome.LIMITED, cap="max_iterations")
            scope.end()
        self._close()

    def _close(self) -> None:
        self._latest.clear()
        if self.outer is not None:
            self.outer._open.pop(self, None)

    def _failure(self) -> Failure | None:
        if self.word is None or self.word.partial or self.word.get_function_calls():
            return None
        return failure_in(self.word)

    def _awaits_user(self) -> bool:
        if (context := self.context) is None:
            return False
        # An agent in task mode asks its question in plain text, and has no output until it is done.
        in_task = getattr(self.node, "mode", None) == "task" and not self.transfer
        return bool(context.interrupt_ids) or (in_task and context.output is None)

    def _ran_out_of_rounds(self) -> bool:
        if "LoopAgent" not in self.kinds or self._is_shell or not self._latest:
            return False
        return not (self._saw_exit or self._saw_request) and structure.can_exit(self.node)

    def _path_to(self, child: "Frame") -> str | None:
        assert child.scope.verdict is not None
        below = child.scope.verdict.step.removeprefix(self.scope.path)
        return below.removeprefix(STEP_SEPARATOR) or None

    def _is_done(self) -> bool:
        word, last = self.word, self.last_child
        if self._only_relays:
            by_plugin = self.is_own_word and word is not None and not word.node_info.path
            return by_plugin if last is None else self._due() is None
        if word is None or self.run.is_unread(word):
            return False
        if not self.is_own_word:
            names = [agent.name for agent in getattr(self.node, "sub_agents", ())]
            ran_the_last = last is not None and [last.node.name] == names[-1:]
            may_end = "LlmAgent" in self.kinds or ran_the_last
            return may_end and not self.transfer and bool(word.is_final_response())
        # The user's own code may have only been reporting its progress.
        is_sure = "LlmAgent" in self.kinds or word.output is not None or not self.is_working
        return bool(self.transfer) or (is_sure and bool(word.is_final_response()))

    def _due(self) -> str | None:
        """The sub-agent or node that would have started next."""
        if self.transfer and not self.is_own_word:
            return self.transfer
        if self._is_shell:
            return None
        if "Workflow" in self.kinds:
            return next(self._due_nodes(), None)
        names: list[str] = [agent.name for agent in getattr(self.node, "sub_agents", ())]
        ran = [name for name in self._latest if name in names]
        if not names or not self._only_relays:
            return None
        if not ran:
            return names[0]
        is_loop = "LoopAgent" in self.kinds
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


def frame_around(scope: Scope | None) -> Frame | None:
    scopes = scope.lineage() if scope is not None else ()
    return next((each.data for each in scopes if isinstance(each.data, Frame)), None)


def open_frame(node: Any, invocation_context: Any, *, key: str | None) -> Frame | None:
    """Open the step of an agent or a node, if it runs under a runner. A budget may refuse it."""
    parent = current()
    if (outer := frame_around(parent)) is None or parent is None:
        return None
    outer.run.begin(invocation_context)
    # Under a sequential, parallel or loop agent, an agent itself runs the peer or parent that it
    # transfers to. Its own step ends here, or each transfer would nest one deeper.
    while outer.scope is parent and outer.has_handed_over_to(node):
        above = outer.outer
        if above is None or above.scope is not parent.parent:
            break
        outer.end()
        outer, parent = above, above.scope
    if node.name == outer.node.name and outer.scope is parent:
        scope = Scope(parent)  # the root, or the agent or the items inside a node
    else:
        # By its place in the tree, so that it has one name however the run got to it.
        scope = Step(parent, structure.path_between(outer.node, node) or node.name, key=key)
    return Frame(outer.run, node, scope, outer)


def cause_of(error: BaseException) -> BaseException:
    """A dynamic node's error reaches its caller in a wrapper that does not chain it."""
    while "DynamicNodeFailError" in kinds_of(error):
        error = vars(error)["error"]
    return error
