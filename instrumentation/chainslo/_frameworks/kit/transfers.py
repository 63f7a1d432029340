"""A tool call that passes work to another agent."""

from typing import Any

from chainslo._judging.vocabulary import Attribute
from chainslo._tracker import Scope, ToolCall
from chainslo._tracker.conclusion import Conclusion


class TransferCall(ToolCall):
    """Loops compare only its `essentials`, such as the agent's name.

    The history that it carries, and what the other agent replies, are worded anew in every round.
    """

    def __init__(
        self, parent: Scope, name: str, *, essentials: object, arguments: object, **options: Any
    ) -> None:
        super().__init__(parent, name, arguments=essentials, **options)
        self._capture(Attribute.TOOL_ARGUMENTS, arguments)

    def compare_also(self, content: object) -> None:
        """It turned out to be an ordinary call."""
        super()._note_response(content)

    def _note_response(self, response: object) -> None:
        pass

    def _gist(self, conclusion: Conclusion) -> bytes | None:
        return None
