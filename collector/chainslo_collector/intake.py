"""From a request's bytes to its answer, whichever protocol brought them."""

import asyncio
import logging
import time
from collections.abc import Callable, Container
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from chainslo._judging.vocabulary import OVERFLOW_CHAIN
from chainslo_collector import bulk, counters, limits, wire
from chainslo_collector.clocks import SenderClocks, SentAt, unknown
from chainslo_collector.committer import Committer, Submission, Ticket
from chainslo_collector.errors import Overloaded, Refusal, TooLarge, Unavailable
from chainslo_collector.in_flight import Hold, InFlight
from chainslo_collector.normalise import Export, normalise
from chainslo_collector.quotas import ChainNames, SpansPerRun, spans_by_trace
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.writer import encode_spans

_log = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 60

_Queued = tuple[ExportTraceServiceResponse, Ticket | None]


class Settings(Protocol):
    @property
    def store_content(self) -> bool: ...

    @property
    def chains(self) -> Container[str]:
        """Names that are taken however many others there are."""


@dataclass(frozen=True)
class Payload:
    body: bytes
    media_type: str
    compressed: bool
    sent_at: str = ""
    """The value of `SENT_AT_HEADER`."""


def decode(
    body: bytes, media_type: str, clock: Clock, sent_at: SentAt = unknown, *, store_content: bool
) -> Export:
    export = Export()
    if media_type == wire.JSON:
        request = wire.read_json(body, export.rejected)
    else:
        request = wire.read_protobuf(body)
    normalise(request, export, clock(), sent_at, store_content=store_content)
    return export


class Intake:
    """Safe to share between event loops."""

    def __init__(
        self, committer: Committer, settings: Callable[[], Settings], clock: Clock = utc_now
    ) -> None:
        self.committer = committer
        self._settings = settings
        self._clock = clock
        self._in_flight = InFlight(committer.interrupt)
        self._spans_per_run = SpansPerRun()
        self._chain_names = ChainNames()
        self._sender_clocks = SenderClocks()
        # One of each: more threads would only share the interpreter lock, and multiply the memory.
        self._light = ThreadPoolExecutor(1, thread_name_prefix="chainslo-decoder")
        self._heavy = ThreadPoolExecutor(1, thread_name_prefix="chainslo-heavy-decoder")
        self._quiet_until = 0.0

    def hold(self) -> Hold:
        return Hold(self._in_flight)

    async def take(self, payload: Payload, hold: Hold) -> ExportTraceServiceResponse:
        """Return once the spans are on disk, or raise a `Refusal`."""
        try:
            answer, ticket = await self._decoded(payload, hold)
            if ticket:
                await _stored(ticket)
        except Refusal as refusal:
            self._report(str(refusal))
            raise
        if answer.partial_success.error_message:
            counters.REJECTED_SPANS.inc(answer.partial_success.rejected_spans)
            self._report(answer.partial_success.error_message)
        return answer

    def close(self) -> None:
        for decoder in (self._light, self._heavy):
            decoder.shutdown(cancel_futures=True)

    async def _decoded(self, payload: Payload, hold: Hold) -> _Queued:
        try:
            async with asyncio.timeout(limits.MAX_DECODING_SECONDS):
                light = await asyncio.wrap_future(self._light.submit(self._if_light, payload, hold))
                if light is not None:
                    return light
                return await asyncio.wrap_future(self._heavy.submit(self._weighed, payload, hold))
        except TimeoutError:
            raise Overloaded("Requests are arriving faster than they can be decoded.") from None

    def _if_light(self, payload: Payload, hold: Hold) -> _Queued | None:
        body = payload.body
        if len(body) > limits.LIGHT_BYTES:
            return None
        if payload.compressed:
            try:
                body = bulk.decompress(body, limits.LIGHT_BYTES)
            except TooLarge:
                return None
        if not bulk.is_light(body, json=payload.media_type == wire.JSON):
            return None
        hold.resize(len(body))
        return self._queue(body, payload, hold)

    def _weighed(self, payload: Payload, hold: Hold) -> _Queued:
        body = payload.body
        if payload.compressed:
            body = bulk.decompress(body, limits.MAX_DECOMPRESSED_BYTES)
        hold.resize(len(body))
        if payload.media_type == wire.JSON:
            bulk.check_json(body)
        else:
            bulk.check_protobuf(body)
        return self._queue(body, payload, hold)

    def _queue(self, body: bytes, payload: Payload, hold: Hold) -> _Queued:
        settings = self._settings()
        sent_at = self._sender_clocks.of_request(payload.sent_at, self._clock().timestamp())
        export = decode(
            body, payload.media_type, self._clock, sent_at, store_content=settings.store_content
        )
        hold.resize(max(len(body), export.weight))
        answer = self._apply_quotas(export, settings.chains)
        if not (export.rows or export.health):
            return answer, None
        # The rows end here. What waits for the commit must not keep them alive.
        counts = spans_by_trace(export.rows)
        try:
            ticket = self.committer.submit(Submission(encode_spans(export.rows), export.health))
        except Refusal:
            self._spans_per_run.refund(counts)
            raise

        def settle(done: Future[str | None]) -> None:
            hold.release()
            if done.result():
                self._spans_per_run.refund(counts)
            else:
                counters.STORED_SPANS.inc(counts.total())

        hold.share()
        ticket.done.add_done_callback(settle)
        return answer, ticket

    def _apply_quotas(self, export: Export, chains: Container[str]) -> ExportTraceServiceResponse:
        now, sent = self._clock(), len(export.rows)
        export.rows = self._spans_per_run.admit(export.rows, now)
        if over := sent - len(export.rows):
            export.rejected[f"the run has over {limits.MAX_SPANS_PER_RUN:,} spans"] += over
        remarks = [export.explain_rejections()] if export.rejected else []
        if refused := self._chain_names.admit(export.rows, chains, now):
            remarks.append(
                f"there are too many chain names, so the runs of {min(refused)!r} and other new "
                f"names count as {OVERFLOW_CHAIN!r}; keep ids in run_id or labels, not in names"
            )
        if export.cut:
            remarks.append(
                f"{export.cut} stored with an attribute cut to "
                f"{limits.MAX_ATTRIBUTE_CHARACTERS:,} characters"
            )
        answer = ExportTraceServiceResponse()
        if remarks:
            answer.partial_success.rejected_spans = export.rejected.total()
            answer.partial_success.error_message = "; ".join(remarks)
        return answer

    def _report(self, problem: str) -> None:
        """Many exporters show their user nothing of an answer."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_EVERY_SECONDS
            _log.warning("A request was not stored as sent: %r", problem)


async def _stored(ticket: Ticket) -> None:
    try:
        error = await asyncio.wait_for(asyncio.wrap_future(ticket.done), ticket.patience)
    except TimeoutError:
        error = "Storage has not answered in time."
    if error:
        raise Unavailable(error)
