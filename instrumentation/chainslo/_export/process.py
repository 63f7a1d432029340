"""The process's one exporter, and what happens to it at fork and at exit."""

import atexit
import os
import signal
import sys
import weakref
from typing import TYPE_CHECKING, NoReturn

from chainslo._guard import guard
from chainslo._settings import Settings

if TYPE_CHECKING:
    from chainslo._export.exporter import Exporter

# Platforms that freeze or stop a process as soon as it has answered.
_SERVERLESS_VARIABLES = (
    "AWS_LAMBDA_FUNCTION_NAME",
    "K_SERVICE",
    "FUNCTION_TARGET",
    "FUNCTIONS_WORKER_RUNTIME",
    "VERCEL",
)

exporter: "Exporter | None" = None
"""None until `instrument()`, and after `uninstrument()`."""

forks = 0
"""How many forks lie behind this process. An attempt from before the last one is the parent's."""

# Replaced exporters live on until their open attempts end.
_exporters: weakref.WeakSet["Exporter"] = weakref.WeakSet()
_os_exit = os._exit
_raise_signal = signal.raise_signal
_hooked = False
_is_fleeting = False


def start(settings: Settings) -> None:
    # Only now, so that `import chainslo` costs a program that has it turned off next to nothing.
    from chainslo._export.exporter import Exporter

    global exporter
    if exporter is not None and exporter.settings == settings:
        return
    stop()
    exporter = Exporter(settings)
    _exporters.add(exporter)
    _hook_process()


def stop() -> None:
    global exporter
    stopped, exporter = exporter, None
    if stopped is not None:
        stopped.flush_briefly()
        stopped.retire()


def flushes_on_return(settings: Settings) -> bool:
    """Whether this process may get no time to send once a run has returned."""
    if settings.flush_on_return is not None:
        return settings.flush_on_return
    return _is_fleeting or _is_pool_worker()


def _is_pool_worker() -> bool:
    # Pools end their workers, which are daemons, with a signal. Celery's pool is billiard.
    for name in ("multiprocessing.process", "billiard.process"):
        module = sys.modules.get(name)
        if module is not None and module.current_process().daemon:
            return True
    return "celery.apps.worker" in sys.modules


def _hook_process() -> None:
    global _hooked, _os_exit, _raise_signal, _is_fleeting
    _is_fleeting = any(name in os.environ for name in _SERVERLESS_VARIABLES)
    if _hooked:
        return
    _hooked = True
    atexit.register(_flush_at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_after_fork)
    # Forked children of multiprocessing and of job queues leave this way, which skips `atexit`.
    _os_exit, os._exit = os._exit, _flush_and_exit
    # So does uvicorn: it finishes its last requests, then raises the SIGTERM that it caught.
    _raise_signal, signal.raise_signal = signal.raise_signal, _flush_and_raise


def _flush_at_exit() -> None:
    # The app's own exit handlers may still run something.
    global _is_fleeting
    _is_fleeting = True
    for each in list(_exporters):
        with guard:
            each.flush_briefly(exiting=True)


def _flush_and_exit(status: int) -> NoReturn:
    try:
        _flush_at_exit()
    finally:
        _os_exit(status)


def _flush_and_raise(number: int, /) -> None:
    if number == signal.SIGTERM and signal.getsignal(number) is signal.SIG_DFL:
        _flush_at_exit()
    _raise_signal(number)


def _after_fork() -> None:
    global forks
    forks += 1
    _exporters.clear()
    if exporter is not None:
        with guard:
            exporter.reset()
            _exporters.add(exporter)
