"""Shares of counts: their intervals, and whether two differ by more than chance."""

from collections.abc import Sequence
from math import erfc, exp, fsum, hypot, lgamma, sqrt
from statistics import NormalDist
from typing import NamedTuple

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
# With this many of the rarer result expected in each group, the exact test is no better.
_PLENTY = 500


class Tally(NamedTuple):
    good: int
    bad: int

    @property
    def judged(self) -> int:
        return self.good + self.bad

    @property
    def rate(self) -> float | None:
        return ratio(self.good, self.judged)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        return _wilson(self) if self.judged else (None, None)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def change(now: float | None, before: float | None) -> float | None:
    return None if now is None or before is None else now - before


def difference_interval(a: Tally, b: Tally) -> tuple[float, float]:
    """Return Newcombe's 95% interval for a's rate less b's. Each needs a judged run."""
    rate_a, rate_b = a.good / a.judged, b.good / b.judged
    (low_a, high_a), (low_b, high_b) = _wilson(a), _wilson(b)
    return (
        rate_a - rate_b - hypot(rate_a - low_a, high_b - rate_b),
        rate_a - rate_b + hypot(high_a - rate_a, rate_b - low_b),
    )


def p_value(a: Tally, b: Tally) -> float:
    """Return the two-sided chance of rates this far apart if they were equal (Fisher's test)."""
    total, bad = a.judged + b.judged, a.bad + b.bad
    if min(a.judged, b.judged) * min(bad, total - bad) >= _PLENTY * total:
        variance = a.judged * b.judged * bad * (total - bad) / (total**2 * (total - 1))
        return _beyond((a.bad - a.judged * bad / total) / sqrt(variance))

    def log_chance(in_a: int) -> float:
        ways = _log_choose(a.judged, in_a) + _log_choose(b.judged, bad - in_a)
        return ways - _log_choose(total, bad)

    seen = log_chance(a.bad) + 1e-7
    splits = map(log_chance, range(max(0, bad - b.judged), min(bad, a.judged) + 1))
    return min(1.0, fsum(exp(chance) for chance in splits if chance <= seen))


def means_p_value(difference: float, variances_of_means: float) -> float:
    """Welch's test, for samples large enough that their means are normal."""
    if variances_of_means <= 0:
        return 0.0 if difference else 1.0
    return _beyond(difference / sqrt(variances_of_means))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust for making many comparisons at once, of which some would pass by luck."""
    adjusted, floor = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted


def _wilson(tally: Tally) -> tuple[float, float]:
    centre = tally.good + _Z**2 / 2
    spread = _Z * sqrt(tally.good * tally.bad / tally.judged + _Z**2 / 4)
    scale = tally.judged + _Z**2
    return (
        (centre - spread) / scale if tally.good else 0.0,
        (centre + spread) / scale if tally.bad else 1.0,
    )


def _beyond(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
