"""Says later whether a run was right."""

import math
import time

from chainslo import _setup
from chainslo._api import Run, current_run
from chainslo._export import process
from chainslo._export.span import Span, Value, new_span_id, new_trace_id
from chainslo._guard import guard, warn_once
from chainslo._judging.vocabulary import RUN_ID, Attribute, Kind


def feedback(
    name: str,
    *,
    passed: bool | None = None,
    score: float | None = None,
    run: object = None,
    conversation: object = None,
    chain: str | None = None,
    by: str | None = None,
    note: str | None = None,
    step: str | None = None,
) -> None:
    """Record what a grader, a check or a person says of a run. For each `name`, the latest counts.

    Args:
        run: A `Run`, its id, or the `run_id` that you gave it. By default, the current run.
        conversation: In place of `run`: this conversation's latest run that began before now.
        chain: Chooses among runs with the same `run_id` or conversation.
        note: Always sent, after `redact`.
    """
    if not (isinstance(name, str) and name.strip()):
        raise ValueError("chainslo.feedback(): name must be a text, such as 'grader'")
    if passed is None and score is None:
        raise ValueError("chainslo.feedback(): give passed, score or both")
    # As a truth value, the text "false" would pass.
    if passed not in (None, True, False):
        raise TypeError("chainslo.feedback(): passed must be True or False")
    if run is not None and conversation is not None:
        raise ValueError("chainslo.feedback(): give run or conversation, not both")
    attributes: dict[str, Value] = {Attribute.KIND: Kind.FEEDBACK, Attribute.FEEDBACK_NAME: name}
    if passed is not None:
        attributes[Attribute.FEEDBACK_LABEL] = "pass" if passed else "fail"
    if score is not None and math.isfinite(score):
        attributes[Attribute.FEEDBACK_SCORE] = float(score)
    with guard:
        if not _setup.was_called:
            warn_once("not instrumented", "feedback() records nothing until instrument() is called")
        if (exporter := process.exporter_for_run()) is None:
            return
        if not (subject := _subject(run, conversation)):
            warn_once(
                "feedback", "feedback() outside a run needs run or conversation; not recorded"
            )
            return
        attributes |= subject | _texts({Attribute.CHAIN: chain, Attribute.STEP: step})
        content = _texts({Attribute.FEEDBACK_BY: by, Attribute.FEEDBACK_NOTE: note})
        now = time.time_ns()
        # In a trace of its own, so that it moves none of the run's times.
        exporter.add(
            Span("feedback", new_span_id(), 0, now, now, attributes, new_trace_id(), content)
        )


def _subject(run: object, conversation: object) -> dict[str, str]:
    if conversation is not None:
        return _texts({Attribute.CONVERSATION_ID: conversation})
    if isinstance(run := current_run() if run is None else run, Run):
        return {Attribute.FEEDBACK_RUN: run.id}
    # The user's own id may look like one of chainslo's.
    own = run if RUN_ID.fullmatch(str(run)) else None
    return _texts({Attribute.RUN_ID: run, Attribute.FEEDBACK_RUN: own})


def _texts(values: dict[str, object]) -> dict[str, str]:
    return {key: str(value) for key, value in values.items() if value is not None and str(value)}
