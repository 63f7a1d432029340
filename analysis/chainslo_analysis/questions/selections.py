"""From filters as a person writes them to the `Selection` that storage takes."""

from collections.abc import Iterable, Mapping
from typing import Any

from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.filters import OUTCOME_CHOICES
from chainslo_analysis.questions.periods import ALL_TIME, Calendar
from chainslo_storage.queries.selection import Selection

_MAX_LABELS = 32


def select(calendar: Calendar, filters: Mapping[str, Any]) -> Selection:
    """`filters` has a value of the right type, or None, for each name in `FILTERS`."""
    given = dict(filters)
    active = given["active_since"]
    given["active_since"] = calendar.moment("active_since", active) if active else None
    since = given["since"] or (ALL_TIME if active else None)
    given["since"], given["until"] = calendar.range(since, given["until"])
    labels, outcomes = given.pop("label") or (), given.pop("outcome") or ()
    return Selection(labels=parse_labels(labels), outcomes=_parse_outcomes(outcomes), **given)


def parse_labels(texts: Iterable[str]) -> dict[str, str]:
    """Read `key:value` pairs. The value may hold colons; an empty one means no such label."""
    labels: dict[str, str] = {}
    for text in texts:
        key, colon, value = text.partition(":")
        if not (key and colon):
            raise BadQuestion(f"label must be key:value, such as tenant:acme, not {text!r}.")
        if labels.setdefault(key, value) != value:
            raise BadQuestion(f"label {key!r} is given two values, and a run has only one.")
    if len(labels) > _MAX_LABELS:
        raise BadQuestion(f"Give at most {_MAX_LABELS} labels.")
    return labels


def _parse_outcomes(texts: Iterable[str]) -> tuple[str, ...]:
    outcomes = tuple(word.strip() for text in texts for word in text.split(",") if word.strip())
    for outcome in outcomes:
        if outcome not in OUTCOME_CHOICES:
            raise BadQuestion(
                f"outcome must be one of {', '.join(OUTCOME_CHOICES)}, not {outcome!r}."
            )
    return outcomes
