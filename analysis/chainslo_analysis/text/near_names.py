"""Names that were probably meant to be the same.

`closest` is a guess, for a hint beside an error. `is_near` is strict enough to raise an alert.
"""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache

_WRITTEN_OUT = {
    "prod": "production",
    "prd": "production",
    "stage": "staging",
    "stg": "staging",
    "dev": "development",
}
# One letter more or less makes another word of a shorter one.
_SHORTEST_MISSPELT = 5
_VERSION = re.compile(r"v?\d[\d.]{0,9}$", re.IGNORECASE)


def closest(name: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """`cutoff` is how alike the two must be, from 0 to 1. Case does not count."""
    by_lower = {each.lower(): each for each in sorted(names)}
    found = get_close_matches(name.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def did_you_mean(name: str, names: Iterable[str], cutoff: float = 0.55) -> str:
    """Return a sentence to add to another, or nothing if no name is close."""
    found = closest(name, names, cutoff)
    return f" Did you mean {found}?" if found else ""


def is_near(a: str, b: str) -> bool:
    """Allow for case, separators, whitespace, the usual abbreviations and one slip of the hand.

    Names that differ by a word, a number or a short suffix are different on purpose: `billing-v2`
    and `billing`, `prod-eu` and `prod-us`, `preprod` and `prod`.
    """
    these, those = _words(a), _words(b)
    if "".join(these) == "".join(those):
        return bool(these)
    if len(these) != len(those):
        return False
    unlike = [pair for pair in zip(these, those, strict=True) if pair[0] != pair[1]]
    return len(unlike) == 1 and _is_slip(*unlike[0])


@lru_cache(maxsize=16_384)
def meant_name(name: str, names: frozenset[str], any_version: bool = False) -> str | None:
    """Return the one of `names` that `name` was meant to be. `any_version` allows for a `-v2`."""

    def bare(text: str) -> str:
        return _VERSION.sub("", text) if any_version else text

    return min((other for other in names if is_near(bare(name), bare(other))), default=None)


@lru_cache(maxsize=16_384)
def _words(name: str) -> tuple[str, ...]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    return tuple(_WRITTEN_OUT.get(word, word) for word in re.findall(r"[^\W\d_]+|\d+", spaced))


def _is_slip(a: str, b: str) -> bool:
    """One letter is added, dropped or changed, or two are swapped. Not the first: see `preview`."""
    alike = next((n for n in range(len(a)) if a[n] != b[n : n + 1]), len(a))
    if not (alike and a.isalpha() and max(len(a), len(b)) >= _SHORTEST_MISSPELT):
        return False
    a, b = a[alike:], b[alike:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a[1::-1] + a[2:] == b
