"""The values that each filter can take."""

from collections import Counter
from dataclasses import dataclass

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import ERROR, Selection
from chainslo_storage.queries.sums import Figure, add_up

_MOST = 500
_VALUES = {
    "chains": "[toString(chain)]",
    "environments": "[toString(environment)]",
    "versions": "[toString(version)]",
    "steps": "arrayPushBack(CAST(steps.name, 'Array(String)'), toString(stopped_at))",
    "errors": f"[{ERROR}]",
    "feedback": "CAST(feedback.name, 'Array(String)')",
    "label_keys": "CAST(mapKeys(labels), 'Array(String)')",
    "labels": "arrayMap((key, value) -> concat(toString(key), ':', value), "
    "mapKeys(labels), mapValues(labels))",
}


@dataclass(frozen=True)
class Choices:
    """Each list is sorted, and holds the commonest values if there are more than 500."""

    chains: list[str]
    environments: list[str]
    versions: list[str]
    steps: list[str]
    errors: list[str]
    feedback: list[str]
    label_keys: list[str]
    labels: list[str]


def choices(database: Database, selection: Selection) -> Choices:
    figures = {
        name: Figure(f"topKArray({_MOST + 1})({sql})", _commonest) for name, sql in _VALUES.items()
    }
    row = next(iter(add_up(database, selection, {"all": "''"}, figures)), {})
    return Choices(**{name: row.get(name, []) for name in _VALUES})


def _commonest(parts: list[list[str]]) -> list[str]:
    seen = Counter(value for part in parts for value in part if value)
    return sorted(value for value, _ in seen.most_common(_MOST))


def any_runs(database: Database) -> bool:
    return database.value("SELECT 1 FROM runs WHERE gone = 0 LIMIT 1") is not None
