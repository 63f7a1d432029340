"""Chains' names in the config, which may hold `*` for any text."""

import re
from collections.abc import Collection
from functools import lru_cache


def is_pattern(key: str) -> bool:
    return "*" in key


def in_order(keys: Collection[str]) -> list[str]:
    """The patterns among them, as they are tried: longest first."""
    return sorted(filter(is_pattern, keys), key=lambda key: (-len(key), key))


def key_for(chain: str, keys: Collection[str]) -> str | None:
    """An exact name wins, and then the longest pattern."""
    return chain if chain in keys else _matching(chain, tuple(filter(is_pattern, keys)))


def is_among(chain: str, keys: Collection[str]) -> bool:
    return key_for(chain, keys) is not None


def as_like(key: str) -> str:
    """For SQL's `like`."""
    return re.sub(r"[%_\\]", r"\\\g<0>", key).replace("*", "%")


@lru_cache(maxsize=16_384)
def _matching(chain: str, patterns: tuple[str, ...]) -> str | None:
    for pattern in in_order(patterns):
        if re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), chain, re.DOTALL):
            return pattern
    return None
