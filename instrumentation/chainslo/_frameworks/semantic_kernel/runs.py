"""An agent's call, and the kernel's and the tool loop's calls inside a run."""

import re
from typing import Any

from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.supported import SEMANTIC_KERNEL
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Meaning, current

FRAMEWORK = "semantic-kernel"
SERVICE = "semantic_kernel.connectors.ai.chat_completion_client_base:ChatCompletionClientBase"
_AGENT = "semantic_kernel.agents.agent:Agent"
_MADE_UP_NAME = re.compile(r"agent_(?=.*[A-Z])[A-Za-z]{8}")


def _hand_back(run: AgentObserver, message: Any) -> None:
    results = [each for each in message.items if hasattr(each, "result")]
    if results:
        run.scope.hand_back_tool_result(results[-1].id)
    elif not any(hasattr(each, "arguments") for each in message.items):
        run.scope.hand_back_message(message.content)


class _AgentCall(AgentObserver):
    _has_answered = False

    def __init__(self, call: FunctionCall) -> None:
        agent = call.instance
        name = None if _MADE_UP_NAME.fullmatch(agent.name) else agent.name
        super().__init__(FRAMEWORK, agent, name)
        self._is_streamed = call.function.__name__ == "invoke_stream"

    def on_item(self, item: Any) -> None:
        self.scope.set_conversation(item.thread.id)
        if self._is_streamed:
            self._has_answered |= field(field(item.message, "finish_reason"), "value") == "stop"
        else:
            self._has_answered = True
            _hand_back(self, item.message)

    def on_return(self, item: Any) -> None:
        if item is not None:
            self.on_item(item)
        self.scope.end()

    def on_leave(self) -> None:
        self.scope.end(outcome=None if self._has_answered else Outcome.CANCELLED)

    def is_finished(self) -> bool:
        return self._has_answered


@SEMANTIC_KERNEL.observe(
    *(f"{_AGENT}.{name}" for name in ("get_response", "invoke", "invoke_stream")),
    in_subclasses=True,
    lazy=True,
    lost="agents are not recorded",
)
def _call_agent(call: FunctionCall) -> _AgentCall | None:
    return None if _AgentCall.is_running(call.instance) else _AgentCall(call)


class ToolLoop(AgentObserver):
    """At its cap it asks once more with no tools, or as a stream just ends."""

    is_at_cap = was_terminated = False

    def on_return(self, messages: Any) -> None:
        if self.is_at_cap and not self.was_terminated:
            self.scope.mark(Outcome.LIMITED, cap="maximum_auto_invoke_attempts")
        if messages:
            _hand_back(self, messages[0])
        self.scope.end()

    def on_leave(self) -> None:
        self.scope.discard()  # The agent or the chain around it says what leaving means.


@SEMANTIC_KERNEL.observe(
    f"{SERVICE}.get_chat_message_contents",
    f"{SERVICE}.get_streaming_chat_message_contents",
    lost="a run that hits the cap on tool rounds counts as completed",
)
def _loop(call: FunctionCall) -> ToolLoop | None:
    return None if current() is None else ToolLoop(FRAMEWORK, call.instance, None)


class KernelCall(AgentObserver):
    """It wraps a budget's error, and returns None for a cancellation."""

    was_cancelled = False

    def on_return(self, result: Any) -> None:
        self.scope.end(outcome=Outcome.CANCELLED if self.was_cancelled and result is None else None)


@SEMANTIC_KERNEL.observe(
    "semantic_kernel:Kernel.invoke", lost="a budget's error reaches a kernel's caller wrapped"
)
def _invoke(call: FunctionCall) -> KernelCall | None:
    return None if current() is None else KernelCall(FRAMEWORK, call.instance, None)


@SEMANTIC_KERNEL.classify
def _classify(error: BaseException) -> Meaning | None:
    is_cancelled = "OperationCancelledException" in class_names(error, "semantic_kernel")
    return Meaning(Outcome.CANCELLED) if is_cancelled else None
