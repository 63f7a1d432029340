"""An agent's turn: a run when it is alone, and a step in a team."""

from typing import Any

from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.people import wait_for_person
from chainslo._frameworks.supported import AUTOGEN
from chainslo._tracker import FunctionCall, Invocation

FRAMEWORK = "autogen"
_AGENT = "autogen_agentchat.base:ChatAgent"


def is_result(item: object) -> bool:
    return not {"Response", "TaskResult"}.isdisjoint(class_names(item, "autogen_agentchat"))


def hand_back(scope: Invocation, result: Any) -> None:
    """Judge the last message of a `Response` or a `TaskResult`."""
    last: Any = field(result, "chat_message") or next(reversed(result.messages), None)
    kinds = class_names(last, "autogen_agentchat")
    if "ToolCallSummaryMessage" in kinds and last.results:
        sound = [each for each in last.results if not each.is_error]
        scope.hand_back_tool_result((sound or last.results)[-1].call_id)
    elif "TextMessage" in kinds:
        scope.hand_back_message(last.content)
    else:
        scope.hand_back_data()


class _Turn(AgentObserver):
    def on_item(self, item: Any) -> None:
        # Its callers stop reading at the result, and never close the stream.
        if is_result(item):
            self.on_return(item)

    def on_return(self, result: Any) -> None:
        if result is not None:
            hand_back(self.scope, result)
        self.scope.end()


@AUTOGEN.observe(
    *(f"{_AGENT}.{name}" for name in ("run", "run_stream", "on_messages", "on_messages_stream")),
    in_subclasses=True,
    lost="agents are not recorded",
)
def _turn(call: FunctionCall) -> _Turn | None:
    agent = call.instance
    return None if _Turn.is_running(agent) else _Turn(FRAMEWORK, agent, agent.name)


AUTOGEN.observe(
    "autogen_agentchat.agents:UserProxyAgent._get_input",
    lost="a run that waits for a person may be taken to have stalled",
)(wait_for_person)
