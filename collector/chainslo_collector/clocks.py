"""What time a sender thinks it is. Spans from a slow clock are news, and a backfill's are not."""

import re
from collections.abc import Callable

from chainslo._judging.vocabulary import CLOCKS_DIFFER_SECONDS

SentAt = Callable[[str, str, int], int]
"""From a service, its host and the end of its last span, to `SpanRow.sent_at`."""

# Exporters hold a span for up to 5 seconds, so a live sender's lag varies by about that much.
_JITTER_SECONDS = 10
_STEADY_FOR_SECONDS = 25
_MOST_SENDERS = 10_000


def unknown(service: str, host: str, last_end: int) -> int:
    return 0


class SenderClocks:
    """The SDK tells its time. Another sender shows it, by spans that are always equally late."""

    def __init__(self) -> None:
        self._lags: dict[tuple[str, str], tuple[float, float]] = {}
        """Each sender's lag in seconds, and since when it has held."""

    def of_request(self, header: str, now: float) -> SentAt:
        told = re.fullmatch(r"([0-3]?[0-9]{1,9})(\.[0-9]*)?", header)
        return lambda service, host, last_end: (
            int(told[1]) if told else self._shown((service, host), last_end // 10**9, now)
        )

    def _shown(self, sender: tuple[str, str], last_end: int, now: float) -> int:
        lag, since = self._lags.get(sender, (float("inf"), now))
        if abs(now - last_end - lag) <= _JITTER_SECONDS:
            steady = now - since >= _STEADY_FOR_SECONDS and abs(lag) < CLOCKS_DIFFER_SECONDS
            return last_end if steady else 0
        if len(self._lags) >= _MOST_SENDERS:
            self._lags.clear()
        self._lags[sender] = now - last_end, now
        return 0
