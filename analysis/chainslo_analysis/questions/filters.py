"""Reads filters as a person writes them in a URL or on a command line."""

from collections.abc import Iterable

from chainslo._judging.vocabulary import Outcome
from chainslo_analysis.questions.errors import BadQuestion

OUTCOME_CHOICES = (*map(str, Outcome), "good", "bad", "ignored", "open")
_MAX_LABELS = 32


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
        raise BadQuestion(f"A report takes at most {_MAX_LABELS} label filters.")
    return labels


def parse_outcomes(texts: Iterable[str]) -> tuple[str, ...]:
    outcomes = tuple(word.strip() for text in texts for word in text.split(",") if word.strip())
    for outcome in outcomes:
        if outcome not in OUTCOME_CHOICES:
            raise BadQuestion(
                f"outcome must be one of {', '.join(OUTCOME_CHOICES)}, not {outcome!r}."
            )
    return outcomes
