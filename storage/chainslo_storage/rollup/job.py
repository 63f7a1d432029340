"""One tick of the rollup: find what changed, and rewrite those traces' runs whole."""

import json
import time
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from chainslo._judging.patterns import key_for
from chainslo._judging.prices import RateSource
from chainslo._judging.rules import ChainRules, Rules
from chainslo_storage.clock import EPOCH, Clock, utc_now
from chainslo_storage.database import Database
from chainslo_storage.deletion import finish_deletions
from chainslo_storage.errors import NOT_ENOUGH_SPACE, StorageError
from chainslo_storage.rollup import queue
from chainslo_storage.rollup.feedback import FeedbackMatcher
from chainslo_storage.rollup.lag import LagWatch
from chainslo_storage.rollup.rates import RatesInUse
from chainslo_storage.rollup.recompute import Recomputation
from chainslo_storage.rollup.resumes import newly_resumed
from chainslo_storage.rollup.shares import ALL_SHARES, EVERY_DUTY, IN_SHARES, Duty
from chainslo_storage.rollup.tables import IS_OPEN, RunTables
from chainslo_storage.state import read_state, write_state
from chainslo_storage.traces import TraceHour
from chainslo_storage.uptime import Uptime, read_uptime
from chainslo_storage.writer import write_health

_SWEEP_EVERY = timedelta(minutes=1)
# Longer than any insert takes, and than collectors' clocks should differ by.
_SWEEP_REACH = timedelta(minutes=5)
# Longer than nearly every insert takes. The sweep finds the rest.
_QUICK_REACH = timedelta(seconds=15)
_SHORTEST_ASIDE, _LONGEST_ASIDE = timedelta(seconds=0.5), timedelta(minutes=1)
# Longer than the job waits after a fault.
_ASIDE_AFTER_FAULT = timedelta(seconds=15)
_NEVER = datetime.max.replace(tzinfo=UTC)

OPEN_RUNS = f"FROM current_runs WHERE {IS_OPEN}"


