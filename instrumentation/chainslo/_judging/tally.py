"""Adds up one run's spans by step, model and tool."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from chainslo._judging.facts import ModelFacts, OtherCost, StepFacts, ToolFacts
from chainslo._judging.spans import OWN_SOURCE, Flag, PlacedSpan, SpanRow
from chainslo._judging.vocabulary import Kind, Outcome

# Plain values, since this runs for every span and enum members are slow to look up.
_STEP, _MODEL, _TOOL = Kind.STEP.value, Kind.MODEL.value, Kind.TOOL.value
_ATTEMPT, _CANCELLATION = Kind.ATTEMPT.value, Kind.CANCELLATION.value
_HEARTBEAT, _COMPLETED = Kind.HEARTBEAT.value, Outcome.COMPLETED.value
_COST, _HAS_USAGE, _ENTRY_POINT = Kind.COST.value, Flag.HAS_USAGE.value, Flag.ENTRY_POINT.value
_BLOCKED, _RETRY = Flag.BLOCKED.value, Flag.RETRY.value
FAILURES = (Outcome.FAILED.value, Outcome.LIMITED.value)
# Of two executions of a step that end together, the one that is later here stands.
_ENDINGS = ("", "cancelled", "waiting", "completed", "limited", "failed")


@dataclass(slots=True)
class _StepSums:
    start: int
    end: int
    ending: int = 0
    """How it stood when it was last heard of: a place in `_ENDINGS`."""
    executions: int = 0
    failures: int = 0
    retries: int = 0
    succeeded: bool = False
    nanoseconds: int = 0
    nanodollars: int = 0


@dataclass(slots=True)
class _CallSums:
    calls: int = 0
    errors: int = 0
    successes: int = 0
    unpriced: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    nanodollars: int = 0


def was_answered(call: SpanRow) -> bool:
    """A blocked answer fails the call, but is billed."""
    return call.outcome == _COMPLETED or bool(call.flags & _BLOCKED)


class Tally:
    def __init__(self, spans: Iterable[PlacedSpan]) -> None:
        self._steps: dict[str, _StepSums] = {}
        self._models: dict[str, _CallSums] = defaultdict(_CallSums)
        self._tools: dict[str, _CallSums] = defaultdict(_CallSums)
        self._other_costs: dict[str, int] = {}
        self.unmetered_models: set[str] = set()
        self.unpriced_steps: dict[str, int] = {}
        self._succeeded_tools: set[str] = set()
        self.has_effects = self.has_approvals = False
        self.has_bad_reply = False
        """A model call failed, or something is wrong with its reply."""
        self.cached_tokens = self.reasoning_tokens = 0
        self.reports: list[SpanRow] = []
        """The attempts and their heartbeats."""
        self.replacements: list[SpanRow] = []
        self.inner_chains: list[SpanRow] = []
        for span in spans:
            kind, row = span.kind, span.row
            if kind == _MODEL:
                self._add_model_call(span, row)
            elif kind in (_TOOL, _COST):
                if kind == _TOOL:
                    self._add_tool_call(row)
                if spent := span.nanodollars:
                    self._other_costs[row.name] = self._other_costs.get(row.name, 0) + spent
            elif kind != _STEP:
                if row.kind == _TOOL:  # it is part of the call around it
                    self._note_success(row)
                elif kind == _CANCELLATION:
                    self.replacements.append(row)
                elif kind in (_ATTEMPT, _HEARTBEAT):
                    self.reports.append(row)
                elif kind == Kind.INTENT:
                    self.has_effects = True
                elif kind == Kind.APPROVAL:
                    self.has_approvals = True
                if kind != _HEARTBEAT:
                    continue
            if span.step:
                self._add_to_step(span, row)

    @property
    def nanodollars(self) -> int:
        on_models = sum([sums.nanodollars for sums in self._models.values()])
        return on_models + sum(self._other_costs.values())

    def other_costs(self) -> list[OtherCost]:
        return [OtherCost(name, spent / 1e9) for name, spent in sorted(self._other_costs.items())]

    def steps(self, run_start: int, never_ended: str) -> list[StepFacts]:
        return [
            StepFacts(
                name,
                _ENDINGS[sums.ending] or never_ended,
                sums.executions,
                sums.failures,
                sums.retries,
                (sums.start - run_start) / 1e6,
                (sums.end - run_start) / 1e6,
                sums.nanoseconds / 1e9,
                sums.nanodollars / 1e9,
            )
            for name, sums in sorted(self._steps.items(), key=lambda each: (each[1].start, each[0]))
        ]

    def models(self) -> list[ModelFacts]:
        return [
            ModelFacts(
                name,
                sums.calls - sums.errors,
                sums.errors,
                sums.calls - sums.successes,
                sums.unpriced,
                sums.input_tokens,
                sums.output_tokens,
                sums.nanodollars / 1e9,
            )
            for name, sums in sorted(self._models.items())
        ]

    def tools(self) -> list[ToolFacts]:
        return [
            ToolFacts(name, sums.calls, sums.errors) for name, sums in sorted(self._tools.items())
        ]

    def succeeded_steps(self) -> list[str]:
        return sorted([name for name, sums in self._steps.items() if sums.succeeded])

    def succeeded_tools(self) -> list[str]:
        return sorted(self._succeeded_tools)

    def _add_model_call(self, span: PlacedSpan, row: SpanRow) -> None:
        sums = self._models[row.name]
        sums.calls += 1
        if row.outcome == _COMPLETED:
            sums.successes += 1
        elif not was_answered(row):
            sums.errors += 1
            self.has_bad_reply = True
        if row.flaw:
            self.has_bad_reply = True
        if span.unpriced:
            sums.unpriced += 1
            self.unpriced_steps[span.step] = self.unpriced_steps.get(span.step, 0) + 1
            if not row.flags & _HAS_USAGE:
                self.unmetered_models.add(row.name)
        sums.input_tokens += row.input_tokens
        sums.output_tokens += row.output_tokens
        sums.nanodollars += span.nanodollars
        self.cached_tokens += row.cache_read_tokens
        self.reasoning_tokens += row.reasoning_tokens

    def _add_tool_call(self, row: SpanRow) -> None:
        sums = self._tools[row.name]
        sums.calls += 1
        if row.flaw or row.outcome in FAILURES:
            sums.errors += 1
        self._note_success(row)

    def _note_success(self, row: SpanRow) -> None:
        if row.outcome == _COMPLETED:
            self._succeeded_tools.add(row.name)
        if row.effect_key:
            self.has_effects = True

    def _add_to_step(self, span: PlacedSpan, row: SpanRow) -> None:
        """A step that was killed has no span, only the calls and heartbeats that name it."""
        kind, start = span.kind, row.started_at
        if kind == _HEARTBEAT:
            start += row.duration_ns
        sums = self._steps.get(span.step)
        start //= 1000
        if sums is None:
            sums = self._steps[span.step] = _StepSums(start, start)
        elif start < sums.start:
            sums.start = start
        if kind != _STEP:
            sums.nanodollars += span.nanodollars
            if start > sums.end:
                sums.end, sums.ending = start, 0
            return
        outcome, end = row.outcome, (row.started_at + row.duration_ns) // 1000
        sums.end, sums.ending = max((sums.end, sums.ending), (end, _ENDINGS.index(outcome)))
        if row.flags & _ENTRY_POINT and row.source == OWN_SOURCE:
            self.inner_chains.append(row)
        sums.executions += 1
        sums.failures += outcome in FAILURES
        sums.retries += bool(row.flags & _RETRY)
        sums.succeeded |= outcome == _COMPLETED
        sums.nanoseconds += row.duration_ns
