"""An agent's run. Every way to run one goes through `Agent.iter`."""

import inspect
import re
from typing import Any

from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.saved_runs import STATE_KEY, resume
from chainslo._frameworks.supported import PYDANTIC_AI
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Meaning
from chainslo._tracker.approvals import record_approval
from chainslo._tracker.wrappers import async_block

FRAMEWORK = "pydantic-ai"
_LIMIT = re.compile(r"\b[a-z_]+_limit\b")


class _AgentRun(AgentObserver):
    run: Any = None

    def __init__(self, call: FunctionCall) -> None:
        agent, get = call.instance, call.kwargs.get
        if agent.name is None and get("infer_name", True):
            _infer_name(agent)
        metadata = get("metadata") if isinstance(get("metadata"), dict) else None
        super().__init__(FRAMEWORK, agent, agent.name, metadata=metadata, identity_pending=True)
        history = get("message_history") or field(get("conversation"), "messages") or ()
        paused = _last_response(history) if get("deferred_tool_results") is not None else None
        resume(self.scope, field(field(paused, "metadata"), STATE_KEY))
        self._record_approvals(paused, field(get("deferred_tool_results"), "approvals") or {})

    def _record_approvals(self, paused: Any, answers: dict[str, Any]) -> None:
        for asked in field(paused, "tool_calls") or ():
            if (answer := answers.get(asked.tool_call_id)) is not None:
                edited = field(answer, "override_args")
                arguments = (asked.args or {}) if edited is None else edited
                approved = answer is True or field(answer, "kind") == "tool-approved"
                record_approval(
                    self.scope, asked.tool_name, arguments, approved, asked.tool_call_id
                )

    def on_item(self, run: Any) -> None:
        self.run = run
        self.scope.set_conversation(field(run, "conversation_id"))

    def on_return(self, run: Any) -> None:
        if run.result is None:
            self.scope.end(outcome=Outcome.CANCELLED)
            return
        if self.has_paused():
            self.pause()
            self.save_in(run.all_messages())
        else:
            self.hand_back(run.result.output)
        self.scope.end()

    def on_error(self, error: BaseException) -> None:
        if isinstance(error, GeneratorExit) and self.run is not None:
            self.on_return(self.run)  # Its reader has closed a generator around it.
        self.scope.end(error)

    def has_paused(self) -> bool:
        output = field(field(self.run, "result"), "output")
        return "DeferredToolRequests" in class_names(output, "pydantic_ai")

    def save_in(self, history: Any) -> None:
        """A response's metadata is kept in the history, and never sent to a model."""
        response = _last_response(history)
        if response and (state := self.state_to_save()):
            response.metadata = {**(response.metadata or {}), STATE_KEY: state}


def _last_response(history: Any) -> Any:
    return next((each for each in reversed(history) if field(each, "kind") == "response"), None)


def _infer_name(agent: Any) -> None:
    """An agent is named after its caller's variable, and chainslo's frames hide that caller."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_back.f_globals["__name__"].startswith("chainslo."):
        frame = frame.f_back
    if infer := PYDANTIC_AI.read(agent, "Agent._infer_name", lost="agents need a name"):
        infer(frame)


PYDANTIC_AI.observe("pydantic_ai:Agent.iter", kind=async_block, lost="runs are not recorded")(
    _AgentRun
)


@PYDANTIC_AI.after(
    "pydantic_ai.result:StreamedRunResult.all_messages",
    lost="a streamed run that is resumed counts as a new one",
)
def _save_early(call: FunctionCall, history: Any) -> None:
    """The reader of a stream takes its own copy of the history, before the run has ended."""
    run = _AgentRun.running()
    if run is not None and run.has_paused():
        run.save_in(history)


@PYDANTIC_AI.classify
def _classify(error: BaseException) -> Meaning | None:
    kinds = class_names(error, "pydantic_ai")
    if "UsageLimitExceeded" in kinds:
        return Meaning(Outcome.LIMITED, (_LIMIT.findall(str(error)) or ["usage_limit"])[0])
    if "RunTimedOut" in kinds:
        return Meaning(Outcome.LIMITED, "timeout")
    if "RunCancelled" in kinds:
        return Meaning(Outcome.CANCELLED)
    if "ApprovalRequired" in kinds or "CallDeferred" in kinds:
        return Meaning(Outcome.WAITING)
    # Errors from HTTP are of private subclasses.
    if public := [kind for kind in kinds[1:] if kinds[0][0] == "_" != kind[0]]:
        return Meaning(Outcome.FAILED, error_type=public[0])
    return None
