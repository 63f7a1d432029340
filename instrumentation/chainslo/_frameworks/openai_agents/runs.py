"""A run of the `Runner`, the agents that it hands off to, and its saved state."""

from typing import Any

from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import class_names, clean_name, field
from chainslo._frameworks.kit.saved_runs import STATE_KEY, resume
from chainslo._frameworks.supported import OPENAI_AGENTS
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Failure, FunctionCall, Meaning, Scope, StepScope, current_or_late

FRAMEWORK = "openai-agents"
_SAVED = "_chainslo_state"
"""The attribute of a result, and of a `RunState`, that holds the run."""
_RESUMES = "a resumed run counts as a new one"


class RunnerCall(AgentObserver):
    step: StepScope | None = None
    """That of the agent which was last handed to."""

    def __init__(self, call: FunctionCall, agent: Any, state: Any) -> None:
        get, config = call.kwargs.get, call.kwargs.get("run_config")
        thread = field(get("session"), "session_id") or get("conversation_id")
        super().__init__(
            FRAMEWORK,
            agent,
            agent.name,
            conversation_id=thread or field(config, "group_id"),
            metadata=field(config, "trace_metadata"),
        )
        resume(self.scope, getattr(state, _SAVED, None))
        self._resumed_agent = getattr(state, "_current_agent", None)

    @property
    def place(self) -> Scope:
        return self.step or self.scope

    async def on_start(self, *, is_async: bool) -> None:
        if (agent := self._resumed_agent) is not None and agent.name != self.agent.name:
            self.hand_to(agent)

    def hand_to(self, agent: Any) -> None:
        if self.step is not None:
            self.step.end()
        self.step = None
        self.step = StepScope(self.scope, clean_name(agent.name))

    def on_return(self, result: Any) -> None:
        if result.interruptions or field(result, "checkpoint_reason"):
            self.pause(self.place)
        elif result.final_output is not None:
            self.hand_back(result.final_output)
        self._end()
        self._keep_on(result)

    def on_error(self, error: BaseException) -> None:
        self._end(error)

    def _keep_on(self, result: Any) -> None:
        if self.scope.outcome is not Outcome.COMPLETED:
            setattr(result, _SAVED, self.state_to_save())

    def _end(self, error: BaseException | Failure | None = None) -> None:
        self.place.end(error)
        self.scope.end(error)


class _StreamedRun(RunnerCall):
    """It is a task of its own, which goes on when its reader leaves, and returns nothing."""

    def __init__(self, call: FunctionCall) -> None:
        super().__init__(call, call.kwargs["starting_agent"], call.kwargs.get("run_state"))
        self._result = call.kwargs["streamed_result"]

    def on_return(self, result: Any) -> None:
        result = self._result
        if self._was_tripped():
            return
        is_unfinished = result.final_output is None and not result.interruptions
        if is_unfinished and field(result, "_cancel_mode") in ("immediate", "after_turn"):
            self.place.mark(Outcome.CANCELLED)
        super().on_return(result)

    def on_error(self, error: BaseException) -> None:
        if not self._was_tripped():
            self._end(error)
        self._keep_on(self._result)

    def _was_tripped(self) -> bool:
        """The reader raises for an input guardrail, and only stops this task."""
        if any(each.output.tripwire_triggered for each in self._result.input_guardrail_results):
            self._end(Failure("InputGuardrailTripwireTriggered"))
        return self.scope.outcome is not None


def place_of_calls() -> Scope | None:
    """A step is never the current scope: the runner moves to it in the middle of its own code."""
    scope = current_or_late()
    run = getattr(scope, "observer", None)
    return run.place if isinstance(run, RunnerCall) else scope


@OPENAI_AGENTS.observe(
    "agents.run:Runner.run", "agents.run:Runner.run_sync", lost="runs are not recorded"
)
def _run(call: FunctionCall) -> RunnerCall:
    return RunnerCall(call, call.argument(0, "starting_agent"), call.argument(1, "input"))


OPENAI_AGENTS.observe("agents.run:start_streaming", lost="streamed runs are not recorded")(
    _StreamedRun
)


@OPENAI_AGENTS.after(
    "agents.run:resolve_run_error_handler_result",
    "agents.run_internal.run_loop:resolve_run_error_handler_result",
    "agents.run_internal.turn_resolution:resolve_run_error_handler_result",
    lost="a run that an error handler ends counts as completed",
)
def _note_handled_error(call: FunctionCall, answer: object) -> None:
    if (run := RunnerCall.nearest()) is None:
        return
    if call.kwargs["error_kind"] == "max_turns":
        run.place.mark(Outcome.LIMITED, cap="max_turns")
    elif answer is not None:
        run.place.mark(Outcome.FAILED, error=call.kwargs["error"])


@OPENAI_AGENTS.classify
def _classify(error: BaseException) -> Meaning | None:
    is_cap = "MaxTurnsExceeded" in class_names(error, "agents.")
    return Meaning(Outcome.LIMITED, "max_turns") if is_cap else None


@OPENAI_AGENTS.after(
    "agents.result:RunResult.to_state", "agents.result:RunResultStreaming.to_state", lost=_RESUMES
)
def _pass_to_state(call: FunctionCall, state: Any) -> None:
    setattr(state, _SAVED, getattr(call.instance, _SAVED, None))


@OPENAI_AGENTS.after("agents.run_state:RunState.to_json", lost=_RESUMES)
def _save(call: FunctionCall, written: dict[str, Any]) -> None:
    if saved := getattr(call.instance, _SAVED, None):
        written[STATE_KEY] = saved


@OPENAI_AGENTS.after("agents.run_state:RunState.from_json", lost=_RESUMES)
def _load(call: FunctionCall, state: Any) -> None:
    setattr(state, _SAVED, call.argument(1, "state_json").get(STATE_KEY))
