"""How runs fare with each thing that may set them apart: a tool, a model, a version or a label."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import MODELS, Selection
from chainslo_storage.queries.sums import add_up, count, first_of_each_chain

TraitKind = Literal["tool_called", "tool_failed", "model", "version", "label"]

# Fewer runs prove next to nothing, and leaving them out keeps a label of ids from being tried.
_FEWEST_RUNS = 4
_MOST_PER_CHAIN = 1000
_TRAITS = f"""arrayConcat(
    [('', '')],
    arrayMap(name -> ('tool_called', toString(name)), tools.name),
    arrayMap(each -> ('tool_failed', toString(each.name)), arrayFilter(t -> t.errors > 0, tools)),
    arrayMap(name -> ('model', name), arrayDistinct({MODELS})),
    [('version', toString(version))],
    arrayMap((k, v) -> ('label', concat(toString(k), ':', v)), mapKeys(labels), mapValues(labels))
) AS trait"""


class Trait(NamedTuple):
    chain: str
    kind: TraitKind | Literal[""]
    """Empty for all of the chain's runs."""
    name: str
    good: int
    bad: int


def traits(database: Database, selection: Selection, chains: Sequence[str] = ()) -> list[Trait]:
    """Each chain's own row comes first, then its commonest traits."""
    rows = add_up(
        database,
        selection,
        {"chain": "chain", "kind": "trait.1", "name": "trait.2"},
        {"good": count("verdict = 'good'"), "bad": count("verdict = 'bad'")},
        join=_TRAITS,
        where="verdict IN ('good', 'bad') AND (trait.2 != '' OR trait.1 = '') "
        "AND (empty({chains:Array(String)}) OR chain IN {chains:Array(String)})",
        parameters={"chains": list(chains)},
        if_many=f"ORDER BY _good + _bad DESC, _kind, _name LIMIT {_MOST_PER_CHAIN + 1} BY _chain",
    )
    rows = [row for row in rows if row["good"] + row["bad"] >= _FEWEST_RUNS]
    rows.sort(key=lambda row: (row["chain"], -row["good"] - row["bad"], row["kind"], row["name"]))
    return [Trait(**row) for row in first_of_each_chain(rows, _MOST_PER_CHAIN + 1)]
