"""Each try of an activity is a step, on whichever worker runs it."""

from typing import Any

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.kit.fields import class_names, clean_name
from chainslo._frameworks.supported import TEMPORAL
from chainslo._frameworks.temporal.headers import Whereabouts
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Meaning, Observer, StepScope
from chainslo._tracker.attempt import Attempt
from chainslo._tracker.joining import RemoteCaller

FRAMEWORK = "temporal"
_LOST = "activities are not recorded"


def _final(error: BudgetExceeded) -> Any:
    """Temporal would try again for ever after any other error."""
    kind = TEMPORAL.find("temporalio.exceptions:ApplicationError", lost=_LOST)
    return kind(str(error), error.cap, type="BudgetExceeded", non_retryable=True)


TEMPORAL.refusal = _final


class _Activity(Observer):
    def __init__(self, where: Whereabouts, info: Any) -> None:
        attempt = Attempt(where.chain, FRAMEWORK, None)
        attempt.join(int(where.trace_id, 16))
        attempt.span_id = int(where.parent_id, 16)
        self._caller = caller = RemoteCaller(attempt, where.path, [])
        attempt.meter = next(iter(caller.meters), None)
        attempt.recall_spending()
        name = clean_name(info.activity_type)
        if info.attempt > 1:
            attempt.note_failed_try((caller.path_of(name), None))
        super().__init__(StepScope(caller, name))

    async def afinish(self, error: BaseException | None, result: object = None) -> None:
        await super().afinish(error, result)
        self._caller.finish(error)
        stopped = next((meter.stopped for meter in self.scope.meters if meter.stopped), None)
        if stopped is not None and isinstance(error, Exception):
            raise _final(stopped) from error


@TEMPORAL.observe("temporalio.worker._activity:_ActivityInboundImpl.execute_activity", lost=_LOST)
def _execute(call: FunctionCall) -> _Activity | None:
    where = Whereabouts.read(call.argument(0, "input").headers)
    return where and _Activity(where, TEMPORAL.find("temporalio.activity:info", lost=_LOST)())


@TEMPORAL.classify
def _classify(error: BaseException) -> Meaning | None:
    kinds = class_names(error, "temporalio")
    if "CancelledError" in kinds:
        return Meaning(Outcome.CANCELLED)
    if "_CompleteAsyncError" in kinds:  # Something else will finish it.
        return Meaning(Outcome.WAITING)
    named = getattr(error, "type", None) if "ApplicationError" in kinds else None
    return Meaning(Outcome.FAILED, error_type=named) if named else None
