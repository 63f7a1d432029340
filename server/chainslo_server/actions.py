"""What callers can change. Each function is the whole action, so a route or a page only calls it.

They raise `BadQuestion`, with a message that is fit to show. `by` says who asked.
"""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from chainslo._judging.facts import Feedback
from chainslo_alerts.on_call import incidents, silences, test_page
from chainslo_alerts.on_call.known_names import known_names
from chainslo_alerts.receivers.messages import Alert
from chainslo_analysis.questions.errors import BadQuestion, NotAllowed
from chainslo_analysis.questions.selections import parse_labels
from chainslo_analysis.text import wording
from chainslo_server.access.gate import team_of
from chainslo_server.services import Services
from chainslo_storage import deletion
from chainslo_storage.alerting.silences import Silence
from chainslo_storage.audit import Action, ActionKind, write_actions
from chainslo_storage.clock import microseconds
from chainslo_storage.errors import StorageError
from chainslo_storage.feedback import SentFeedback, Subject, write_feedback


def silence(
    services: Services,
    by: str,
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
    if matchers.get("alert") is None:
        _check_own(services, matchers.get("chain"))
    made = silences.add_silence(database, now, ends_at=ends_at, reason=reason, **matchers)
    covered = "every chain" if made.chain is None else made.chain
    until = wording.rfc3339(made.ends_at.replace(microsecond=0))
    detail = f"{made.id}, on {covered} until {until}: {reason}"
    write_actions(
        database, [Action(now, by, "silenced", matchers.get("alert") or "", detail=detail)]
    )
    services.pager.wake()
    warnings = list(silences.warnings(database, policy, made))
    return silences.NewSilence(**vars(made), warnings=warnings)


def end_silence(services: Services, by: str, silence_id: str) -> Silence:
    for each in silences.silences(services.database, services.clock()):
        if each.id == silence_id:
            _check_own(services, each.chain)
    ended = silences.end_silence(services.database, services.clock(), silence_id)
    note(services, by, "ended_silence", ended.id)
    services.pager.wake()
    return ended


def _check_own(services: Services, chain: str | None) -> None:
    if not services.may_act_on(chain):
        raise NotAllowed("A member may silence only one of their team's own chains.")


def resolve(services: Services, by: str, alert_id: str) -> Alert:
    alert = incidents.resolve(services.database, services.policy(), services.clock(), alert_id)
    write_actions(services.database, [Action(services.clock(), by, "resolved", alert_id)])
    services.pager.wake()
    return alert


def send_again(services: Services, by: str, alert_id: str) -> list[str]:
    """Return the receivers that had missed the alert."""
    database, now = services.database, services.clock()
    names = incidents.send_again(database, now, alert_id)
    write_actions(database, [Action(now, by, "sent_again", alert_id, name) for name in names])
    services.pager.wake()
    return names


def send_test_page(
    services: Services,
    by: str,
    *,
    receiver: str | None = None,
    chain: str | None = None,
    hold_seconds: float = 0,
) -> test_page.PageTest:
    if services.sight:
        raise NotAllowed("Only an admin may send a test page.")
    database, policy, now = services.database, services.policy(), services.clock()
    known = known_names(database, policy, now).chains if chain else None
    done = test_page.send_test_page(
        policy, services.clock, known, receiver=receiver, chain=chain, hold_seconds=hold_seconds
    )
    tests = [Action(now, by, "tested", "", e.receiver, e.error or "") for e in done.receivers]
    # The receivers can be tested while storage is down, which is when that matters.
    with suppress(StorageError):
        write_actions(database, tests)
    return done


def give_feedback(services: Services, given: Sequence[tuple[Subject, Feedback]]) -> None:
    """Of two in the list with the same run and name, the later counts."""
    now, team = services.clock(), team_of(services.sight)
    sent = [
        SentFeedback(
            secrets.randbits(64),
            subject._replace(team=team),
            said._replace(given_at=microseconds(now) + at),
        )
        for at, (subject, said) in enumerate(given)
    ]
    write_feedback(services.database, sent, now)
    services.pace.look_within(0)


def delete_runs(
    services: Services, by: str, run_ids: Sequence[str], labels: Sequence[str], *, dry_run: bool
) -> int:
    """Return how many runs have one of the ids and all of the `key:value` labels."""
    # An empty id would match every run that its agent gave none.
    if not (run_ids or labels) or "" in run_ids:
        raise BadQuestion("Name a run_id or a label.")
    database, pairs = services.database, list(parse_labels(labels).items())
    runs = deletion.delete_runs(database, run_ids, pairs, services.clock(), dry_run=dry_run)
    if not dry_run:
        # Not the ids or the labels' values, which are often what had to go.
        named = [
            *[wording.counted(len(run_ids), "id")] * bool(run_ids),
            *(f"the label {key}" for key, _ in pairs),
        ]
        note(services, by, "deleted", f"{wording.counted(runs, 'run')}, by {' and '.join(named)}")
    services.pace.look_within(0)
    return runs


def note(services: Services, by: str, kind: ActionKind, detail: str = "") -> None:
    write_actions(services.database, [Action(services.clock(), by, kind, detail=detail)])
