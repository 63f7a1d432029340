"""How many more runs would complete if one step never stopped any.

A run that a step stopped would have gone on as did the runs that passed the step at the same
visit, as in a Kaplan-Meier estimate. It is saved only if the steps beside it pass too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from chainslo._judging.vocabulary import STEP_SEPARATOR
from chainslo_storage.queries.steps import Fate, FateCount

PASSED = (Fate.GOOD, Fate.LOST_LATER, Fate.LOST_BESIDE)
BROKEN = (Fate.BROKE, Fate.BROKE_TOO, Fate.MISSED)


class Saved(NamedTuple):
    runs: float
    at_most: bool
    """No run has got past the step, so the rest of the chain is taken never to fail."""


def saved_runs(fates: Iterable[FateCount]) -> dict[str, Saved]:
    """Estimate for each step of one chain."""
    by_step: dict[str, list[FateCount]] = defaultdict(list)
    for count in fates:
        by_step[count.step].append(count)
    chances = {step: _chances_to_pass(counts) for step, counts in by_step.items()}
    return {step: _saved(counts, chances) for step, counts in by_step.items()}


def is_inside(path: str, outer: str) -> bool:
    return path.startswith(outer + STEP_SEPARATOR)


def _saved(counts: Sequence[FateCount], chances: dict[str, dict[int, float]]) -> Saved:
    at: dict[int, Counter[Fate]] = defaultdict(Counter)
    freed: dict[int, float] = defaultdict(float)
    for count in counts:
        at[count.visits][count.fate] += count.runs
        if count.fate is Fate.BROKE:
            freed[count.visits] += count.runs * _siblings_pass(count.unfinished, chances)

    overall = sum(at.values(), Counter())
    left = overall[Fate.GOOD] + overall[Fate.LOST_LATER]
    usual = overall[Fate.GOOD] / left if left else 1.0
    # From the last visit back: how many runs came again, and how many of them would complete.
    returned, completing = 0, 0.0
    for visit in sorted(at, reverse=True):
        fates = at[visit]
        peers = fates[Fate.GOOD] + fates[Fate.LOST_LATER] + returned
        completing += fates[Fate.GOOD]
        onward = completing / peers if peers else usual
        completing += freed[visit] * onward + fates[Fate.MISSED]
        returned += fates.total()
    return Saved(completing - overall[Fate.GOOD], at_most=not left and overall[Fate.BROKE] > 0)


def _siblings_pass(
    unfinished: Sequence[tuple[str, int]], chances: dict[str, dict[int, float]]
) -> float:
    # An outer step's chance covers the steps inside it.
    return prod(
        chances[step][lasted]
        for step, lasted in unfinished
        if not any(is_inside(step, outer) for outer, _ in unfinished)
    )


def _chances_to_pass(counts: Sequence[FateCount]) -> dict[int, float]:
    """Return the chance that a visit passes, by how long it has lasted so far."""
    ended: dict[int, Counter[str]] = defaultdict(Counter)
    for count in counts:
        ending = "passed" if count.fate in PASSED else "broke" if count.fate in BROKEN else "cut"
        ended[count.lasted][ending] += count.runs
        ended[count.lasted]["passed"] += count.runs * (count.visits - 1)

    chances: dict[int, float] = {}
    visits, passing = 0, 0.0
    for lasted in sorted(ended, reverse=True):
        visits += ended[lasted]["passed"] + ended[lasted]["broke"]
        passing += ended[lasted]["passed"]
        chances[lasted] = passing / visits if visits else 1.0
        visits += ended[lasted]["cut"]
        passing += ended[lasted]["cut"] * chances[lasted]
    return chances
