"""Exact tails of the binomial distribution, without SciPy's 100 MB."""

from math import exp, lgamma, log, log1p


def at_least(hits: int, trials: int, chance: float) -> float:
    """Return the probability of `hits` or more."""
    if hits <= 0:
        return 1.0
    if hits > trials:
        return 0.0
    if hits > trials * chance:
        return _far_tail(hits, trials, chance)
    return 1 - _far_tail(trials - hits + 1, trials, 1 - chance)


def at_most(hits: int, trials: int, chance: float) -> float:
    return at_least(trials - hits, trials, 1 - chance)


def _far_tail(hits: int, trials: int, chance: float) -> float:
    """Sum upwards from beyond the mean, where each term is smaller than the last."""
    if not 0 < chance < 1:
        return float(chance >= 1)
    ways = lgamma(trials + 1) - lgamma(hits + 1) - lgamma(trials - hits + 1)
    total = term = exp(ways + hits * log(chance) + (trials - hits) * log1p(-chance))
    odds = chance / (1 - chance)
    while hits < trials and term > total * 1e-12:
        term *= odds * (trials - hits) / (hits + 1)
        total += term
        hits += 1
    return min(total, 1.0)
