"""Every private name of CrewAI that the adapter uses, and what is lost if a release moves it."""

from typing import Any, NamedTuple

from chainslo._frameworks.hooks import Hooks


class Name(NamedTuple):
    path: str
    lost: str

    def wrap(self, hooks: Hooks, wrapper_for: Any) -> None:
        hooks.wrap(self.path, wrapper_for, lost=self.lost)

    def find(self) -> Any:
        """The named object, or None after a warning."""
        return None if _hooks is None else _hooks.find(self.path, lost=self.lost)

    def of(self, owner: object, default: Any = None) -> Any:
        """This attribute of `owner`, or `default` after a warning."""
        try:
            return getattr(owner, self.path.rpartition(".")[2])
        except AttributeError:
            if _hooks is not None:
                _hooks.broken(self.path, lost=self.lost)
            return default


_hooks: Hooks | None = None

_FLOW = "crewai.flow.flow:Flow."
_EXECUTOR = "crewai.agents.agent_executor:"
_FORCED = "an answer forced by max_iter counts as completed"
_IGNORED = "tool failures under the `ignore` policy count as successes"
_NEW_RUN = "a restored checkpoint starts a new run"

RUN_TASK = Name("crewai:Task._execute_core", "tasks are not recorded as steps")
RUN_TASK_ASYNC = Name("crewai:Task._aexecute_core", "tasks under akickoff are not steps")
FORCE_ANSWER = (
    Name(_EXECUTOR + "handle_max_iterations_exceeded", _FORCED),
    Name("crewai.lite_agent:handle_max_iterations_exceeded", _FORCED),
)
ORIGINAL_ROLE = Name("crewai:Agent._original_role", "a lone agent's name may hold its inputs")
RESTORE_AGENT = Name("crewai:Agent._restore_runtime", _NEW_RUN)
BRANCH = Name("crewai:RuntimeState._branch", "a fork counts as an attempt of its origin")

ABORT = Name("crewai.hooks.dispatch:HookAborted", "agents retry in vain once a budget is spent")
OPEN_EVENTS = Name(
    "crewai.events.event_context:_event_id_stack", "a budget's stop leaves a CrewAI event open"
)

RUN_METHOD = Name(_FLOW + "_execute_method", "flow methods are not recorded as steps")
APPLY_FEEDBACK = Name(_FLOW + "_finalize_human_feedback", "a paused method never completes")
DEFINITION = Name(_FLOW + "_definition", "a flow is named after its class")
IS_RESTORED = Name(_FLOW + "_restored_from_checkpoint", _NEW_RUN)
COMPLETED_METHODS = Name(_FLOW + "_completed_methods", "a fork may count as incomplete")
RACES = Name(_FLOW + "_build_racing_groups", "a listener that fails in a race fails its flow")
EXECUTION_UUID = Name("crewai.execution:get_execution_uuid", "a resumed flow starts a new run")

TRACK_USAGE = Name(
    "crewai:BaseLLM._track_token_usage_internal", "tokens come only from llm_call_completed events"
)
CONVERT = Name(
    "crewai.utilities.internal_instructor:InternalInstructor.to_pydantic",
    "model calls that convert an answer to JSON are not recorded",
)
RAW_RESPONSE = Name("instructor:BaseModel._raw_response", "conversions to JSON are unpriced")

TOOL_NAME = Name(
    "crewai.utilities.string_utils:sanitize_tool_name", "a tool may be known by two spellings"
)
IS_REPEAT = Name(
    "crewai.tools.tool_usage:ToolUsage._check_tool_repeated_usage",
    "repeated tool calls that CrewAI refuses are not recorded",
)
REPORT_FAILURE = (
    Name(_EXECUTOR + "reportable_failure", _IGNORED),
    Name("crewai.tools.tool_usage:reportable_failure", _IGNORED),
    Name("crewai.utilities.agent_utils:reportable_failure", _IGNORED),
)


def install(hooks: Hooks) -> None:
    global _hooks
    _hooks = hooks
