"""Moments as the pages show them, in the configured time zone."""

from datetime import datetime

from chainslo_analysis.reports import Calendar
from chainslo_analysis.text.wording import duration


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
