"""Finds the answer in the state that a graph returns, or in the messages that it streams."""

from typing import Any

from chainslo._frameworks.kit import messages
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.handed_back import HandedBack
from chainslo._frameworks.langchain.results import finish_reason, is_message
from chainslo._frameworks.langgraph import names
from chainslo._judging.vocabulary import Ending
from chainslo._tracker import Invocation
from chainslo._tracker.answers import named_answer


def hand_back(invocation: Invocation, graph: Any, output: Any) -> None:
    state = output if isinstance(output, dict) else {"messages": output}
    said = state.get("messages")
    last: Any = said[-1] if isinstance(said, list) and said else said
    if state.get("structured_response") is not None:
        invocation.hand_back_data()
    elif not is_message(last) or named_answer(state) is not state:
        invocation.hand_back(output)
    elif last.type == "tool":
        invocation.hand_back_tool_result(last.tool_call_id)
    elif messages.role_of(last) != "assistant":
        invocation.hand_back(output)
    # A message that middleware wrote in the model's place has no metadata.
    elif (last.response_metadata or last.usage_metadata) and _asks_for_structure(graph):
        HandedBack(messages.text_of(last), ending=Ending.MISSING_OUTPUT, step="model").report(
            invocation
        )
    else:
        invocation.hand_back_message(messages.text_of(last))


def _asks_for_structure(graph: Any) -> bool:
    """Only the closure of an agent's model node keeps its `response_format`."""
    node = (
        field(field(graph.nodes.get("model"), "bound"), "func") if names.is_agent(graph) else None
    )
    if node is None:
        return False
    cells = dict(zip(node.__code__.co_freevars, node.__closure__ or (), strict=True))
    return field(cells.get("initial_response_format"), "cell_contents") is not None


class StreamedAnswer:
    """Follows `stream_mode="messages"`, whose reader has the answer before its node has ended."""

    node: str | None = None
    """The node whose whole answer was the last thing streamed."""
    _asks_for_tools = False

    def read(self, item: Any) -> None:
        pair = item.get("data") if type(item) is dict else item
        if type(pair) is tuple and pair and type(pair[-1]) is tuple:
            pair = pair[-1]
        if not (type(pair) is tuple and len(pair) == 2 and is_message(pair[0])):
            return
        message, metadata = pair
        if self.node != (node := metadata.get("langgraph_node")) or message.content:
            self.node = None
        if messages.role_of(message) != "assistant":
            self._asks_for_tools = False
            return
        self._asks_for_tools |= bool(field(message, "tool_calls", "tool_call_chunks"))
        is_whole = finish_reason(message.response_metadata) or message.type == "ai"
        if (is_whole or field(message, "chunk_position") == "last") and not self._asks_for_tools:
            self.node = node
