"""The weekly digest: made once, when it is due, and then left to the outbox."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta

from chainslo_alerts.policy import DigestSchedule, Policy
from chainslo_analysis.chains.overviews import overview
from chainslo_analysis.questions.periods import Calendar
from chainslo_storage.alerting.digests import DigestRow, StoredDigest, has_digest, write_digest
from chainslo_storage.alerting.incidents import installed_at
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection

_WEEK = timedelta(weeks=1)


def make_digest_if_due(database: Database, policy: Policy, now: datetime) -> bool:
    """Store last week's digest once this week's time for it has passed. Return whether it did.

    A server that was down at that time catches up on any later day of the same week.
    """
    if policy.digest is None:
        return False
    today = now.astimezone(policy.zone).date()
    monday = today - timedelta(days=today.weekday())
    if now < _due_at(policy, policy.digest, monday) or has_digest(database, monday - _WEEK):
        return False
    chains = tuple(_chain_weeks(database, policy, policy.digest, now))
    # A new server has no last week to speak of.
    if not any(chain.runs for chain in chains) and installed_at(database).date() >= monday:
        return False
    write_digest(database, StoredDigest(monday - _WEEK, now, policy.digest.receivers, chains))
    return True


def _due_at(policy: Policy, schedule: DigestSchedule, monday: date) -> datetime:
    return datetime.combine(monday + timedelta(days=schedule.weekday), schedule.at, policy.zone)


def _chain_weeks(
    database: Database, policy: Policy, schedule: DigestSchedule, now: datetime
) -> Iterator[DigestRow]:
    week = overview(
        database,
        Calendar(now, policy.zone),
        Selection(since=now, environment=schedule.environment),
        policy.targets,
        default_target=policy.defaults.completion_target,
        weeks=2,
        weeks_ago=1,
    )
    for row in week.chains:
        yield DigestRow(
            chain=row.summary.chain,
            runs=row.summary.runs,
            completion_rate=row.summary.completion_rate,
            target=row.target,
            change=row.summary.change,
            cost_usd=row.summary.cost_usd,
            unpriced_calls=row.summary.unpriced_calls,
            weakest_step=row.weakest.step if row.weakest else None,
        )
