"""Decides when retention deletes. What has aged goes at once, and anything more is held first."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import TypeAdapter

from chainslo_analysis.chains.notices import deletion_notice
from chainslo_server.config import ConfigFile
from chainslo_storage import expiring
from chainslo_storage.clock import Clock
from chainslo_storage.database import Database
from chainslo_storage.retention import apply_retention
from chainslo_storage.state import read_own_state, write_own_state

_log = logging.getLogger(__name__)

_KEY = "retention"
_ZERO = timedelta()
_PASS_EVERY = timedelta(minutes=10)
_COUNT_EVERY = timedelta(minutes=1)
HOLD = timedelta(hours=1)
_LONGEST_RESTORE = timedelta(days=1)
# The wall clock may gain this much at a step, as over a night with the server off.
_LONGEST_STEP = timedelta(days=1)
_BELIEVE_JUMP_AFTER = timedelta(days=7)
_FOREVER = (timedelta(days=36_500),) * 2

_Periods = tuple[timedelta, timedelta]
"""How long spans are kept, and runs."""


@dataclass
class _Progress:
    now: datetime
    """The time that retention goes by: the wall clock's, but for a jump ahead."""

    in_force: _Periods
    wanted: _Periods
    hold_left: timedelta = _ZERO
    doubted_for: timedelta = _ZERO
    restore: str | None = None
    """The last restore that was seen."""


_FORMAT = TypeAdapter(_Progress)


class Expiry:
    """Call it every few seconds. Holds count only time spent running, and outlast a restart."""

    def __init__(
        self,
        database: Database,
        config: ConfigFile,
        clock: Clock,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._database, self._config = database, config
        self._clock, self._monotonic = clock, monotonic
        self._progress: _Progress | None = None
        self._called_at = monotonic()
        self._next_pass = self._next_count = _ZERO
        self._has_news = True

    def __call__(self) -> None:
        retention = self._config.current.retention
        wanted = (min(retention.spans, retention.runs), retention.runs)
        progress = self._progress = self._progress or self._load(wanted)
        called_at, self._called_at = self._called_at, self._monotonic()
        elapsed = timedelta(seconds=self._called_at - called_at)
        progress.hold_left = max(progress.hold_left - elapsed, _ZERO)
        self._next_pass -= elapsed
        self._next_count -= elapsed

        self._has_news |= self._follow_clock(progress, elapsed) | self._follow_restores(progress)
        if wanted != progress.wanted:
            self._has_news, progress.wanted = True, wanted
            progress.hold_left = max(progress.hold_left, HOLD)
        was_held = progress.in_force != wanted
        if progress.hold_left:
            spans, runs = map(max, progress.in_force, wanted)
            progress.in_force = (spans, runs)
        if not progress.hold_left or progress.in_force == wanted:
            progress.in_force, progress.hold_left = wanted, _ZERO

        # Deleting comes before any write, which a full disk would refuse.
        if due := self._next_pass <= _ZERO or (was_held and not progress.hold_left):
            self._next_pass = _PASS_EVERY
            self._delete(progress)
        if due or self._has_news or (was_held and self._next_count <= _ZERO):
            write_own_state(self._database, _KEY, _FORMAT.dump_json(progress).decode())
            self._announce(progress)

    def _load(self, wanted: _Periods) -> _Progress:
        if stored := read_own_state(self._database, _KEY):
            return _FORMAT.validate_json(stored)
        # Data from before retention was remembered may have been kept for any length of time.
        if received := expiring.last_span_receipt(self._database):
            return _Progress(received, _FOREVER, wanted, HOLD)
        return _Progress(self._clock(), wanted, wanted)

    def _follow_clock(self, progress: _Progress, elapsed: timedelta) -> bool:
        """Return whether a jump is now believed. A long stop looks like one too."""
        wall, progress.now = self._clock(), progress.now + elapsed
        if wall - progress.now <= _LONGEST_STEP:
            progress.now, progress.doubted_for = wall, _ZERO
            return False
        if not progress.doubted_for:
            _log.warning(
                "The clock is %d days ahead of when retention last ran. Until that has stood for "
                "%d days, data ages only by the time that the server runs.",
                (wall - progress.now).days,
                _BELIEVE_JUMP_AFTER.days,
            )
        progress.doubted_for += elapsed
        if progress.doubted_for < _BELIEVE_JUMP_AFTER or self._next_pass > _ZERO:
            return False
        # Agents' clocks have to agree.
        if wall - (expiring.last_span_start(self._database) or wall) > _LONGEST_STEP:
            return False
        progress.now, progress.in_force, progress.hold_left = wall, _FOREVER, HOLD
        return True

    def _follow_restores(self, progress: _Progress) -> bool:
        """Return whether a restore began or ended. Its data may have been kept for longer."""
        mark, under_way = expiring.last_restore(self._database)
        if mark == progress.restore:
            return False
        progress.restore, progress.in_force = mark, _FOREVER
        progress.hold_left = _LONGEST_RESTORE if under_way else HOLD
        return True

    def _announce(self, progress: _Progress) -> None:
        held = None
        if progress.hold_left:
            expired = expiring.count_expired(self._database, progress.now, *progress.wanted)
            if expired.days:
                spans, runs = (period / timedelta(days=1) for period in progress.wanted)
                seconds = progress.hold_left.total_seconds()
                held = expiring.HeldDeletion(*expired, spans, runs, seconds)
        expiring.announce(self._database, held)
        if held and self._has_news:
            _log.warning("%s", deletion_notice(held).message)
        self._next_count, self._has_news = _COUNT_EVERY, False

    def _delete(self, progress: _Progress) -> None:
        arguments = (self._database, progress.now, *progress.in_force)
        before = expiring.count_expired(*arguments)
        apply_retention(*arguments)
        after = expiring.count_expired(*arguments)
        spans, runs = max(before.spans - after.spans, 0), max(before.runs - after.runs, 0)
        if spans or runs:
            _log.info("Retention deleted %d spans and %d runs.", spans, runs)
