"""Figures and names as people read them, the same in commands, pages, notices and alerts.

A figure that is not known is a dash, never a zero.
"""

import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from math import floor, log10

UNKNOWN = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"

_LONGEST_NAME = 120
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
_RUNS_THAT = {
    "tool_called": "called {}",
    "tool_failed": "had {} fail",
    "model": "used {}",
    "version": "were of version {}",
    "label": "had the label {}",
}


def name(text: str, longest: int = _LONGEST_NAME) -> str:
    """Keep a name from a run to one short line, so that it cannot pose as the alert's own text."""
    breaks = ("Cc", "Cs", "Zl", "Zp")
    shown = "".join(
        " "
        if unicodedata.category(letter) in breaks
        or unicodedata.bidirectional(letter) in ("LRO", "RLO", "LRE", "RLE", "LRI", "RLI", "FSI")
        else letter
        for letter in text[: longest + 1]
    )
    return shorten(shown, longest)


def shorten(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def subject(chain: str, environment: str) -> str:
    return f"{name(chain)} in {name(environment)}" if environment else name(chain)


def listed(names: Sequence[str], most: int = 5) -> str:
    """As in `a, b and 3 more`."""
    shown = ", ".join(name(each) or "(unnamed)" for each in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def runs_that(kind: str, trait: str) -> str:
    """Name the runs of a suspect."""
    return f"Runs that {_RUNS_THAT[kind].format(trait)}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None, digits: int = 1, *, trim: bool = False) -> str:
    """Only all is 100% and only none is 0%, so a share near either gets more digits.

    `trim` is for sentences: 75%, where a table has 75.0%.
    """
    if share is None:
        return UNKNOWN
    share = round(share, 12)  # An estimate of all the runs can come out as 0.9999999999999999.
    while 0 < share < 1 and round(share * 100, digits) in (0, 100):
        digits += 1
    text = f"{share:z,.{digits}%}"
    return text[:-1].rstrip("0").rstrip(".") + "%" if trim and digits else text


def percent_against(share: float | None, goal: float | None) -> str:
    """A share that misses its goal gets the digits that show it: 94.96%, not 95.0%."""
    digits = 1
    while (
        share
        and goal
        and share < goal - 1e-12
        and round(share * 100, digits) >= round(goal * 100, 8)
    ):
        digits += 1
    return percent(share, digits)


def target(share: float) -> str:
    """A target is shown as it was written."""
    return percent(share, 8, trim=True)


def interval(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None else f"{percent(low)} to {percent(high)}"


def points(change: float | None) -> str:
    """The difference of two shares, as in +2.5."""
    return UNKNOWN if change is None else f"{change * 100:+z.1f}"


def dollars(amount: float | None, unpriced_calls: int = 0) -> str:
    """To the cent, or under a dollar to three digits. Beside unpriced calls it is a lower bound."""
    if amount is None:
        return UNKNOWN
    if unpriced_calls and not amount:
        return "unpriced"
    digits = max(2 - floor(log10(abs(amount))), 2) if amount else 2
    whole, _, fraction = f"{abs(amount):,.{digits}f}".partition(".")
    sign = "≥ " if unpriced_calls else "-" if amount < 0 else ""
    return f"{sign}${whole}.{fraction.rstrip('0'):0<2}"


def score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.3g}"


def duration(seconds: float | None) -> str:
    """The short form, for tables: 42ms, 1.5s, 1h 2m."""
    if seconds is None:
        return UNKNOWN
    for (unit, size), (part, part_size) in pairwise(_UNITS):
        if round(seconds, 1) >= size:
            whole, rest = divmod(round(seconds), size)
            parts = f" {rest // part_size}{part[0]}" if rest >= part_size else ""
            return f"{whole:,}{unit[0]}{parts}"
    if 0 < seconds < 0.001:
        return "<1ms"
    return f"{seconds:.1f}s" if seconds >= 0.9995 else f"{max(seconds, 0) * 1000:.0f}ms"


def length(period: timedelta) -> str:
    """For sentences: in the largest unit that it fills exactly, or at least twice."""
    seconds = period.total_seconds()
    for unit, size in _UNITS:
        if seconds >= 2 * size or seconds == size:
            exact = round(seconds / size, 1)
            return counted(int(exact), unit) if exact.is_integer() else f"{exact} {unit}s"
    return f"{seconds:g} seconds"


def last(period: timedelta) -> str:
    text = length(period)
    return "the last " + {"1 day": "24 hours"}.get(text, text.removeprefix("1 "))


def rfc3339(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
