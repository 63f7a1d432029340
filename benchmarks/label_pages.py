"""False pages a month from `slo.by`, with 200 healthy values.

    python -m benchmarks.label_pages [--months 40]

Each value gets runs at random, from one an hour to ten a minute, and is judged every minute by the
server's own rule. Breaches of one value less than a day apart are one page.
"""

import argparse
import sys
from bisect import bisect_left
from functools import cache

import numpy as np

from chainslo_alerts.rule.burn_rate import DAY, FAST_BURN, MINUTE, Window, among, is_breached

VALUES, BUDGET, TARGET = 200, 0.05, 0.05
RULE = among(FAST_BURN, VALUES)
MONTH = 30 * DAY // MINUTE


@cache
def fewest_bad(window: Window, most_runs: int) -> np.ndarray:
    """For each number of runs, how many bad ones breach the window."""

    def fewest(runs: int) -> int:
        return bisect_left(
            range(runs + 1), True, key=lambda bad: is_breached(RULE, window, BUDGET, runs, bad)
        )

    return np.array([fewest(runs) for runs in range(most_runs)])


def pages(rng: np.random.Generator, per_minute: float, bad_share: float, months: int) -> int:
    runs = rng.poisson(per_minute, months * MONTH)
    totals = runs.cumsum(), rng.binomial(runs, bad_share).cumsum()
    breached = np.zeros(len(runs), bool)
    # A lagged window holds the runs that the same window held earlier, so it adds no page.
    for window in (each for each in RULE.triggers if not each.lag):
        length = window.length // MINUTE
        seen, bad = (total[length:] - total[:-length] for total in totals)
        breached[length:] |= bad >= fewest_bad(window, 12 * length + 200)[seen]
    at = np.flatnonzero(breached)
    return int(np.sum(np.diff(at, prepend=-MONTH) > DAY // MINUTE))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--months", type=int, default=40)
    months, rng, worst = parser.parse_args().months, np.random.default_rng(1), 0.0
    for name, share in (("at half their budget", BUDGET / 2), ("exactly on target", BUDGET)):
        found = sum(pages(rng, rate, share, months) for rate in np.geomspace(1 / 60, 10, VALUES))
        print(f"Values {name}: {found} pages in {months} months, {found / months:.3f} a month")
        worst = max(worst, found / months)
    return int(worst > TARGET)


if __name__ == "__main__":
    sys.exit(main())
