"""What CrewAI's exceptions mean, and how a budget's error gets through its retries."""

import re
import traceback

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.hooks import Hooks
from chainslo._tracker import Meaning
from chainslo._vocabulary import Outcome

# CrewAI raises built-in exceptions for these, so only the message tells them from the user's own.
_METHOD_LOOP = re.compile(r"Method '(.+?)' has been called \d+ times in this flow")
_GUARDRAIL = re.compile(r"(Task failed guardrail( \d+)?|Agent's guardrail failed) validation after")
_TIMEOUT = "Consider increasing max_execution_time"

_TIMERS = ("asyncio.", "concurrent.futures.")

_abort: type[BudgetExceeded] | None = None


def install(hooks: Hooks) -> None:
    global _abort
    hooks.classify(_classify)
    aborted = hooks.find(
        "crewai.hooks.dispatch:HookAborted", lost="agents retry in vain once a budget is spent"
    )
    if aborted is not None:
        namespace = {"__module__": "chainslo", "__init__": _copy, "__reduce__": _reduce}
        _abort = type("BudgetExceeded", (BudgetExceeded, aborted), namespace)


def as_abort(error: BudgetExceeded) -> BudgetExceeded:
    """The same error as a `HookAborted`, which CrewAI neither retries nor feeds to the model.

    A BaseException would get through too, but hangs a crew that waits for an async task.
    """
    return error if _abort is None else _abort(error)  # type: ignore[arg-type, call-arg]


def _copy(abort: BudgetExceeded, error: BudgetExceeded) -> None:
    abort.args = error.args
    vars(abort).update(vars(error), reason=str(error), source="chainslo")


def _reduce(abort: BudgetExceeded) -> tuple[type, tuple[object, ...]]:
    return BudgetExceeded, abort.args


def looping_method(error: BaseException) -> str | None:
    """The flow method that `max_method_calls` refused."""
    found = _METHOD_LOOP.match(_message(error)) if type(error) is RecursionError else None
    return found[1] if found else None


def _classify(error: BaseException) -> Meaning | None:
    if type(error).__name__ == "HumanFeedbackPending":
        return Meaning(Outcome.WAITING)
    if looping_method(error):
        return Meaning(Outcome.LIMITED, "max_method_calls")
    if type(error) is TimeoutError and _TIMEOUT in _message(error) and _timer_fired(error):
        return Meaning(Outcome.LIMITED, "max_execution_time")
    if type(error) in (Exception, ValueError) and _GUARDRAIL.match(_message(error)):
        return Meaning(Outcome.FAILED, error_type="GuardrailFailed")
    return None


def _message(error: BaseException) -> str:
    return error.args[0] if error.args and isinstance(error.args[0], str) else ""


def _timer_fired(error: BaseException) -> bool:
    """CrewAI also blames `max_execution_time` for a time-out that the model's client raised."""
    frames = traceback.walk_tb((error.__cause__ or error).__traceback__)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    return all(module.startswith(_TIMERS) for module in modules[1:])
