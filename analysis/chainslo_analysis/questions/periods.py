"""Time as a report's reader means it: `7d`, this week, their own midnight."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Literal

from chainslo_analysis.questions.errors import BadQuestion
from chainslo_storage.clock import EPOCH
from chainslo_storage.queries.selection import Selection

Period = Literal["hour", "day", "week"]

LENGTHS: dict[Period, timedelta] = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}
ALL_TIME = "1970-01-01"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]+)?)([smhdw])"
_DEFAULT_RANGE = timedelta(days=7)
# ClickHouse's hours end in 2106.
_LATEST = datetime(2100, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Calendar:
    now: datetime
    zone: tzinfo = UTC

    def range(self, since: str | None, until: str | None) -> tuple[datetime, datetime | None]:
        """Read a time range. One with no end stays open, as an agent's clock may run ahead."""
        end = self.moment("until", until) if until else None
        if not since:
            return max((end or self.now) - _DEFAULT_RANGE, EPOCH), end
        start = self.moment("since", since)
        if end == start == self.start_of("day", start):  # from a day to the same day
            end = self.shift("day", start, 1)
        if end and start >= end:
            raise BadQuestion(f"since ({since}) must be before until ({until}).")
        return start, end

    def before(self, selection: Selection) -> Selection:
        """Return the same filters over the equally long time before, or a week's week before."""
        week = self.start_of("week", selection.since)
        following = self.shift("week", week, 1)
        if week == selection.since and (selection.until or max(following, self.now)) == following:
            return replace(selection, since=max(self.shift("week", week, -1), EPOCH), until=week)
        length = max((selection.until or self.now) - selection.since, timedelta())
        return replace(selection, since=max(selection.since - length, EPOCH), until=selection.since)

    def start_of(self, period: Period, moment: datetime) -> datetime:
        """Like every time that a calendar returns this is in UTC, where arithmetic is safe."""
        local = moment.astimezone(self.zone)
        if period == "hour":
            return local.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        day = local.date() - timedelta(days=local.weekday() if period == "week" else 0)
        return datetime.combine(day, time(), self.zone).astimezone(UTC)

    def shift(self, period: Period, start: datetime, count: int) -> datetime:
        """Return the start `count` periods on. Aiming at its middle steps over clock changes."""
        return self.start_of(period, start + LENGTHS[period] * (count + 0.6))

    def edges(self, period: Period, first: datetime, last: datetime) -> list[datetime]:
        """Return the start of each period from `first`'s to `last`'s, and then the end."""
        edges = [self.start_of(period, first)]
        while len(edges) < 2 or edges[-1] <= last:
            edges.append(self.shift(period, edges[-1], 1))
        return edges

    def moment(self, name: str, text: str) -> datetime:
        text = text.strip()
        if text == "now":
            return self.now
        if re.fullmatch(f"(?:{_AMOUNT})+", text):
            ago = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_AMOUNT, text))
            return self.now - timedelta(seconds=min(ago, (self.now - EPOCH).total_seconds()))
        try:
            # A plus sign that was not escaped in a URL arrives as a space.
            moment = datetime.fromisoformat(re.sub(r"(:[\d.]+) ", r"\1+", text).upper())
        except ValueError:
            raise BadQuestion(
                f"{name} must be a time ago such as 7d, 12h or 30m, a date such as 2026-03-02, "
                f"or an RFC 3339 time such as 2026-03-02T09:00:00Z, not {text!r}."
            ) from None
        moment = moment if moment.tzinfo else moment.replace(tzinfo=self.zone)
        return min(max(moment, EPOCH), _LATEST).astimezone(UTC)
