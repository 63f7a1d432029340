"""Turns instrumentation on and off."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from chainslo import _frameworks, _settings
from chainslo._budget import Budget
from chainslo._export import process
from chainslo._guard import guard, warn_once

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

    from chainslo._export.exporter import Exporter

_arguments: dict[str, Any] = {}

was_called = False
"""Whether the program has ever called `instrument()`, even to no effect."""


def instrument(
    *,
    endpoint: str | None = None,
    token: str | None = None,
    service: str | None = None,
    version: str | None = None,
    environment: str | None = None,
    capture_content: bool | None = None,
    capture_errors: bool | None = None,
    redact: Callable[[str], str | None] | None = None,
    budget: Budget | None = None,
    side_effect_tools: Collection[str] | None = None,
    exporters: "Sequence[SpanExporter] | None" = None,
    heartbeat: float | str | None = None,
    flush_on_return: bool | None = None,
    spool_dir: str | os.PathLike[str] | None = None,
    spool_max_mb: float | None = None,
) -> None:
    """Record every run of every supported framework, imported before or after this call.

    An option that is left out keeps its value from an earlier call, or else comes from the
    variable `CHAINSLO_<NAME>`. Variables are read again at the first run.

    Args:
        endpoint: The server's address; `http://127.0.0.1:4318` by default.
        token: The server's ingest token.
        service: This program's name.
        version: This program's version, for comparing releases.
        environment: Such as `production`. Alerts judge each environment apart.
        capture_content: Send prompts, arguments, results and error messages.
        capture_errors: Send error messages.
        redact: Is given each such text, and each label, id and name. Returns what to send, or
            None to send nothing.
        budget: Caps for every run that has none of its own.
        side_effect_tools: The names of tools that change something outside. Each call is noted on
            disk before it runs, so that a repeat shows even after a kill.
        exporters: OpenTelemetry exporters that get the same spans as the server. They need the
            extra `otel`.
        heartbeat: How often an open run reports that it is alive: seconds, or text such as `15s`.
        flush_on_return: Send a run's spans before it returns. By default, only where the process
            may be frozen or ended right afterwards.
        spool_dir: Where spans wait while the server is away.
        spool_max_mb: The spool's size; 0 turns it off.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    global was_called
    was_called = True
    if process.is_replayable and process.is_replayable():
        return  # A workflow's sandbox is importing the program's module again.
    arguments, variables = {**_arguments, **given}, _settings.variables()
    if (settings := _load(arguments, variables)) is None:
        return
    _arguments.update(given)

    def reread() -> _settings.Settings | None:
        # A variable that the program has removed since, as it may a token, still counts.
        now = {**variables, **_settings.variables()}
        return settings if now == variables else _load(arguments, now)

    with guard:
        process.start(settings, reread)
        _frameworks.install()


def _load(arguments: dict[str, Any], variables: dict[str, str]) -> _settings.Settings | None:
    if process.stand_in is not None:  # A test suite often turns telemetry off.
        return _settings.load(arguments, variables | {"CHAINSLO_ENDPOINT": ""})
    if _settings.disabled(variables):
        return None
    try:
        return _settings.load(arguments, variables)
    except _settings.BadEndpoint as error:
        warn_once("endpoint", "%s; nothing is recorded", error)
        return None


def uninstrument() -> None:
    """Flush, remove the hooks and forget the options. Runs under way are still reported."""
    _arguments.clear()
    with guard:
        _frameworks.uninstall()
        process.stop()


@contextmanager
def diverted(stand_in: "Callable[[_settings.Settings], Exporter]") -> Iterator[None]:
    """Record with the program's own options into `stand_in`, and then go back to how it was."""
    global was_called
    arguments, was_on, called = dict(_arguments), process.exporter is not None, was_called
    process.stop()
    process.stand_in = stand_in
    try:
        instrument()
        yield
    finally:
        process.stop()
        process.stand_in, was_called = None, called
        if not was_on:
            uninstrument()
        _arguments.clear()
        _arguments.update(arguments)
        if was_on:
            instrument()


def flush(timeout: float = 5.0) -> bool:
    """Send what has been recorded, waiting at most `timeout` seconds.

    Returns whether the server has it all: False if some waits in the spool, or was rejected or
    dropped since the last call.
    """
    with guard:
        process.refresh()
        return process.exporter is None or process.exporter.flush(max(timeout, 0))
    return False
