"""The entry point through which `opentelemetry-instrument` turns chainslo on."""

from chainslo._setup import instrument, uninstrument


class Instrumentor:
    """Has the shape of OpenTelemetry's `BaseInstrumentor`, without needing its package."""

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        return ()

    def instrument(self, **options: object) -> None:
        # The options are the app's own tracer provider and the like, which chainslo leaves alone.
        instrument()

    def uninstrument(self, **options: object) -> None:
        uninstrument()
