"""An exporter that sends nothing, and has no thread."""

from collections.abc import Callable

from chainslo._export.exporter import Exporter, OpenAttempt
from chainslo._export.otlp import Encoder
from chainslo._export.span import Span
from chainslo._settings import Settings

Keep = Callable[[Span, bytes], None]
"""Is given each span at once, and the request in which a server would get it."""


class Recorder(Exporter):
    def __init__(self, keep: Keep, settings: Settings) -> None:
        self.settings, self._keep, self._encoder = settings, keep, Encoder(settings)
        self.reset()

    def reset(self) -> None:
        self._attempts = {}
        self.health_reports = []

    def watch(self, attempt: OpenAttempt) -> None:
        self._attempts[attempt] = None

    def add(self, span: Span) -> None:
        for batch in self._encoder.batches([span]):
            self._keep(span, batch.body)

    def flush(self, timeout: float) -> bool:
        self._announce_all()
        return True

    def flush_briefly(self, *, retry_now: bool = False) -> None:
        """Nothing waits."""

    def secure(self) -> None:
        """Nothing waits."""

    def holds_lock(self) -> bool:
        return any(each.lock._is_owned() for each in list(self._attempts))  # type: ignore[attr-defined]

    def retire(self) -> None:
        """It has no thread to stop."""
