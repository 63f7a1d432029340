"""An agent's run, with the pauses and the silent caps of its tool loop."""

import time
from itertools import takewhile
from typing import Any

from chainslo._frameworks.agent_framework.streams import awaitable_or_stream
from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.saved_runs import STATE_KEY, replace_paused, resume
from chainslo._frameworks.supported import AGENT_FRAMEWORK
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall
from chainslo._tracker.approvals import record_approval

FRAMEWORK = "agent-framework"
_ANSWERS = ("function_approval_response", "function_result")
_LOOP = "agent_framework._tools:FunctionInvocationLayer"


class AgentRun(AgentObserver):
    _loop: FunctionCall | None = None
    """The tool loop, whose options it changes as it goes."""

    def __init__(self, call: FunctionCall) -> None:
        self._session = session = call.kwargs.get("session")
        agent, thread = call.instance, field(session, "session_id")
        super().__init__(FRAMEWORK, agent, agent.name, conversation_id=thread)
        self._contents: list[Any] = []
        given = _contents_of(call.argument(0, "messages"))
        if self.scope.is_outermost:
            self._resume(given)
        # A history that is passed in whole holds earlier runs' answers too.
        for answer in takewhile(lambda each: each.type in _ANSWERS, reversed(given)):
            if asked := answer.function_call:
                arguments, approved = asked.parse_arguments(), answer.approved is True
                record_approval(self.scope, asked.name, arguments, approved, asked.call_id)

    def _resume(self, given: list[Any]) -> None:
        is_answer = any(each.type in _ANSWERS for each in given[-1:])
        if self._session is None:
            saved = (field(each.additional_properties, STATE_KEY) for each in reversed(given))
            resume(self.scope, next(filter(None, saved), None) if is_answer else None)
        elif any(each.type in _ANSWERS for each in given):
            resume(self.scope, self._session.state.pop(STATE_KEY, None))
        else:
            replace_paused(self.scope, self._session.state.pop(STATE_KEY, None))

    def on_item(self, update: Any) -> None:
        self._contents += update.contents

    def on_return(self, response: Any) -> None:
        contents = self._contents if response is None else _contents_of(response.messages)
        last = next((each for each in reversed(contents) if each.type != "usage"), None)
        if requests := _requests_in(contents):
            self.pause()
            self._save(requests)
        elif last is not None and last.type == "function_result":
            self.scope.hand_back_tool_result(last.call_id)
        elif last is None or last.type in ("text", "text_reasoning"):
            self.scope.hand_back_message(_last_text(contents))
        self.scope.end()

    def on_leave(self) -> None:
        if _requests_in(self._contents):
            self.on_return(None)
        super().on_leave()

    def _save(self, requests: list[Any]) -> None:
        if (state := self.state_to_save()) is None:
            return
        if self._session is not None:
            self._session.state[STATE_KEY] = state
            return
        for request in requests:
            request.additional_properties = {**request.additional_properties, STATE_KEY: state}

    def follow_loop(self, call: FunctionCall) -> None:
        is_users_choice = call.kwargs["options"].get("tool_choice") == "none"
        self._loop = None if is_users_choice else call

    def check_caps(self) -> None:
        """At each cap, the loop takes the tools away and asks for one last answer."""
        if (loop := self._loop) and loop.kwargs["options"].get("tool_choice") == "none":
            self.scope.mark(Outcome.LIMITED, cap=_cap_of(loop))


def _cap_of(loop: FunctionCall) -> str:
    used, limits = loop.kwargs["budget_state"], loop.instance.function_invocation_configuration
    if not used.get("truncated"):
        return "max_iterations"
    for cap, amount in (
        ("max_function_calls", used.get("total_function_calls", 0)),
        ("max_duration_seconds", time.perf_counter() - used.get("start_time", 0)),
    ):
        if limits.get(cap) is not None and amount >= limits[cap]:
            return cap
    return "max_consecutive_errors_per_request"


def _contents_of(messages: Any) -> list[Any]:
    given = messages if isinstance(messages, list | tuple) else [messages]
    contents = (each for said in given for each in field(said, "contents") or [said])
    return [each for each in contents if hasattr(each, "user_input_request")]


def _requests_in(contents: list[Any]) -> list[Any]:
    return [each for each in contents if each.user_input_request]


def _last_text(contents: list[Any]) -> str:
    texts: list[str] = []
    for each in contents:
        if each.type == "function_result":
            texts.clear()
        elif each.type == "text":
            texts.append(each.text or "")
    return "".join(texts)


@AGENT_FRAMEWORK.observe(
    "agent_framework:BaseAgent.run", kind=awaitable_or_stream, in_subclasses=True, lost=None
)
def _run(call: FunctionCall) -> AgentRun | None:
    return None if AgentRun.is_running(call.instance) else AgentRun(call)


@AGENT_FRAMEWORK.before(
    f"{_LOOP}._get_response_with_function_invocation",
    f"{_LOOP}._stream_response_with_function_invocation",
    lost="a run that hits a cap of the tool loop counts as completed",
)
def _follow_loop(call: FunctionCall) -> None:
    if run := AgentRun.running():
        run.follow_loop(call)
