"""Shares of counts: their intervals, and whether two differ by more than chance."""

from collections.abc import Sequence
from math import erfc, exp, fsum, hypot, lgamma, sqrt
from statistics import NormalDist
from typing import NamedTuple

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)
# With this many of the rarer result expected in each group, the exact test is no better.
_PLENTY = 500


class Proportion(NamedTuple):
    good: int
    bad: int

    @property
    def decided(self) -> int:
        return self.good + self.bad

    @property
    def rate(self) -> float | None:
        return ratio(self.good, self.decided)

    @property
    def interval(self) -> tuple[float, float] | tuple[None, None]:
        return _wilson(self) if self.decided else (None, None)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def change(now: float | None, before: float | None) -> float | None:
    return None if now is None or before is None else now - before


def difference_interval(a: Proportion, b: Proportion) -> tuple[float, float]:
    """Return Newcombe's 95% interval for a's rate less b's. Each needs a decided run."""
    rate_a, rate_b = a.good / a.decided, b.good / b.decided
    (low_a, high_a), (low_b, high_b) = _wilson(a), _wilson(b)
    return (
        rate_a - rate_b - hypot(rate_a - low_a, high_b - rate_b),
        rate_a - rate_b + hypot(high_a - rate_a, rate_b - low_b),
    )


def p_value(a: Proportion, b: Proportion) -> float:
    """Return the two-sided chance of rates this far apart if they were equal (Fisher's test)."""
    total, bad = a.decided + b.decided, a.bad + b.bad
    if min(a.decided, b.decided) * min(bad, total - bad) >= _PLENTY * total:
        variance = a.decided * b.decided * bad * (total - bad) / (total**2 * (total - 1))
        return _beyond((a.bad - a.decided * bad / total) / sqrt(variance))

    def log_chance(in_a: int) -> float:
        ways = _log_choose(a.decided, in_a) + _log_choose(b.decided, bad - in_a)
        return ways - _log_choose(total, bad)

    seen = log_chance(a.bad) + 1e-7
    splits = map(log_chance, range(max(0, bad - b.decided), min(bad, a.decided) + 1))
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


def _wilson(proportion: Proportion) -> tuple[float, float]:
    centre = proportion.good + _Z**2 / 2
    spread = _Z * sqrt(proportion.good * proportion.bad / proportion.decided + _Z**2 / 4)
    scale = proportion.decided + _Z**2
    return (
        (centre - spread) / scale if proportion.good else 0.0,
        (centre + spread) / scale if proportion.bad else 1.0,
    )


def _beyond(z: float) -> float:
    return erfc(abs(z) / sqrt(2))


def _log_choose(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
