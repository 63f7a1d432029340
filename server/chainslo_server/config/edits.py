"""Tells an edit that only adds from one that may weaken something, and so has to wait."""

from collections.abc import Iterator
from typing import Any

from chainslo_server.config.mistakes import Key
from chainslo_server.config.model import Config

Outline = dict[str, Any]
"""The settings that are written, with each chain's merged over `defaults`."""

NEVER_HELD = ("auth", "teams", "retention", "timezone", "evaluate_every")
"""A revoked token must die at once, and `Expiry` holds a shorter retention itself."""

# Any other key that a chain gains may loosen it, as `ignore` and `severities` can.
_TIGHTENING = {
    ("required_steps",),
    ("required_tools",),
    ("required_feedback",),
    ("no_data_after",),
    ("page_after_failures",),
    ("runbook",),
    ("max_spend",),
    ("max_spend", "hour"),
    ("max_spend", "day"),
    ("slo",),
    ("slo", "completion"),
    ("slo", "cost"),
    ("slo", "duration"),
}


def outline(config: Config) -> Outline:
    merged = config.model_copy(
        update={
            "defaults": config.defaults,
            "chains": {name: config.chain(name) for name in config.chains},
        }
    )
    return merged.model_dump(exclude=set(NEVER_HELD), exclude_unset=True, exclude_none=True)


def weakened(before: Outline, after: Outline) -> list[Key]:
    """Return the keys that `after` removes, changes or loosens."""
    # A chain that was not named had the defaults.
    chains = dict.fromkeys(after["chains"], before["defaults"]) | before["chains"]
    return list(_compare((), before | {"chains": chains}, after))


def _compare(key: Key, old: Any, new: Any) -> Iterator[Key]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _compare((*key, name), old.get(name), new.get(name))
    elif new != old and not _only_adds(key, old, new):
        yield key


def _only_adds(key: Key, old: Any, new: Any) -> bool:
    if new is None:
        return False
    if old is None:
        match key:
            case ("defaults", *within) | ("chains", _, *within):
                return tuple(within) in _TIGHTENING or within[:2] == ["slo", "feedback"]
        return key[0] != "receivers" or len(key) <= 2
    if key[0] == "prices" or key[-1] in (
        "required_steps",
        "required_tools",
        "required_feedback",
        "notify",
    ):
        return all(each in new for each in old)
    is_target = key[-1] in ("completion", "target") or key[-3:-1] == ("slo", "feedback")
    return is_target and isinstance(new, float) and new > old
