"""One tick of the rollup: find what changed, and rewrite those traces' runs whole."""

import json
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from typing import Any

from chainslo_storage.clock import EPOCH, Clock, microseconds, utc_now
from chainslo_storage.database import Database
from chainslo_storage.errors import OUT_OF_MEMORY, StorageError
from chainslo_storage.rollup import queue
from chainslo_storage.rollup.rates import ModelDay, outdated_rates, store_rates
from chainslo_storage.rollup.statements import recompute_sql
from chainslo_storage.rollup.work import IN_WORK, SKIP_OLD_PARTS, WORK, staged_spans
from chainslo_storage.rules import ChainRules, RateSource, Rules
from chainslo_storage.spans import OWN_SOURCE
from chainslo_storage.state import read_state, write_state
from chainslo_storage.uptime import Uptime, read_uptime

_SWEEP_EVERY = timedelta(minutes=1)
# Longer than any insert takes, and than collectors' clocks should differ by.
_OVERLAP = timedelta(minutes=5)
_NEVER = datetime.max.replace(tzinfo=UTC)
_MAX_REMEMBERED_RATES = 10_000

# A trace that began this long before a pass's newest is a straggler.
_RECENT_SECONDS = 600

# The time is rounded, so that a trace gets few rows. A requeued batch says nothing of it.
_QUEUED = """
SELECT trace_id, hour,
    min(if(requeued, 0, intDiv(toUnixTimestamp(received_at), 10) * 10)) AS received_from
FROM batches ARRAY JOIN trace_ids AS trace_id, hours AS hour
WHERE received_at >= {oldest:DateTime64(6, 'UTC')} AND id IN {batches:Array(UUID)}
GROUP BY trace_id, hour
"""
OPEN_RUNS = "FROM current_runs WHERE deadline > toDateTime64(0, 6, 'UTC')"


