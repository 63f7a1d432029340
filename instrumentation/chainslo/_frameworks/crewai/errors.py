"""What CrewAI's exceptions mean."""

import re
import traceback

from chainslo._frameworks.supported import CREWAI
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Meaning

# CrewAI raises built-in exceptions for these, so only the message tells them from the user's own.
_METHOD_LOOP = re.compile(r"Method '(.+?)' has been called \d+ times in this flow")
_GUARDRAIL = re.compile(r"(Task failed guardrail( \d+)?|Agent's guardrail failed) validation after")
_TIMEOUT = "Consider increasing max_execution_time"


def looping_method(error: BaseException) -> str | None:
    """The flow method that `max_method_calls` refused."""
    found = _METHOD_LOOP.match(_message(error)) if type(error) is RecursionError else None
    return found[1] if found else None


@CREWAI.classify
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
    return all(module.startswith(("asyncio.", "concurrent.futures.")) for module in modules[1:])
