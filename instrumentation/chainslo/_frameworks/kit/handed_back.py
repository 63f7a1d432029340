"""What an agent or a step has produced. It is judged only if the run then returns it."""

from typing import NamedTuple

from chainslo._judging.vocabulary import NO_ENDING, STEP_SEPARATOR, Ending
from chainslo._tracker import Invocation


class HandedBack(NamedTuple):
    value: object = None
    call_id: str | None = None
    """The tool call whose result it is."""
    ending: Ending | None = None
    """What is wrong with it that no reply shows."""
    step: str = ""
    tool: str = ""

    def report(self, invocation: Invocation) -> None:
        if self.call_id is not None:
            invocation.hand_back_tool_result(self.call_id)
        else:
            invocation.hand_back(self.value)
        # A reply that was cut off, or a tool's error, says more than that the output is missing.
        found = invocation.attempt.answers.ending
        is_explained = found is not None and found.name not in (NO_ENDING, Ending.EMPTY_ANSWER)
        if self.ending and not (self.ending is Ending.MISSING_OUTPUT and is_explained):
            below = self.step.removeprefix(invocation.path).removeprefix(STEP_SEPARATOR)
            invocation.end_quietly(self.ending, at=below or None, tool=self.tool)
