"""Every run that arrived, including those that no objective counts."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from chainslo_storage.alerting.judged_runs import (
    JUST_BEFORE_PLACED,
    PLACED_RUNS,
    Series,
    Thresholds,
)
from chainslo_storage.database import Database
from chainslo_storage.hours import Grouping, partial_rows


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
        return _together(within) if within else Arrivals()


def _together(parts: list[Arrivals]) -> Arrivals:
    runs, undecided, ignored, unpriced, first, last = zip(*parts, strict=True)
    return Arrivals(sum(runs), sum(undecided), sum(ignored), sum(unpriced), min(first), max(last))


def count_arrivals(
    database: Database, thresholds: Thresholds, cuts: Iterable[int], until: int
) -> ArrivalSlices:
    query = Grouping(
        "chain, environment",
        "count(), countIf(verdict = 'open'), countIf(verdict = 'ignored'), "
        "countIf(verdict != 'ignored' AND NOT cost_judged), min(placed), max(placed)",
        PLACED_RUNS,
        "NOT (replaced AND outcome = 'completed')",
        thresholds.parameters(0),
        JUST_BEFORE_PLACED,
    )
    parts: dict[tuple[Series, int], list[Arrivals]] = defaultdict(list)
    for cut, row in partial_rows(database, query, sorted(set(cuts)), until):
        chain, environment, *counts = row.values()
        parts[Series(chain, environment), cut].append(Arrivals(*counts))
    found = ArrivalSlices()
    for (series, cut), its_parts in parts.items():
        found.setdefault(series, {})[cut] = _together(its_parts)
    return found
