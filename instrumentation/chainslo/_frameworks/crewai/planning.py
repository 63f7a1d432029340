"""The caps of an agent that plans. At each, it drops the rest of its work and says nothing."""

import time
from contextvars import ContextVar
from typing import Any

from chainslo._frameworks.crewai.agents import Assignment
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.supported import CREWAI
from chainslo._tracker import FunctionCall

_STEP = "crewai.agents.step_executor:StepExecutor."
_EXECUTOR = "crewai.agents.agent_executor:AgentExecutor."
_STEP_CAPS = ("max_step_iterations", "step_timeout")

prompt_length: ContextVar[int] = ContextVar("chainslo_prompt_length", default=0)
"""How many messages an agent last sent to its model."""


@CREWAI.after(
    _STEP + "_execute_native",
    _STEP + "_execute_text_parsed",
    lost="a step of a plan that ran out of iterations or time counts as completed",
)
def _note_step_cap(call: FunctionCall, result: object) -> None:
    messages, limits = call.argument(0, "messages"), call.kwargs
    # Only a tool call adds messages. If none were added, the model has answered.
    rounds = sum(message["role"] == "assistant" for message in messages)
    has_answered = len(messages) == prompt_length.get()
    if has_answered or (assignment := Assignment.nearest()) is None:
        return
    timeout, start = limits.get("step_timeout"), limits.get("start_time")
    if rounds >= limits.get("max_step_iterations", rounds + 1):
        assignment.cap = assignment.cap or "max_step_iterations"
    elif timeout and start and time.monotonic() - start >= timeout:
        assignment.cap = assignment.cap or "step_timeout"


@CREWAI.after(_EXECUTOR + "_trigger_replan", lost="a new plan makes up for no step's cap")
def _note_new_plan(call: FunctionCall, result: object) -> None:
    assignment = Assignment.nearest()
    if (
        assignment
        and assignment.cap in _STEP_CAPS
        and call.instance.state.todos.get_pending_todos()
    ):
        assignment.cap = None


@CREWAI.after(
    _EXECUTOR + "invoke",
    _EXECUTOR + "invoke_async",
    lost="an agent that has run out of new plans counts as completed",
)
def _note_last_plan(call: FunctionCall, result: object) -> None:
    executor, assignment = call.instance, Assignment.nearest()
    if assignment is not None and isinstance(result, dict) and _wanted_a_new_plan(executor.state):
        most = field(executor.agent.planning_config, "max_replans")
        if most is not None and executor.state.replan_count >= most:
            assignment.cap = assignment.cap or "max_replans"


def _wanted_a_new_plan(state: Any) -> bool:
    """The last step failed in a way that voids the plan."""
    steps = [each["step_number"] for each in state.execution_log if each["type"] == "observation"]
    failed = [todo.step_number for todo in state.todos.get_failed_todos()]
    return bool(steps and steps[-1] in failed and state.observations[steps[-1]].needs_full_replan)
