"""Numbers as people read them. One that is not known is a dash, never a zero."""

from collections.abc import Mapping

UNKNOWN = "-"


def count(number: int) -> str:
    return f"{number:,}"


def percent(share: float | None) -> str:
    if share is None:
        return UNKNOWN
    # One failure in 10,000 runs is not 100%.
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}"


def interval(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None else f"{percent(low)[:-1]}-{percent(high)}"


def points(change: float | None) -> str:
    return UNKNOWN if change is None else f"{change * 100:+z.1f}"


def money(dollars: float | None, unpriced_calls: int = 0) -> str:
    if dollars is None:
        return UNKNOWN
    if unpriced_calls and not dollars:
        return UNKNOWN
    size = abs(dollars)
    digits = 2 if size >= 1 or not size else 4 if size >= 0.001 else 6
    return f"{'≥' if unpriced_calls else ''}{'-' if dollars < 0 else ''}${size:,.{digits}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, length in (("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)):
        if seconds >= length:
            return f"{seconds / length:.1f}{unit}"
    return f"{seconds * 1000:.0f}ms"


def commonest(counts: Mapping[str, int], most: int = 2) -> str:
    ranked = sorted(counts.items(), key=lambda each: -each[1])[:most]
    return ", ".join(f"{name} {number:,}" for name, number in ranked if number)


def minute(timestamp: str | None) -> str:
    return timestamp[:16].replace("T", " ") if timestamp else UNKNOWN
