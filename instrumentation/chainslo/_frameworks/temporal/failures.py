"""What a workflow's failure says: how it ended, in which step, and with what error."""

import json
from contextlib import suppress
from typing import Any

from chainslo._frameworks.kit.fields import clean_name
from chainslo._judging.vocabulary import STEP_SEPARATOR, Outcome
from chainslo._tracker import Failure
from chainslo._tracker.conclusion import Conclusion


def conclusion_of(failure: Any, path: str) -> Conclusion:
    """`path` is that of the workflow itself."""
    steps = [path]
    while failure.HasField("cause") and not failure.HasField("application_failure_info"):
        if failure.HasField("timeout_failure_info"):
            break
        steps.append(failure.activity_failure_info.activity_type.name)
        steps.append(failure.child_workflow_execution_failure_info.workflow_type.name)
        failure = failure.cause
    step = STEP_SEPARATOR.join(filter(None, (steps[0], *map(clean_name, steps[1:]))))
    if failure.HasField("timeout_failure_info"):
        return Conclusion(Outcome.LIMITED, step, Failure("TimeoutError"), "timeout")
    if failure.HasField("canceled_failure_info") or failure.HasField("terminated_failure_info"):
        return Conclusion(Outcome.CANCELLED, step)
    error = Failure(failure.application_failure_info.type or "ApplicationError", failure.message)
    if error.type == "BudgetExceeded":
        return Conclusion(Outcome.LIMITED, step, error, _cap_of(failure))
    return Conclusion(Outcome.FAILED, step, error)


def _cap_of(failure: Any) -> str:
    with suppress(IndexError, ValueError):  # A codec may have encrypted it.
        return str(json.loads(failure.application_failure_info.details.payloads[0].data))
    return "budget"
