"""Records by hand that a person allowed or refused a tool call."""

from chainslo._api import Run
from chainslo._export import process
from chainslo._guard import guard
from chainslo._judging.vocabulary import RUN_ID, ApprovalOrigin, Attribute
from chainslo._tracker import current_or_late
from chainslo._tracker.approvals import add_to, approval_span, keep_for_next_run
from chainslo._tracker.attempt import hashed_trace_id


def approval(
    tool: str,
    arguments: object,
    approved: bool = True,
    *,
    by: str | None = None,
    reason: str | None = None,
    run: object = None,
    chain: str | None = None,
) -> None:
    """Record a decision on one call of `tool`, or add who and why to the framework's own record.

    Call it inside the run, or just before the call that resumes the run, or give `run`.

    Args:
        arguments: As approved, after any edit. They are sent only with `capture_content`.
        by: This and `reason` are always sent, after `redact`.
        run: A `Run` or its id. With `chain`, the `run_id` that you gave it.
    """
    if not (isinstance(tool, str) and tool):
        raise ValueError("chainslo.approval(): tool must be the tool's name")
    # As a truth value, the text "no" would approve.
    if approved not in (True, False):
        raise TypeError("chainslo.approval(): approved must be True or False")
    run_id = run.id if isinstance(run, Run) else None if run is None else str(run)
    is_users_id = run_id is not None and chain is not None and not isinstance(run, Run)
    if run_id is not None and not (is_users_id or RUN_ID.fullmatch(run_id)):
        raise ValueError("chainslo.approval(): with your own run_id as run, give chain too")
    with guard:
        if (exporter := process.exporter_for_run()) is None:
            return
        scope = current_or_late()
        is_early = scope is None and run_id is None
        origin = ApprovalOrigin.BEFORE_RUN if is_early else ApprovalOrigin.BY_HAND
        span = approval_span(tool, arguments, bool(approved), origin)
        said = {Attribute.APPROVAL_BY: by, Attribute.APPROVAL_REASON: reason}
        span.content = (span.content or {}) | {key: str(text) for key, text in said.items() if text}
        if run_id is not None:
            parts = (str(chain), exporter.settings.environment, run_id)
            span.trace_id = hashed_trace_id(*parts) if is_users_id else int(run_id[:32], 16)
            exporter.add(span)
        elif scope is not None:
            add_to(scope, span)
        else:
            keep_for_next_run(span)
