"""What sets a chain's bad runs apart. These are associations, and need not be causes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from chainslo_analysis.stats.rates import SIGNIFICANCE, Proportion, holm, p_value
from chainslo_analysis.text import wording
from chainslo_storage.database import Database
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.traits import Trait, TraitKind, traits

SUSPECT_FILTERS: dict[TraitKind, str] = {
    "tool_called": "tool",
    "tool_failed": "tool_failed",
    "model": "model",
    "version": "version",
    "label": "label",
}


@dataclass(frozen=True)
class Suspect:
    chain: str
    kind: TraitKind
    name: str
    runs: int
    completion_with: float
    completion_without: float
    excess_bad_runs: float
    """How many more of its runs were bad than would be at the others' rate."""


def suspects(database: Database, selection: Selection, chains: Sequence[str] = ()) -> list[Suspect]:
    """Most harmful first."""
    by_chain = groupby(traits(database, selection, chains), lambda each: each.chain)
    found = [suspect for _, rows in by_chain for suspect in beyond_chance(*rows)]
    return sorted(found, key=lambda each: (-each.excess_bad_runs, each.chain, each.kind, each.name))


def beyond_chance(whole: Trait, *parts: Trait) -> Iterator[Suspect]:
    splits = [
        (each, Proportion(each.good, each.bad), rest)
        for each in parts
        if (rest := Proportion(whole.good - each.good, whole.bad - each.bad)).decided
    ]
    chances = holm(
        [
            p_value(own, rest) if own.good * rest.decided < rest.good * own.decided else 1.0
            for _, own, rest in splits
        ]
    )
    for (trait, own, rest), chance in zip(splits, chances, strict=True):
        if chance < SIGNIFICANCE and trait.kind:
            rate, others = own.good / own.decided, rest.good / rest.decided
            excess = round(own.decided * (others - rate), 1)
            yield Suspect(trait.chain, trait.kind, trait.name, own.decided, rate, others, excess)


def sentence(suspect: Suspect) -> str:
    return (
        f"{wording.runs_that(suspect.kind, wording.name(suspect.name))} completed "
        f"{wording.percent(suspect.completion_with)} of the time, and the others "
        f"{wording.percent(suspect.completion_without)}. "
        "That is an association, not a proven cause."
    )
