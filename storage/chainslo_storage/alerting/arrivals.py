"""Every run that arrived, including those that no objective counts."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from chainslo_storage.alerting.judged_runs import PLACED_RUNS, Series, Thresholds
from chainslo_storage.database import Database


class Arrivals(NamedTuple):
    """`runs` holds all the others. `first` and `last` are where runs were placed."""

    runs: int = 0
    undecided: int = 0
    ignored: int = 0
    unpriced: int = 0
    first: int = 0
    last: int = 0


class ArrivalSlices(dict[Series, dict[int, Arrivals]]):
    """Each series' arrivals between neighbouring cuts, by the earlier cut."""

    def after(self, since: int, *series: Series) -> Arrivals:
        within = [part for one in series for cut, part in self.get(one, {}).items() if cut >= since]
        if not within:
            return Arrivals()
        runs, undecided, ignored, unpriced, first, last = zip(*within, strict=True)
        return Arrivals(
            sum(runs), sum(undecided), sum(ignored), sum(unpriced), min(first), max(last)
        )


def count_arrivals(
    database: Database, thresholds: Thresholds, cuts: Iterable[int], until: int
) -> ArrivalSlices:
    ordered = sorted(set(cuts))
    rows = database.rows(
        f"""
        SELECT chain, environment, roundDown(placed - 1, {{cuts:Array(Int64)}}),
            count(), countIf(verdict = 'open'), countIf(verdict = 'ignored'),
            countIf(verdict != 'ignored' AND NOT cost_judged), min(placed), max(placed)
        FROM {PLACED_RUNS} WHERE placed > {{oldest:Int64}} AND placed <= {{until:Int64}}
            AND NOT (replaced AND outcome = 'completed')
        GROUP BY ALL
        """,
        {**thresholds.parameters(ordered[0]), "cuts": ordered, "until": until},
    )
    found: dict[Series, dict[int, Arrivals]] = defaultdict(dict)
    for chain, environment, cut, *counts in map(dict.values, rows):
        found[Series(chain, environment)][cut] = Arrivals(*counts)
    return ArrivalSlices(found)
