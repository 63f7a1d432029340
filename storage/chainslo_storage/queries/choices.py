"""The values that each filter can take."""

from dataclasses import dataclass

from chainslo_storage.database import Database
from chainslo_storage.queries.selection import ERROR, Selection, read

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
    columns = {name: f"topKArray({_MOST + 1})({values})" for name, values in _VALUES.items()}
    (row,) = read(database, selection, columns)
    return Choices(**{name: sorted(filter(None, values)) for name, values in row.items()})


def any_runs(database: Database) -> bool:
    return database.value("SELECT 1 FROM runs WHERE gone = 0 LIMIT 1") is not None
