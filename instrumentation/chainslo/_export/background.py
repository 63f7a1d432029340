"""chainslo's own threads."""

import contextvars
import threading
from collections.abc import Callable

from opentelemetry import context

_PREFIX = "chainslo-"


def start(name: str, work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        # Keeps our requests out of the app's traces, if it instruments its HTTP clients.
        key = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")
        context.attach(context.set_value(key, True))
        work()

    thread = threading.Thread(target=run, name=_PREFIX + name, daemon=True)
    # An empty context, or the thread would hold on to the run that started it.
    contextvars.Context().run(thread.start)
    return thread


def is_current() -> bool:
    """Whether this is one of them. Under gevent even a signal handler can be in one."""
    return threading.current_thread().name.startswith(_PREFIX)
