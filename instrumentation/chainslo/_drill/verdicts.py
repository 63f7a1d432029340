"""Whether a program survived a fault, and what to change if it did not."""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from chainslo._drill.plan import FaultKind
from chainslo._drill.tries import TryResult
from chainslo._judging.effects import effects
from chainslo._judging.spans import SpanRow
from chainslo._judging.vocabulary import Attribute, Outcome
from chainslo._trials.runs import LocalRun

NOT_REACHED = "not_reached"


@dataclass(frozen=True)
class Verdict:
    fault: str
    at: str
    outcome: str
    repeated_effects: list[str]
    survived: bool
    advice: str | None
    cost_usd: float

    @property
    def rank(self) -> tuple[bool, bool, int]:
        """The worst comes first."""
        is_harmless = self.survived or not self.repeated_effects
        return self.survived, is_harmless, list(FaultKind).index(FaultKind(self.fault))


def verdict(fault: FaultKind, at: str, result: TryResult, clean: TryResult) -> Verdict:
    cost = round(sum(run.facts.cost_usd for run in result.runs), 9)
    hit = (run for run in result.runs if any(s.row.span_id == result.hit for s in run.spans))
    if (run := next(hit, None)) is None:
        advice = "This try never made that call. Give the program a fixed input, and drill again."
        return Verdict(fault, at, NOT_REACHED, [], False, advice, cost)
    harmful = _harmful_repeats(run)
    if fault is FaultKind.KILL:
        # A resume has nothing new to do, whatever key, arguments or run it does it under.
        harmful |= set(_effects_by_tool(result.runs) - _effects_by_tool(clean.runs))
    outcome = outcome_of(run)
    mend = _advice(fault, at, run, result, sorted(harmful))
    repeated = sorted({*run.facts.repeated_effects, *harmful})
    return Verdict(fault, at, outcome, repeated, mend is None, mend, cost)


def outcome_of(run: LocalRun) -> str:
    """Its processes are gone, so it cannot be running."""
    return str(Outcome.ABANDONED if run.judged.outcome == Outcome.RUNNING else run.judged.outcome)


def _advice(
    fault: FaultKind, at: str, run: LocalRun, result: TryResult, harmful: list[str]
) -> str | None:
    outcome = outcome_of(run)
    if fault is FaultKind.TOOL_OUTAGE:
        if result.stopped_by or run.facts.runaway.runaway:
            until = f"until {result.stopped_by} ended it" if result.stopped_by else "in a loop"
            return (
                f"It went on {until}. Give up after a few tries, "
                "or set a cap such as Budget(max_repeats=3)."
            )
        died = "Its process died with the run open. Let the error end the run."
        return died if outcome == Outcome.ABANDONED else None
    if harmful:
        return (
            f"{', '.join(harmful)} took effect twice. Send it an idempotency key that stays the "
            "same for the job, and name that in chainslo.tool(idempotency_key=...)."
        )
    if outcome == Outcome.COMPLETED:
        return None
    if result.stopped_by:
        return f"{result.stopped_by} ended it. Find what it waits for or repeats, or raise that."
    if fault is FaultKind.KILL and outcome == Outcome.ABANDONED:
        last = f" Its last words: {result.output.splitlines()[-1]}" if result.output else ""
        return (
            f"--resume exited with {result.exit_code} before it took the run up.{last}"
            if result.exit_code
            else "--resume did not continue this run. Keep its checkpoints in "
            "$CHAINSLO_DRILL_DIR, and resume the same thread or run_id."
        )
    if fault is FaultKind.KILL:
        return f"The resume ended {outcome}. Make the step that calls {at} safe to run again."
    if fault is FaultKind.TOOL_ERROR:
        return f"One error ended the run. Retry {at}, or hand its error to the model."
    return f"One error ended the run. Retry the model call in {at}, or add a fallback model."


def _has_key(call: SpanRow) -> bool:
    return bool(json.loads(call.attributes).get(Attribute.IDEMPOTENT))


def _distinct_effects(run: LocalRun) -> list[SpanRow]:
    """Calls under one key that the program gave are one effect."""
    calls = effects(run.spans)
    return list({(e.name, e.effect_key if _has_key(e) else e.span_id): e for e in calls}.values())


def _harmful_repeats(run: LocalRun) -> set[str]:
    """A key that changes from try to try protects nothing, so equal arguments count too."""
    calls = _distinct_effects(run)
    counts = Counter((each.name, each.fingerprint >> 32 or each.effect_key) for each in calls)
    return {tool for (tool, _), count in counts.items() if count > 1}


def _effects_by_tool(runs: Iterable[LocalRun]) -> Counter[str]:
    return Counter(call.name for run in runs for call in _distinct_effects(run))
