"""A Celery task that is to be tried again has not failed yet."""

from chainslo._frameworks.kit.fields import class_names
from chainslo._frameworks.supported import CELERY
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import ambient
from chainslo._tracker.conclusion import Meaning


@CELERY.classify
def _meaning(error: BaseException) -> Meaning | None:
    if "Retry" not in class_names(error, "celery"):
        return None
    # Without a `run_id`, the next try is another run, and this one would wait for ever.
    scope = ambient.get()
    return Meaning(Outcome.WAITING) if scope and scope.attempt.run_id is not None else None
