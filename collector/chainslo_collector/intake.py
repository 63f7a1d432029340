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
from chainslo_collector import counters, evaluations, limits, size_checks, wire
from chainslo_collector.clocks import SenderClocks, SentAt, unknown
from chainslo_collector.committer import Committer, PendingWrite, Submission
from chainslo_collector.errors import Overloaded, Refusal, TooLarge, Unavailable
from chainslo_collector.in_flight import InFlight, Reservation
from chainslo_collector.normalise import DecodedRequest, normalise
from chainslo_collector.quotas import ChainNames, SpansPerRun, spans_by_trace
from chainslo_storage.clock import Clock, microseconds, utc_now
from chainslo_storage.writer import encode_spans

_log = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 60

_Queued = tuple[ExportTraceServiceResponse, PendingWrite | None]


class IntakeSettings(Protocol):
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
    is_logs: bool = False


def decode(
    body: bytes, media_type: str, clock: Clock, sent_at: SentAt = unknown, *, store_content: bool
) -> DecodedRequest:
    decoded = DecodedRequest()
    if media_type == wire.JSON:
        request = wire.read_json(body, decoded.rejected)
    else:
        request = wire.read_protobuf(body)
    normalise(request, decoded, clock(), sent_at, store_content=store_content)
    if evaluations.EVENT.encode() in body:
        decoded.feedback += _evaluations(decoded, clock, store_content).in_spans(request)
    return decoded


def _decode_logs(
    payload: Payload, body: bytes, clock: Clock, store_content: bool
) -> DecodedRequest:
    decoded, request = DecodedRequest(), wire.read_logs(body, payload.media_type)
    decoded.feedback += _evaluations(decoded, clock, store_content).in_logs(request)
    return decoded


def _evaluations(
    decoded: DecodedRequest, clock: Clock, store_content: bool
) -> evaluations.Evaluations:
    now = microseconds(clock()) * 1000
    return evaluations.Evaluations(now, decoded.rejected, store_content=store_content)


class _TeamIntake:
    """What one team's senders share, so that they use up no other team's."""

    def __init__(self) -> None:
        self.spans_per_run = SpansPerRun()
        self.chain_names = ChainNames()
        self.clocks = SenderClocks()
        # More threads would only share the interpreter lock, and multiply the memory.
        self.decoder = ThreadPoolExecutor(1, thread_name_prefix="chainslo-decoder")


