"""Makes the runs of some traces again, whole."""

import logging
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from hashlib import blake2b

from chainslo._judging.facts import Facts, Feedback
from chainslo._judging.outcome import Judgement, judge, judge_again
from chainslo._judging.prices import RateSource
from chainslo._judging.rules import Rules
from chainslo._judging.spans import OWN_SOURCE, SpanRow
from chainslo._judging.teams import summarise_by_team
from chainslo_storage.clock import EPOCH, microseconds
from chainslo_storage.database import Database
from chainslo_storage.rollup.feedback import Attached
from chainslo_storage.rollup.resumes import with_resumes
from chainslo_storage.rollup.tables import JudgedRun, RunTables, place_rows
from chainslo_storage.traces import Trace, TraceHour, read_traces
from chainslo_storage.uptime import Uptime
from chainslo_storage.writer import HealthReport

_log = logging.getLogger(__name__)

# Older spans are only being judged again.
_NEWS_US = 3600 * 10**6


class Recomputation:
    """Call `from_spans`, perhaps `from_facts`, and then `write`."""

    def __init__(
        self,
        tables: RunTables,
        traces: Sequence[Trace],
        feedback: Mapping[bytes, Sequence[Attached]],
        rules: Rules,
        uptime: Uptime,
    ) -> None:
        self._tables, self._feedback, self._rules = tables, feedback, rules
        self._traces = {trace.id: trace for trace in traces}
        self._now = microseconds(uptime.listened_until)
        self._outages = [(microseconds(start), microseconds(end)) for start, end in uptime.outages]
        self._summarised: list[TraceHour] = []
        self._may_have_moved: list[TraceHour] = []
        self._runs: list[JudgedRun] = []
        self._places: list[tuple[object, ...]] = []
        self.left_out: list[HealthReport] = []
        """Spans that are in no run, and why."""

    def from_spans(
        self,
        database: Database,
        rates: RateSource,
        is_whole: Callable[[Sequence[SpanRow]], bool] | None = None,
    ) -> None:
        runs: list[Facts] = []
        given: list[list[Feedback]] = []
        for rows in filter(is_whole, read_traces(database, self._traces.values())):
            trace = self._traces[rows[0].trace_id]
            try:
                summary, refused = summarise_by_team(rows, self._rules, rates)
            except Exception as error:  # One trace must not hold up the others.
                self._report_fault(rows, error)
                continue
            for team, spans in refused.items():
                if max(row.received_at for row in spans) > self._now - _NEWS_US:
                    self._leave_out(spans, f"they are of a chain that is not the team {team}'s")
            # If a chain has passed to another team since, its stored runs stay.
            if refused and not summary.runs:
                continue
            self._summarised += (hours := trace.live_hours())
            # The SDK's one run can only move to another hour, or be withdrawn.
            is_plain = len(hours) == len(summary.runs) == 1
            if not is_plain or any(row.source != OWN_SOURCE for row in rows):
                self._may_have_moved += hours
            self._places += place_rows(trace, summary.spans)
            attached = self._feedback.get(trace.id, ())
            roots = {span.row.span_id: span.root_id for span in summary.spans} if attached else {}
            runs += summary.runs
            given += (
                [
                    each.feedback
                    for each in attached
                    if roots.get(each.span_id, each.root_id) == facts.root_id
                ]
                for facts in summary.runs
            )
        for facts, feedback in zip(with_resumes(database, runs), given, strict=True):
            self._runs.append((facts, self._judge(facts, feedback)))

    def from_facts(self) -> None:
        """Judge again the runs whose spans have expired. Their prices and loops stay."""
        hours = {(trace.id, hour) for trace in self._traces.values() for hour in trace.hours}
        expired = list(hours.difference(self._summarised))
        for facts, before in self._tables.read_runs(expired) if expired else ():
            given = [
                each.feedback
                for each in self._feedback.get(facts.trace_id, ())
                if each.root_id == facts.root_id or each.feedback in before.feedback
            ]
            if facts.progress_at:
                after = self._judge(facts, given)
            else:
                after = judge_again(facts, before, self._rules.of(facts.chain), given)
            if after != before:
                self._runs.append((facts, after))

    def write(self, revision: int) -> None:
        # Places first, so that a run in the API has its spans in SQL.
        self._tables.write_places(self._places, revision)
        self._tables.write_runs(self._runs, revision)
        if self._may_have_moved:
            self._tables.remove_others(self._may_have_moved, revision)

    @property
    def runs(self) -> Iterator[Facts]:
        return (facts for facts, _ in self._runs)

    @property
    def first_deadline(self) -> datetime | None:
        due = min((judged.deadline for _, judged in self._runs if judged.deadline), default=0)
        return EPOCH + timedelta(microseconds=due) if due else None

    def _report_fault(self, rows: Sequence[SpanRow], error: Exception) -> None:
        """Not the error's message, which may quote content."""
        cause = f"chainslo could not judge them: {type(error).__name__}"
        if not any(each.drop_cause == cause for each in self.left_out):
            where = "".join(traceback.format_tb(error.__traceback__))
            _log.error("Trace %s: %s. This is a bug.\n%s", rows[0].trace_id.hex(), cause, where)
        self._leave_out(rows, cause)

    def _leave_out(self, rows: Sequence[SpanRow], cause: str) -> None:
        """A later pass over the trace replaces this report."""
        row = rows[0]
        its_id = int.from_bytes(blake2b(row.trace_id + cause.encode(), digest_size=8).digest())
        count = len({each.span_id for each in rows})
        self.left_out.append(
            HealthReport(its_id, row.service, row.environment, row.host, count, "", cause, row.team)
        )

    def _judge(self, facts: Facts, feedback: Sequence[Feedback]) -> Judgement:
        return judge(facts, self._rules.of(facts.chain), feedback, self._now, self._outages)
