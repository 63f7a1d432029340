"""What callers can change. Each function is the whole action, so a route or a page only calls it.

They raise `BadQuestion`, with a message that is fit to show.
"""

import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from chainslo._judging.facts import Feedback
from chainslo_alerts.on_call import incidents, silences
from chainslo_alerts.receivers.messages import Alert
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.selections import parse_labels
from chainslo_server.services import Services
from chainslo_storage import deletion
from chainslo_storage.alerting.silences import Silence
from chainslo_storage.clock import microseconds
from chainslo_storage.feedback import SentFeedback, Subject, write_feedback


def silence(
    services: Services,
    *,
    reason: str,
    duration: timedelta | None = None,
    ends_at: datetime | None = None,
    **matchers: str | None,
) -> silences.NewSilence:
    database, policy, now = services.database, services.policy(), services.clock()
    if duration and not ends_at:
        ends_at = now + duration
    elif ends_at and not duration:
        ends_at = ends_at.replace(tzinfo=ends_at.tzinfo or policy.zone)
    else:
        raise BadQuestion("Give either duration or ends_at.")
    made = silences.add_silence(database, now, ends_at=ends_at, reason=reason, **matchers)
    services.pager.wake()
    warnings = list(silences.warnings(database, policy, made))
    return silences.NewSilence(**vars(made), warnings=warnings)


def end_silence(services: Services, silence_id: str) -> Silence:
    ended = silences.end_silence(services.database, services.clock(), silence_id)
    services.pager.wake()
    return ended


def resolve(services: Services, alert_id: str) -> Alert:
    alert = incidents.resolve(services.database, services.policy(), services.clock(), alert_id)
    services.pager.wake()
    return alert


def give_feedback(services: Services, given: Sequence[tuple[Subject, Feedback]]) -> None:
    """Of two in the list with the same run and name, the later counts."""
    now = services.clock()
    sent = [
        SentFeedback(secrets.randbits(64), subject, said._replace(given_at=microseconds(now) + at))
        for at, (subject, said) in enumerate(given)
    ]
    write_feedback(services.database, sent, now)
    services.pace.look_within(0)


def delete_runs(
    services: Services, run_ids: Sequence[str], labels: Sequence[str], *, dry_run: bool
) -> int:
    """Return how many runs have one of the ids and all of the `key:value` labels."""
    # An empty id would match every run that its agent gave none.
    if not (run_ids or labels) or "" in run_ids:
        raise BadQuestion("Name a run_id or a label.")
    database, pairs = services.database, list(parse_labels(labels).items())
    runs = deletion.delete_runs(database, run_ids, pairs, services.clock(), dry_run=dry_run)
    services.pace.look_within(0)
    return runs