class Intake:
    """Safe to share between event loops."""

    def __init__(
        self, committer: Committer, settings: Callable[[], IntakeSettings], clock: Clock = utc_now
    ) -> None:
        self.committer = committer
        self._settings = settings
        self._clock = clock
        self._in_flight = InFlight(committer.interrupt)
        self._teams: dict[str, _TeamIntake] = {}
        # One for all teams, since each heavy request takes much memory.
        self._heavy = ThreadPoolExecutor(1, thread_name_prefix="chainslo-heavy-decoder")
        self._quiet_until = 0.0

    def reserve(self, team: str = "") -> Reservation:
        if team not in self._teams:
            self._teams.setdefault(team, _TeamIntake())
        return Reservation(self._in_flight, team)

    async def take(self, payload: Payload, room: Reservation) -> ExportTraceServiceResponse:
        """Return once the spans are on disk, or raise a `Refusal`."""
        try:
            answer, pending = await self._decoded(payload, room)
            if pending:
                await _stored(pending)
        except Refusal as refusal:
            self._report(str(refusal))
            raise
        if answer.partial_success.error_message:
            if not payload.is_logs:
                counters.REJECTED_SPANS.inc(answer.partial_success.rejected_spans)
            self._report(answer.partial_success.error_message)
        return answer

    def close(self) -> None:
        for decoder in (*(own.decoder for own in self._teams.values()), self._heavy):
            decoder.shutdown(cancel_futures=True)

    async def _decoded(self, payload: Payload, room: Reservation) -> _Queued:
        if tiny := self._decode_if_light(payload, room, limits.TINY_BYTES):
            return tiny
        try:
            async with asyncio.timeout(limits.MAX_DECODING_SECONDS):
                light = await asyncio.wrap_future(
                    self._teams[room.team].decoder.submit(
                        self._decode_if_light, payload, room, limits.LIGHT_BYTES
                    )
                )
                if light is not None:
                    return light
                return await asyncio.wrap_future(
                    self._heavy.submit(self._decode_heavy, payload, room)
                )
        except TimeoutError:
            raise Overloaded("Requests are arriving faster than they can be decoded.") from None

    def _decode_if_light(self, payload: Payload, room: Reservation, most: int) -> _Queued | None:
        body = payload.body
        if len(body) > most:
            return None
        if payload.compressed:
            try:
                body = size_checks.decompress(body, most)
            except TooLarge:
                return None
        if not size_checks.is_light(body, json=payload.media_type == wire.JSON):
            return None
        room.resize(len(body))
        return self._queue(body, payload, room)

    def _decode_heavy(self, payload: Payload, room: Reservation) -> _Queued:
        body = payload.body
        if payload.compressed:
            body = size_checks.decompress(body, limits.MAX_DECOMPRESSED_BYTES)
        room.resize(len(body))
        if payload.media_type == wire.JSON:
            size_checks.check_json(body)
        else:
            size_checks.check_protobuf(body, is_logs=payload.is_logs)
        return self._queue(body, payload, room)

    def _queue(self, body: bytes, payload: Payload, room: Reservation) -> _Queued:
        settings, own, team = self._settings(), self._teams[room.team], room.team
        sent_at = own.clocks.of_request(payload.sent_at, self._clock().timestamp())
        if payload.is_logs:
            decoded = _decode_logs(payload, body, self._clock, settings.store_content)
        else:
            decoded = decode(
                body, payload.media_type, self._clock, sent_at, store_content=settings.store_content
            )
        room.resize(max(len(body), decoded.weight))
        answer = self._apply_quotas(own, decoded, settings.chains)
        if not (decoded.rows or decoded.health or decoded.feedback):
            return answer, None
        # The rows end here. What waits for the commit must not keep them alive.
        counts = spans_by_trace(decoded.rows)
        try:
            pending = self.committer.submit(_stamped(decoded, team))
        except Refusal:
            own.spans_per_run.refund(counts)
            raise

        def settle(done: Future[str | None]) -> None:
            room.release()
            if done.result():
                own.spans_per_run.refund(counts)
            else:
                counters.STORED_SPANS.inc(counts.total())

        room.share()
        pending.done.add_done_callback(settle)
        return answer, pending

    def _apply_quotas(
        self, own: _TeamIntake, decoded: DecodedRequest, chains: Container[str]
    ) -> ExportTraceServiceResponse:
        now, sent = self._clock(), len(decoded.rows)
        decoded.rows = own.spans_per_run.admit(decoded.rows, now)
        if over := sent - len(decoded.rows):
            decoded.rejected[f"the run has over {limits.MAX_SPANS_PER_RUN:,} spans"] += over
        remarks = [decoded.explain_rejections()] if decoded.rejected else []
        if refused := own.chain_names.admit(decoded.rows, chains, now):
            remarks.append(
                f"there are too many chain names, so the runs of {min(refused)!r} and other new "
                f"names count as {OVERFLOW_CHAIN!r}; keep ids in run_id or labels, not in names"
            )
        if decoded.cut:
            remarks.append(
                f"{decoded.cut} stored with an attribute cut to "
                f"{limits.MAX_ATTRIBUTE_CHARACTERS:,} characters"
            )
        answer = ExportTraceServiceResponse()
        if remarks:
            answer.partial_success.rejected_spans = decoded.rejected.total()
            answer.partial_success.error_message = "; ".join(remarks)
        return answer

    def _report(self, problem: str) -> None:
        """Many exporters show their user nothing of an answer."""
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _LOG_EVERY_SECONDS
            _log.warning("A request was not stored as sent: %r", problem)


def _stamped(decoded: DecodedRequest, team: str) -> Submission:
    health = [each._replace(team=team) for each in decoded.health]
    feedback = [
        each._replace(subject=each.subject._replace(team=team)) for each in decoded.feedback
    ]
    return Submission(encode_spans(decoded.rows, team), health, feedback, team)


async def _stored(pending: PendingWrite) -> None:
    try:
        error = await asyncio.wait_for(asyncio.wrap_future(pending.done), pending.patience)
    except TimeoutError:
        error = "Storage has not answered in time."
    if error:
        raise Unavailable(error)