class Rollup:
    """Every step can be repeated, so a crash or a second job corrupts nothing."""

    def __init__(self, database: Database, clock: Clock = utc_now) -> None:
        self._database = database
        self._clock = clock
        self._settings: tuple[Rules, str] | None = None
        self._rated: set[ModelDay] = set()
        self._swept_at: datetime | None = None
        self._pending_since = EPOCH
        self._most_spans = queue.SPANS_PER_PASS
        self._checked_deadlines_at = EPOCH
        self._next_deadline: datetime | None = None
        self._revision = 0

    @property
    def quiet_for(self) -> timedelta | None:
        """How long a tick will find nothing to do unless spans come. None if that is unknown."""
        if self._swept_at is None or self._next_deadline is None:
            return None
        due = min(self._swept_at + _SWEEP_EVERY, self._next_deadline)
        return min(due - self._clock(), _SWEEP_EVERY)

    def tick(self, rules: Rules, rate_source: RateSource, rates_edition: str) -> bool:
        """Do one bounded pass, and return whether more is waiting."""
        now = self._clock()
        if self._settings != (rules, rates_edition):
            self._follow_rules(rules, now)
            self._follow_rates(rate_source, rates_edition, now)
            self._settings = (rules, rates_edition)
        if self._swept_at is None or abs(now - self._swept_at) >= _SWEEP_EVERY:
            self._sweep(now)

        # Read before the queue: whatever came by `listened_until` is then in this pass or behind.
        uptime = read_uptime(self._database)
        self._requeue_overdue(uptime, now)
        pending = queue.next_batches(self._database, self._pending_since, self._most_spans)
        if pending.batches:
            self._next_deadline = None
            try:
                self._recompute(pending.batches, rules, rate_source, uptime)
            except StorageError as error:
                if error.code == OUT_OF_MEMORY:
                    self._most_spans = sum(batch.spans for batch in pending.batches) // 2
                raise
            queue.mark_rolled(self._database, pending.batches)
        if not pending.more:
            self._pending_since, self._most_spans = now - _OVERLAP, queue.SPANS_PER_PASS
        return pending.more

    def _recompute(
        self, batches: list[queue.Batch], rules: Rules, rate_source: RateSource, uptime: Uptime
    ) -> None:
        database = self._database
        work, stragglers = self._gather(batches)
        found = database.rows(
            "SELECT DISTINCT source = {own:String} AS own, toDate(started_at) AS day, provider, "
            "if(kind = 'model', name, NULL) AS model "
            f"FROM ({staged_spans(stragglers=stragglers)}) SETTINGS {SKIP_OLD_PARTS}",
            {**work, "own": OWN_SOURCE},
        )
        if not found:
            return
        self._rate(
            {(r["day"], r["provider"], r["model"]) for r in found if r["model"] is not None},
            rate_source,
        )
        sources = {bool(row["own"]) for row in found}
        database.execute(
            recompute_sql(own=True in sources, foreign=False in sources, stragglers=stragglers),
            {
                **work,
                "chains": list(rules.chains),
                "rules": [_rule_row(each) for each in (rules.defaults, *rules.chains.values())],
                "listened_until": microseconds(uptime.listened_until),
                "outages": [(microseconds(a), microseconds(b)) for a, b in uptime.outages],
            },
        )
        # A late span can move a run to an earlier hour, or fold it into another run.
        database.execute(
            "INSERT INTO runs (started_at, trace_id, root_id, revision, gone) "
            "SELECT min(started_at), trace_id, root_id, {revision:UInt64}, 1 "
            "FROM (SELECT started_at, trace_id, root_id, revision, gone "
            f"FROM runs WHERE {IN_WORK}) "
            "GROUP BY toStartOfHour(started_at), trace_id, root_id "
            "HAVING max(revision) < {revision:UInt64} AND argMax(gone, revision) = 0",
            work,
        )

    def _gather(self, batches: list[queue.Batch]) -> tuple[dict[str, Any], bool]:
        """Stage each unsealed hour of the batches' traces.

        Return the parameters of `staged_spans`, and whether there are stragglers.
        """
        database = self._database
        queued = {
            "batches": [str(batch.id) for batch in batches],
            "oldest": min(batch.received_at for batch in batches),
        }
        database.execute(
            f"INSERT INTO trace_hours (trace_id, hour, received_from) {_QUEUED}", queued
        )
        # Between these two, so that of two jobs the one with the higher revision knows of more.
        revision = {"revision": self._next_revision()}
        database.execute(
            "INSERT INTO rollup_work (revision, hour, trace_id, received_from) "
            "SELECT {revision:UInt64}, open_hour, trace_id, first FROM ("
            "SELECT trace_id, groupUniqArray(hour) AS hours, max(sealed_before) AS sealed, "
            "min(received_from) AS first "
            f"FROM trace_hours WHERE trace_id IN (SELECT trace_id FROM ({_QUEUED})) "
            "GROUP BY trace_id) ARRAY JOIN hours AS open_hour WHERE open_hour >= sealed",
            queued | revision,
        )
        [staged] = database.rows(
            "SELECT groupUniqArray(toDate(hour)) AS days, "
            f"groupUniqArray(toUInt32(received_from)) AS began FROM {WORK}",
            revision,
        )
        began = staged["began"] or [0]
        bound = min(each for each in began if each >= max(began) - _RECENT_SECONDS)
        return {**revision, "days": staged["days"], "received_from": bound}, bound > min(began)

    def _next_revision(self) -> int:
        """ClickHouse's own time, so that two jobs agree, and never below one used before."""
        if not self._revision:
            self._revision = self._database.value("SELECT max(revision) FROM runs")
        stamp: int = self._database.value("SELECT toUnixTimestamp64Micro(now64(6))")
        self._revision = max(self._revision + 1, stamp)
        return self._revision

    def _rate(self, keys: set[ModelDay], source: RateSource) -> None:
        if len(self._rated) > _MAX_REMEMBERED_RATES:
            self._rated.clear()
        store_rates(self._database, keys - self._rated, source, self._revision)
        self._rated |= keys

    def _requeue_overdue(self, uptime: Uptime, now: datetime) -> None:
        if uptime.listened_until == self._checked_deadlines_at:
            return
        earliest = self._database.value(f"SELECT minOrNull(deadline) {OPEN_RUNS}")
        self._next_deadline = earliest or _NEVER
        if self._next_deadline <= uptime.listened_until:
            overdue = f"{OPEN_RUNS} AND deadline <= {{until:DateTime64(6, 'UTC')}}"
            queue.requeue(
                self._database,
                f"SELECT trace_id, toStartOfHour(started_at) AS hour, spans {overdue}",
                {"until": uptime.listened_until},
                now,
            )
        self._checked_deadlines_at = uptime.listened_until

    def _sweep(self, now: datetime) -> None:
        """Catch what the quick look misses: batches that landed late, and spans without one."""
        last = self._swept_at
        if last is None:
            stored = read_state(self._database, "rollup.swept_at")
            last = datetime.fromisoformat(stored) if stored else EPOCH + _OVERLAP
        queue.requeue_unlisted(self._database, min(last, now) - _OVERLAP, now)
        write_state(self._database, "rollup.swept_at", now.isoformat())
        queue.forget_rolled(self._database, now - timedelta(hours=1))
        self._swept_at, self._pending_since = now, EPOCH

    def _follow_rules(self, rules: Rules, now: datetime) -> None:
        """Requeue the runs of each chain whose rules differ from those last applied."""
        current: dict[str, Any] = {
            "defaults": _digest(rules.defaults),
            "chains": {chain: _digest(each) for chain, each in rules.chains.items()},
        }
        stored = read_state(self._database, "rollup.rules")
        before = json.loads(stored) if stored else current
        if stored and before == current:
            return
        named = sorted({*before["chains"], *rules.chains})
        changed = [
            chain
            for chain in named
            if before["chains"].get(chain, before["defaults"]) != _digest(rules.of(chain))
        ]
        queue.requeue(
            self._database,
            "SELECT trace_id, toStartOfHour(started_at) AS hour, spans FROM current_runs "
            "WHERE toDate(started_at) >= (SELECT min(toDate(started_at)) FROM spans) "
            "AND if(has({named:Array(String)}, chain), has({changed:Array(String)}, chain), "
            "{others:Bool})",
            {
                "named": named,
                "changed": changed,
                "others": before["defaults"] != current["defaults"],
            },
            now,
        )
        write_state(self._database, "rollup.rules", json.dumps(current))

    def _follow_rates(self, source: RateSource, edition: str, now: datetime) -> None:
        """Requeue the traces that hold a call whose price has changed."""
        if read_state(self._database, "rollup.rates") == edition:
            return
        outdated = outdated_rates(self._database, source)
        if outdated:
            queue.requeue_spans(
                self._database,
                "kind = 'model' AND toDate(started_at) IN {days:Array(Date)} "
                "AND name IN {models:Array(String)}",
                {
                    "days": sorted({day for day, _, _ in outdated}),
                    "models": sorted({model for _, _, model in outdated}),
                },
                now,
            )
            store_rates(self._database, outdated, source, self._next_revision())
        write_state(self._database, "rollup.rates", edition)


def _rule_row(rules: ChainRules) -> tuple[object, ...]:
    microsecond = timedelta(microseconds=1)
    return (
        list(rules.required_steps),
        list(rules.required_tools),
        list(rules.exempt_steps),
        [str(outcome) for outcome in rules.good],
        [str(outcome) for outcome in rules.ignore],
        rules.abandon_after // microsecond,
        rules.stall_after // microsecond,
        rules.max_wait // microsecond,
        rules.loop_repeats,
        list(rules.loop_ignore),
        rules.runaway_calls,
        float(rules.runaway_cost),
    )


def _digest(rules: ChainRules) -> str:
    return sha256(json.dumps(asdict(rules), default=str).encode()).hexdigest()[:16]
