"""Finds the run that each piece of feedback is about, whichever of the two comes first."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from chainslo._judging.facts import Facts, Feedback
from chainslo._judging.rules import Rules
from chainslo._judging.vocabulary import RUN_ID
from chainslo_storage.database import Database, Parameters
from chainslo_storage.feedback import FEEDBACK_TYPES, Subject
from chainslo_storage.native import STAMP
from chainslo_storage.rollup import queue
from chainslo_storage.writer import HealthReport, write_health

# A conversation's latest run may be this long in coming, as from a spool.
_MAY_MOVE_FOR = timedelta(days=1)
# This finds what a restore has added.
_RELOAD_EVERY = timedelta(hours=1)
_LONGEST_LAG = timedelta(minutes=2)
_NOT_ITS_RUN = "it is feedback on a run of another team"
_MOST_WAITING = 200_000
_COLUMNS = ", ".join(FEEDBACK_TYPES)
_ATTACHED_TYPES = {
    "trace_id": "FixedString(16)",
    "root_id": "UInt64",
    "started_at": "DateTime('UTC')",
    "gone": "Bool",
    "revision": "UInt64",
    "id": "UInt64",
    "span_id": "UInt64",
    **FEEDBACK_TYPES,
}


class Attached(NamedTuple):
    root_id: int
    span_id: int
    feedback: Feedback


class _Candidate(NamedTuple):
    trace_id: bytes
    root_id: int
    started_at: int
    chain: str
    environment: str
    run_id: str
    user_run_id: str
    conversation_id: str

    @property
    def hour(self) -> int:
        return self.started_at // (3600 * 10**6) * 3600


@dataclass(eq=False)
class _Search:
    id: int
    subject: Subject
    given_at: int
    may_write: Callable[[str, str], bool]
    found: _Candidate | None = None
    is_refused: bool = False
    """It names a run of another team."""

    def consider(self, run: _Candidate) -> None:
        subject = self.subject
        if subject.chain not in ("", run.chain):
            return
        if subject.conversation_id and run.started_at > self.given_at:
            return
        if not self.may_write(subject.team, run.chain):
            self.is_refused |= run.run_id == subject.run_id
        elif self.found is None or self._rank(run) > self._rank(self.found):
            self.found = run

    def _rank(self, run: _Candidate) -> tuple[bool, bool, int]:
        is_named = run.run_id == self.subject.run_id
        return is_named, run.environment == self.subject.environment, run.started_at


def _keys(of: Subject | _Candidate) -> list[tuple[int, str]]:
    ids = (of.run_id, of.user_run_id, of.conversation_id)
    return [(kind, each) for kind, each in enumerate(ids) if each]


class FeedbackMatcher:
    """It remembers what still waits for its run, so that a pass asks storage only about news."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: dict[tuple[int, str], dict[int, _Search]] = defaultdict(dict)
        self._is_shared = False
        self.rules = Rules()
        self._loaded_at: datetime | None = None
        self._has_any = False
        self._lately_attached: dict[int, tuple[datetime, bytes, Attached]] = {}
        """By id. A replica may not show these yet."""

    def attached_to(self, batches: Sequence[queue.QueuedBatch]) -> dict[bytes, list[Attached]]:
        """Return the feedback of the batches' traces."""
        attached: dict[bytes, list[Attached]] = defaultdict(list)
        # Another job, or a restore, may have added the first. Both requeue its trace.
        if self._has_any or any(batch.requeued for batch in batches):
            where, parameters = queue.named_traces(batches)
            for trace_id, root_id, span_id, *said in self._database.plain_rows(
                f"SELECT trace_id, root_id, span_id, {_COLUMNS} FROM run_feedback FINAL "
                f"WHERE {where} AND NOT gone",
                parameters,
            ):
                attached[trace_id].append(Attached(root_id, span_id, Feedback(*said)))
        for _, trace_id, each in self._lately_attached.values():
            if each not in attached[trace_id]:
                attached[trace_id].append(each)
        self._has_any |= bool(attached)
        return attached

    def start_over(self, *, is_shared: bool) -> None:
        """With `is_shared`, other jobs match the same feedback against their own runs."""
        self._loaded_at, self._is_shared = None, is_shared

    def is_stale(self, now: datetime) -> bool:
        lately = self._lately_attached.items()
        self._lately_attached = {k: v for k, v in lately if abs(now - v[0]) < _LONGEST_LAG}
        return self._loaded_at is None or abs(now - self._loaded_at) >= _RELOAD_EVERY

    def reload(self, revision: int, now: datetime) -> None:
        self._waiting.clear()
        self._has_any = bool(self._database.value("SELECT count() FROM run_feedback"))
        self._look_up(
            f"(conversation_id != '' AND received_at > {{since:{STAMP}}} "
            "OR id NOT IN (SELECT id FROM run_feedback))",
            {"since": now - _MAY_MOVE_FOR},
            revision,
            now,
        )
        self._loaded_at = now

    def follow(
        self,
        batches: Sequence[queue.QueuedBatch],
        runs: Iterable[Facts],
        revision: int,
        now: datetime,
    ) -> bool:
        """Take in a pass that has been written. Return whether any run must be judged again."""
        before: dict[_Search, _Candidate | None] = {}
        for facts in runs if self._waiting else ():
            run = _Candidate(*(getattr(facts, name) for name in _Candidate._fields))
            for search in (
                each for key in _keys(run) for each in self._waiting.get(key, {}).values()
            ):
                # Only a conversation's feedback moves once it has found a run.
                if (
                    before.setdefault(search, search.found) is None
                    or search.subject.conversation_id
                ):
                    search.consider(run)
        moved = {each: old for each, old in before.items() if each.found != old}
        try:
            if moved and self._is_shared:
                self._look_up(
                    "id IN {ids:Array(UInt64)}",
                    {"ids": [e.id for e in moved]},
                    revision,
                    now,
                    judge_again=True,
                )
            else:
                self._attach(moved, revision, now)
            if sent_at := [batch.received_at for batch in batches if batch.is_feedback]:
                between = f"received_at BETWEEN {{first:{STAMP}}} AND {{last:{STAMP}}}"
                self._look_up(
                    between,
                    {"first": min(sent_at), "last": max(sent_at)},
                    revision,
                    now,
                    judge_again=True,
                )
        except BaseException:
            self._loaded_at = None  # what is remembered may not have been stored
            raise
        return bool(moved or sent_at)

    def _look_up(
        self,
        where: str,
        parameters: Parameters,
        revision: int,
        now: datetime,
        *,
        judge_again: bool = False,
    ) -> None:
        searches = [
            _Search(its_id, Subject(*subject), given_at, self.rules.may_write)
            for its_id, given_at, *subject in self._database.plain_rows(
                f"SELECT id, given_at, {', '.join(Subject._fields)} FROM sent_feedback "
                f"WHERE id IN (SELECT id FROM sent_feedback WHERE {where} "
                f"ORDER BY received_at DESC LIMIT {_MOST_WAITING} BY team) LIMIT 1 BY id",
                parameters,
            )
        ]
        traces = {found[1] for each in searches if (found := RUN_ID.fullmatch(each.subject.run_id))}
        if traces:
            self._offer(
                searches,
                "SELECT hour, trace_id FROM trace_hours WHERE trace_id IN "
                "(SELECT toFixedString(unhex(arrayJoin({traces:Array(String)})), 16))",
                {"traces": list(traces)},
            )
        for column in ("user_run_id", "conversation_id"):
            if ids := {getattr(each.subject, column) for each in searches if not each.found} - {""}:
                self._offer(
                    searches,
                    "SELECT toStartOfHour(started_at), trace_id FROM runs "
                    f"WHERE {column} IN {{ids:Array(String)}}",
                    {"ids": list(ids)},
                )
        refusals = [
            HealthReport(each.id, "feedback", "", "", 1, "", _NOT_ITS_RUN, each.subject.team)
            for each in searches
            if each.is_refused and judge_again
        ]
        write_health(self._database, refusals, now)
        for search in searches:
            if search.found is None or search.subject.conversation_id:
                for key in _keys(search.subject):
                    self._waiting[key][search.id] = search
        stored = self._stored([each.id for each in searches])
        moved: dict[_Search, _Candidate | None] = {}
        for each in searches:
            if each.found is None:
                continue
            old = stored.get(each.id)
            is_same_run = old is not None and old[:2] == each.found[:2]
            if old is None or (each.subject.conversation_id and not is_same_run):
                moved[each] = old
            elif judge_again:  # It may have been judged without this, by a pass that was cut short.
                moved[each] = None
                if not is_same_run:
                    each.found = old
        self._attach(moved, revision, now)

    def _stored(self, ids: list[int]) -> dict[int, _Candidate]:
        """Where these are attached now. Only the run's place is known."""
        sql = (
            "SELECT id, trace_id, root_id, started_at FROM run_feedback FINAL "
            "WHERE id IN {ids:Array(UInt64)} AND NOT gone"
        )
        rows = self._database.plain_rows(sql, {"ids": ids}) if ids else ()
        return {
            row[0]: _Candidate(row[1], row[2], row[3] * 10**6, "", "", "", "", "") for row in rows
        }

    def _offer(self, searches: list[_Search], trace_hours: str, parameters: Parameters) -> None:
        by_key: dict[tuple[int, str], list[_Search]] = defaultdict(list)
        for search in searches:
            for key in _keys(search.subject):
                by_key[key].append(search)
        for row in self._database.plain_rows(
            f"SELECT {', '.join(_Candidate._fields)} FROM current_runs "
            f"WHERE (toStartOfHour(started_at), trace_id) IN ({trace_hours})",
            parameters,
        ):
            for search in (each for key in _keys(_Candidate(*row)) for each in by_key.get(key, ())):
                search.consider(_Candidate(*row))

    def _attach(
        self, moved: dict[_Search, _Candidate | None], revision: int, now: datetime
    ) -> None:
        """`moved` gives the run that each had before, if any."""
        if not moved:
            return
        database, by_id = self._database, {each.id: each for each in moved}
        # Read again, so that nothing comes back that was deleted meanwhile.
        sent = database.plain_rows(
            f"SELECT id, span_id, {_COLUMNS} FROM sent_feedback "
            "WHERE id IN {ids:Array(UInt64)} LIMIT 1 BY id",
            {"ids": list(by_id)},
        )
        rows: list[tuple[Any, ...]] = []
        for row in sent:
            search = by_id[row[0]]
            # In this order, so that the later row stands if both runs are of one trace.
            for run, gone in ((moved[search], True), (search.found, False)):
                if run is not None:
                    rows.append((run.trace_id, run.root_id, run.hour, gone, revision, *row))
            if database.may_lag and search.found:
                made = Attached(search.found.root_id, row[1], Feedback(*row[2:]))
                self._lately_attached[search.id] = now, search.found.trace_id, made
        database.insert("run_feedback", _ATTACHED_TYPES, rows)
        self._has_any = True
        queue.requeue_traces(database, {(row[0], row[2]) for row in rows}, now)