class Rollup:
    """Every step can be repeated, so a crash or a second job corrupts nothing."""

    def __init__(self, database: Database, clock: Clock = utc_now) -> None:
        self._database = database
        self._clock = clock
        self._settings: tuple[Rules, str] | None = None
        self._tables = RunTables(database)
        self._rates = RatesInUse(database)
        self._feedback = FeedbackMatcher(database)
        self._swept_at: datetime | None = None
        self._pending_since = EPOCH
        self._most_spans = queue.SPANS_PER_PASS
        self._uptime = Uptime(EPOCH, ())
        self._next_deadline = EPOCH
        self._revisions = _Revisions(database)
        self._duty = EVERY_DUTY
        self._lag = LagWatch(database) if database.may_lag else None
        self._aside: dict[queue.QueuedBatch, datetime] = {}
        self._applied_rules: str | None = None

    @property
    def quiet_for(self) -> timedelta:
        """How long a tick will find nothing to do unless spans come."""
        due = min(
            (self._swept_at or EPOCH) + _SWEEP_EVERY, self._next_deadline, *self._aside.values()
        )
        return min(due - self._clock(), _SWEEP_EVERY)

    def tick(
        self, rules: Rules, rate_source: RateSource, rates_edition: str, duty: Duty = EVERY_DUTY
    ) -> bool:
        """Do one bounded pass, and return whether more is waiting."""
        now = self._clock()
        if duty != self._duty:
            self._duty, self._swept_at = duty, None
            self._feedback.start_over(is_shared=duty.shares != ALL_SHARES)
        if not duty.shares:
            return False
        if self._settings != (rules, rates_edition):
            self._follow_rules(rules, now)
            self._follow_teams(rules, now)
            self._rates.follow(rate_source, rates_edition, self._revisions.next(), now)
            self._settings = (rules, rates_edition)
        if self._swept_at is None or abs(now - self._swept_at) >= _SWEEP_EVERY:
            self._sweep(now)
        if self._feedback.is_stale(now):
            with queue.ONE_WRITER:
                self._feedback.reload(self._revisions.next(), now)
        if self._lag:
            self._look_again(*self._lag.due(now), now)

        # Read before the queue: whatever came by `listened_until` is then in this pass or behind.
        if checked_deadlines := self._next_deadline <= now:
            self._requeue_overdue(now)
        since = min([self._pending_since, *(batch.received_at for batch in self._aside)])
        self._pending_since = since
        self._aside = {k: at for k, at in self._aside.items() if now < at <= now + _LONGEST_ASIDE}
        pending = queue.next_batches(
            self._database, since, self._most_spans, duty.shares, self._aside
        )
        has_requeued = bool(pending.batches) and self._roll(pending.batches, rules, now)
        if not pending.more:
            self._pending_since, self._most_spans = now - _QUICK_REACH, queue.SPANS_PER_PASS
        is_overdue = self._next_deadline <= now and not checked_deadlines
        return pending.more or has_requeued or is_overdue

    def _roll(self, batches: list[queue.QueuedBatch], rules: Rules, now: datetime) -> bool:
        """Return whether this has put runs in the queue again."""
        try:
            with queue.ONE_WRITER:
                has_requeued = self._recompute(batches, rules)
        except Exception as error:
            # Halving finds a batch that is at fault, and the others then go on without it.
            if not isinstance(error, StorageError) or error.code not in (None, NOT_ENOUGH_SPACE):
                self._most_spans = sum(batch.spans for batch in batches) // 2
                self._set_aside(batches if len(batches) == 1 else [], now, _ASIDE_AFTER_FAULT)
            raise
        unread = self._lag.unread(batches) if self._lag else []
        self._set_aside(unread, now)
        done = [batch for batch in batches if batch not in self._aside]
        queue.mark_rolled(self._database, done, self._duty.shares)
        return has_requeued

    def _set_aside(
        self, batches: list[queue.QueuedBatch], now: datetime, least: timedelta = _SHORTEST_ASIDE
    ) -> None:
        for batch in batches:
            self._aside[batch] = now + min(
                max((now - batch.received_at) / 4, least), _LONGEST_ASIDE
            )

    def _recompute(self, batches: list[queue.QueuedBatch], rules: Rules) -> bool:
        database, shares, now = self._database, self._duty.shares, self._clock()
        if requeued := any(batch.requeued for batch in batches):
            finish_deletions(database, now, shares)
        queue.index_traces(database, batches, shares)
        # Between these two, so that of two jobs the one with the higher revision knows of more.
        revision = self._revisions.next()
        traces = queue.traces_of(database, batches, shares)
        if self._lag:
            self._lag.expect(batches, shares, traces, now)
        feedback = self._feedback.attached_to(batches)
        work = Recomputation(self._tables, traces, feedback, rules, self._uptime)
        work.from_spans(database, self._rates.look_up, self._lag.is_whole if self._lag else None)
        if requeued:
            work.from_facts()
        self._rates.store(revision)
        work.write(revision)
        write_health(database, work.left_out, now)
        self._next_deadline = min(self._next_deadline, work.first_deadline or _NEVER)
        queue.requeue_traces(database, resumed := newly_resumed(database, work.runs), self._clock())
        return self._feedback.follow(batches, work.runs, revision, self._clock()) or bool(resumed)

    def _look_again(
        self, feedback: list[queue.QueuedBatch], traces: list[TraceHour], now: datetime
    ) -> None:
        if feedback:
            with queue.ONE_WRITER:
                self._feedback.follow(feedback, (), self._revisions.next(), now)
        queue.requeue_traces(self._database, traces, now)

    def _requeue_overdue(self, now: datetime) -> None:
        uptime = read_uptime(self._database, now)
        own, shares = f"{OPEN_RUNS} AND {IN_SHARES}", {"shares": self._duty.shares}
        earliest = self._database.value(f"SELECT minOrNull(deadline) {own}", shares) or _NEVER
        # With no news of the collectors, those runs are in the queue already.
        if earliest <= uptime.listened_until != self._uptime.listened_until:
            overdue = f"{own} AND deadline <= {{until:DateTime64(6, 'UTC')}}"
            queue.requeue(
                self._database,
                f"SELECT trace_id, toStartOfHour(started_at) AS hour, spans {overdue}",
                {**shares, "until": uptime.listened_until},
                now,
            )
        self._uptime, self._next_deadline = uptime, earliest

    def _sweep(self, now: datetime) -> None:
        """Catch what the quick look misses: batches that landed late, and spans without one."""
        with queue.ONE_WRITER:
            finish_deletions(self._database, now, self._duty.shares)
        if self._duty.shares & 1:  # The first share has the work that belongs to no trace.
            stored = read_state(self._database, "rollup.swept_at")
            last = datetime.fromisoformat(stored) if stored else EPOCH + _SWEEP_REACH
            queue.requeue_unlisted(self._database, min(last, now) - _SWEEP_REACH, now)
            write_state(self._database, "rollup.swept_at", now.isoformat())
            queue.forget_rolled(self._database, now - timedelta(hours=1))
        self._revisions.set_clock()
        self._swept_at, self._pending_since, self._next_deadline = now, EPOCH, EPOCH

    def _follow_teams(self, rules: Rules, now: datetime) -> None:
        """Spans that were refused get another chance when the teams' chains change."""
        self._feedback.rules = rules
        current = json.dumps(rules.teams, sort_keys=True)
        if current != (read_state(self._database, "rollup.teams") or "{}"):
            runless = "team != '' AND trace_id NOT IN (SELECT trace_id FROM runs)"
            queue.requeue_spans(self._database, runless, {}, now)
            self._feedback.start_over(is_shared=self._duty.shares != ALL_SHARES)
            write_state(self._database, "rollup.teams", current)

    def _follow_rules(self, rules: Rules, now: datetime) -> None:
        """Requeue the runs of each chain whose rules differ from those last applied."""
        current: dict[str, Any] = {
            "defaults": _digest(rules.defaults),
            "chains": {chain: _digest(each) for chain, each in rules.chains.items()},
        }
        # Its own come first: it may have used them on runs that another job had queued again.
        stored = self._applied_rules or read_state(self._database, "rollup.chain_rules")
        before = json.loads(stored) if stored else current
        if stored and before == current:
            self._applied_rules = stored
            return
        chains = self._database.plain_rows("SELECT DISTINCT toString(chain) FROM runs")
        changed = [
            chain
            for (chain,) in chains
            if before["chains"].get(key_for(chain, before["chains"]), before["defaults"])
            != current["chains"].get(key_for(chain, rules.chains), current["defaults"])
        ]
        queue.requeue(
            self._database,
            "SELECT trace_id, toStartOfHour(started_at) AS hour, spans FROM current_runs "
            "WHERE chain IN {changed:Array(String)}",
            {"changed": changed},
            now,
        )
        write_state(self._database, "rollup.chain_rules", json.dumps(current))
        self._applied_rules = json.dumps(current)


class _Revisions:
    """Microseconds by ClickHouse's clock, so that two jobs agree. Each is above all before it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._last = self._offset = 0

    def set_clock(self) -> None:
        theirs = self._database.value("SELECT toUnixTimestamp64Micro(now64(6))")
        self._offset = theirs - time.monotonic_ns() // 1000

    def next(self) -> int:
        if not self._last:
            self.set_clock()
            self._last = self._database.value("SELECT max(revision) FROM runs")
        self._last = max(self._last + 1, time.monotonic_ns() // 1000 + self._offset)
        return self._last


def _digest(rules: ChainRules) -> str:
    return sha256(json.dumps(asdict(rules), default=str).encode()).hexdigest()[:16]
