"""Numbers, periods and names as they read in an alert."""

import unicodedata
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urlencode

_LONGEST_NAME = 120
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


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


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """Never round a miss up to 100%."""
    digits = 1
    while share < 1 and round(share * 100, digits) == 100:
        digits += 1
    return f"{round(share * 100, digits):.10g}%"


def target(share: float) -> str:
    return f"{share * 100:.10g}%"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.2g}"


def length(period: timedelta) -> str:
    """Return a period in the largest unit that it fills exactly, or at least twice."""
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


def link(path: str, **query: str | datetime) -> str:
    """Return a dashboard address, without the parameters that are empty."""
    given = {
        key: rfc3339(value.replace(microsecond=0)) if isinstance(value, datetime) else value
        for key, value in query.items()
        if value
    }
    return f"{path}?{urlencode(given, quote_via=quote)}" if given else path
