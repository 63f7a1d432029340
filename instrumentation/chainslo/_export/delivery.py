"""Sends batches in order from a thread of its own, and keeps them while the server is away."""

import random
import threading
import time
from collections import deque
from collections.abc import Iterator

from chainslo._export.losses import Losses
from chainslo._export.otlp import BATCH_BYTES
from chainslo._export.spool import Batch, Spool
from chainslo._export.transport import Answer, Result, Transport
from chainslo._guard import guard, logger
from chainslo._settings import Settings

_FIRST_RETRY_SECONDS = 0.5
# Well under the server's `abandon_after`, so that live runs are heard from soon after an outage.
_LAST_RETRY_SECONDS = 8.0
_LONGEST_ASKED_SECONDS = 120.0
# Each is held open while it is sent.
_FILES_AT_ONCE = 64
_ANOTHER_SENDS_SECONDS = 0.05
# A batch that has waited this long goes to disk, where it outlives the process.
_SLOW_SECONDS = 1.0
# Other processes may die and leave files behind.
_LOOK_SECONDS = 30.0
_MEMORY_BYTES = 16 * 2**20
_TRIES_WHEN_SUSPECT = 8
_LOG_AGAIN_SECONDS = 600.0


class Delivery:
    def __init__(self, settings: Settings, losses: Losses) -> None:
        self._transport = Transport(settings)
        self._spool = Spool(settings, losses.add)
        self._losses = losses
        self._changed = threading.Condition()
        self._memory: dict[str, Batch] = {}
        self._on_disk: deque[str] = deque()
        self._sending_since: float | None = None
        self._slow = self._has_missed = False
        self._failures = 0
        self._suspicions = 0
        self._retry_at = 0.0
        self._quiet_until = 0.0
        self._look_at = 0.0
        self._count_stranded_at = 0.0
        self._closed = False
        self._jitter = random.Random()

    @property
    def has_backlog(self) -> bool:
        return bool(self._memory or self._on_disk or self._has_missed)

    @property
    def is_troubled(self) -> bool:
        """Waiting for the server is unlikely to pay."""
        return self._slow or self._failures > 0

    def find_backlog(self) -> bool:
        """Take on what other processes left in the spool."""
        with self._changed:
            self._on_disk = deque(self._spool.names())
            self._look_at = time.monotonic() + _LOOK_SECONDS
            return self.has_backlog

    def holds_lock(self) -> bool:
        return bool(self._changed._is_owned())  # type: ignore[attr-defined]

    def submit(self, batch: Batch) -> None:
        with self._changed:
            self._memory[batch.name] = batch
            if self.is_troubled:
                self._spill()
            self._changed.notify_all()

    def put_on_disk(self) -> bool:
        """It is still sent at once. False if the spool is of no use."""
        with self._changed:
            self._spill()
            return not self._memory

    def check_progress(self) -> None:
        with self._changed:
            since = self._sending_since
            if since is not None and time.monotonic() - since > _SLOW_SECONDS:
                self._slow = True
                self._spill()

    def drain(self, timeout: float, *, retry_now: bool) -> bool:
        """Wait until all is sent or a try fails, then put what is left on disk."""
        with self._changed:
            failures = self._failures
            if retry_now:
                self._retry_at = 0.0
                self._changed.notify_all()
            if self._retry_at <= time.monotonic():
                settled = self._changed.wait_for(
                    lambda: not self.has_backlog or self._failures > failures, timeout
                )
                if not settled and timeout >= _SLOW_SECONDS:
                    self._slow = True
                    self._spill()
                    self._log_outage("no answer in time")
            self._spill()
            return not self.has_backlog

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._spill()
            self._changed.notify_all()

    def run(self) -> None:
        self.find_backlog()
        while not self._closed:
            with guard:
                if batches := self._next_request():
                    answer = self._send(batches)
                    with self._changed:
                        try:
                            self._settle(batches, answer)
                        finally:
                            self._spool.let_go()
                        self._changed.notify_all()
        self._transport.close()
        with self._changed:
            self._spool.close()

    def _send(self, batches: list[Batch]) -> Answer:
        # Protobuf messages joined end to end are one message with all their spans.
        answer = self._transport.send(body := b"".join(batch.body for batch in batches))
        # A server that breaks on an empty request too is down, and the batch is not to blame.
        is_last_try = (
            answer.result is Result.SUSPECT and self._suspicions + 1 >= _TRIES_WHEN_SUSPECT
        )
        if is_last_try and self._transport.send(b"").result is not Result.SENT:
            return Answer(Result.UNAVAILABLE, answer.problem)
        # Once more, since the outage may have ended just before the empty request.
        return self._transport.send(body) if is_last_try else answer

    def _next_request(self) -> list[Batch]:
        with self._changed:
            if not self.has_backlog:
                if time.monotonic() >= self._look_at:
                    self.find_backlog()
                elif not self._closed:
                    self._changed.wait(_LOOK_SECONDS)
                return []
            if (pause := self._retry_at - time.monotonic()) > 0:
                self._changed.wait(pause)
                return []
            batches = self._oldest()
            self._sending_since = time.monotonic() if batches else None
            self._changed.notify_all()
            if self._on_disk and not batches:
                self._changed.wait(_ANOTHER_SENDS_SECONDS)
            return batches

    def _oldest(self) -> list[Batch]:
        batches: list[Batch] = []
        size = 0
        for batch in self._backlog():
            size += len(batch.body)
            # After a failure one batch goes alone, so that a bad one takes no others with it.
            if batches and (self._failures or size > BATCH_BYTES):
                break
            batches.append(batch)
        return batches

    def _backlog(self) -> Iterator[Batch]:
        index = taken = 0
        while index < len(self._on_disk):
            if taken == _FILES_AT_ONCE:
                return
            try:
                batch = self._spool.take(self._on_disk[index])
            except BlockingIOError:  # another process is sending it
                index += 1
                continue
            if batch is None:
                del self._on_disk[index]
                self._has_missed = True
            else:
                index, taken = index + 1, taken + 1
                yield batch
        if self._has_missed:  # It may have been joined with others.
            self._on_disk, self._has_missed = deque(self._spool.names()), False
        yield from self._memory.values()

    def _settle(self, batches: list[Batch], answer: Answer) -> None:
        took = time.monotonic() - (self._sending_since or 0.0)
        self._sending_since, self._slow = None, took > _SLOW_SECONDS
        self._suspicions = self._suspicions + 1 if answer.result is Result.SUSPECT else 0
        hopeless = answer.result is Result.REFUSED or self._suspicions >= _TRIES_WHEN_SUSPECT
        if answer.result is Result.SENT:
            if self._failures:
                logger.info("chainslo: %s is taking spans again", self._transport.address)
            self._failures = 0
            self._forget(batches)
            if answer.rejected:
                self._count_rejected(batches, answer.rejected, answer.problem)
            # Only now: a process whose own token is refused could tell nobody.
            if time.monotonic() >= self._count_stranded_at:
                self._count_stranded_at = time.monotonic() + _LOOK_SECONDS
                self._spool.count_stranded()
            return
        if hopeless and len(batches) == 1:
            self._suspicions = 0
            self._forget(batches)
            cause = f"the server refused them with {answer.problem}"
            self._count_rejected(batches, batches[0].spans, cause)
        backoff = _FIRST_RETRY_SECONDS * 2 ** min(self._failures, 10)
        pause = max(
            min(backoff, _LAST_RETRY_SECONDS), min(answer.retry_after, _LONGEST_ASKED_SECONDS)
        )
        self._retry_at = time.monotonic() + pause * self._jitter.uniform(1, 1.25)
        self._failures += 1
        self._spill()
        # Last, since a thread that a signal has stopped may hold the log's lock.
        if not hopeless:
            self._log_outage(answer.problem)

    def _count_rejected(self, batches: list[Batch], rejected: int, cause: str) -> None:
        """The server says how many spans it left out, but not which."""
        ordinary = sum(batch.spans for batch in batches if not batch.is_report)
        if ordinary:
            self._losses.add(min(rejected, ordinary), cause)
        if rejected > ordinary:
            self._losses.put_back(sum(batch.spans for batch in batches if batch.is_report), cause)

    def _forget(self, batches: list[Batch]) -> None:
        for batch in batches:
            if self._memory.pop(batch.name, None) is None:
                self._spool.remove(batch.name)
                if batch.name in self._on_disk:
                    self._on_disk.remove(batch.name)

    def _spill(self) -> None:
        for batch in list(self._memory.values()):
            if not self._spool.put(batch):
                break
            self._on_disk.append(self._memory.pop(batch.name).name)
        size = sum(len(batch.body) for batch in self._memory.values())
        while size > _MEMORY_BYTES:
            oldest = self._memory.pop(next(iter(self._memory)))
            size -= len(oldest.body)
            self._losses.add(oldest.spans, "there is no spool and the memory buffer is full")

    def _log_outage(self, problem: str) -> None:
        """One line for an outage, however long it lasts and however much it flaps."""
        if time.monotonic() >= self._quiet_until:
            logger.warning(
                "chainslo: cannot send to %s (%s); keeping spans to send later",
                self._transport.address,
                problem,
            )
        self._quiet_until = time.monotonic() + _LOG_AGAIN_SECONDS
