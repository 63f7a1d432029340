"""Numbers and times as the pages show them. What is not known is a dash, never a zero."""

from datetime import datetime

from chainslo_analysis.reports import Calendar

UNKNOWN = "\N{EN DASH}"
MINUS = "\N{MINUS SIGN}"
TIMES = "\N{MULTIPLICATION SIGN}"

_UNITS = (("d", 86_400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1))


def percent(share: float | None, digits: int = 1) -> str:
    if share is None:
        return UNKNOWN
    text = f"{share:z,.{digits}%}"
    # Only all is 100%, and only none is 0%.
    if 0 < share < 1 and text in (f"{0:.{digits}%}", f"{1:.{digits}%}"):
        least = 0.1 ** (digits + 2)
        return f"<{least:.{digits}%}" if share < 0.5 else f">{1 - least:.{digits}%}"
    return text.replace("-", MINUS)


def interval(low: float | None, high: float | None) -> str:
    return UNKNOWN if low is None else f"{percent(low)} to {percent(high)}"


def points(change: float | None, sign: str = "+") -> str:
    return UNKNOWN if change is None else f"{change:{sign}z.1%}"[:-1].replace("-", MINUS)


def money(dollars: float | None, unpriced_calls: int = 0) -> str:
    """Beside unpriced calls, a cost is a lower bound."""
    if dollars is None:
        return UNKNOWN
    if unpriced_calls and not dollars:
        return "unpriced"
    size = abs(dollars)
    digits = 2 if size >= 0.1 or not size else 4 if size >= 0.0001 else 6
    sign = "≥ " if unpriced_calls else MINUS if dollars < 0 else ""
    return f"{sign}${size:,.{digits}f}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    for unit, size, part, part_size in _UNITS:
        if round(seconds, 1) >= size:
            whole, rest = divmod(round(seconds), size)
            return f"{whole:,}{unit}" + (f" {rest // part_size}{part}" if rest >= part_size else "")
    if 0 < seconds < 0.001:
        return "<1ms"
    return f"{seconds:.1f}s" if seconds >= 0.9995 else f"{max(seconds, 0) * 1000:.0f}ms"


def day(calendar: Calendar, moment: datetime) -> str:
    local = moment.astimezone(calendar.zone)
    year = "" if local.year == calendar.now.astimezone(calendar.zone).year else f" {local.year}"
    return f"{local.day} {local:%b}{year}"


def minute(calendar: Calendar, moment: datetime) -> str:
    return f"{day(calendar, moment)}, {moment.astimezone(calendar.zone):%H:%M}"


def second(calendar: Calendar, moment: datetime) -> str:
    return f"{minute(calendar, moment)}:{moment:%S}"


def relative(calendar: Calendar, moment: datetime) -> str:
    seconds = (calendar.now - moment).total_seconds()
    if abs(seconds) < 60:
        return "just now" if seconds >= 0 else "within a minute"
    length = duration(abs(seconds) // 60 * 60)
    return f"{length} ago" if seconds > 0 else f"in {length}"
