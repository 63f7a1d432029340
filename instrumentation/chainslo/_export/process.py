"""The process's one exporter, and what happens to it at the first run, at fork and at the end."""

import atexit
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from chainslo._guard import guard
from chainslo._settings import Settings

if TYPE_CHECKING:
    from chainslo._export.exporter import Exporter
    from chainslo._export.signals import Signals

exporter: "Exporter | None" = None
"""None until `instrument()`, and after `uninstrument()`."""

forks = 0
"""How many forks lie behind this process. An attempt from before the last one is the parent's."""

is_replayable: Callable[[], bool] | None = None
"""Whether the running code is a durable workflow's, which runs again at each replay."""

stand_in: "Callable[[Settings], Exporter] | None" = None
"""Makes the exporters under `chainslo.testing` and `chainslo drill`, where nothing is sent."""

# Replaced exporters live on until their open attempts end.
_exporters: weakref.WeakSet["Exporter"] = weakref.WeakSet()
_lock = threading.RLock()
_reread: Callable[[], Settings | None] | None = None
_awaits_first_run = False
_is_exiting = False
_hooks: ExitStack | None = None
_signals: "Signals | None" = None


def start(settings: Settings, reread: Callable[[], Settings | None]) -> None:
    """`reread` gives the settings again at the first run, or None if chainslo is off by then."""
    global _reread, _awaits_first_run
    with _lock:
        if exporter is not None and exporter.settings != settings:
            exporter.flush_briefly()
        _use(settings)
        _reread, _awaits_first_run = reread, True
        if _hooks is None:
            _hook_process()


def stop() -> None:
    global _reread
    with _lock:
        _reread = None
        if exporter is not None:
            exporter.flush_briefly()
        _use(None)


def exporter_for_run() -> "Exporter | None":
    global _reread, _awaits_first_run
    if is_replayable and is_replayable():
        return None
    if _awaits_first_run:
        with _lock, guard:
            try:
                refresh()
                _catch_signals()
            finally:
                _reread, _awaits_first_run = None, False
    return exporter


def refresh() -> None:
    """Until the first run, take in variables that the program has set, as by `load_dotenv()`."""
    if _reread is None:
        return
    with _lock:
        earlier = exporter
        if _reread is not None:
            _use(_reread())
        # A hook can break at import, before the program has said where its server is.
        if earlier is not None and exporter is not None and exporter is not earlier:
            for attributes in earlier.health_reports:
                exporter.report_health(attributes)


def flushes_on_return(settings: Settings) -> bool:
    """Whether this process may get no time to send once a run has returned."""
    if settings.flush_on_return is not None:
        return settings.flush_on_return
    # After `uninstrument()` nothing flushes at exit.
    return _is_exiting or _hooks is None or _is_pool_worker() or "celery.apps.worker" in sys.modules


def _is_pool_worker() -> bool:
    module = sys.modules.get("multiprocessing.process")
    return module is not None and module.current_process().daemon


def _use(settings: Settings | None) -> None:
    # Only now, so that `import chainslo` costs a program that has it turned off next to nothing.
    from chainslo._export.exporter import Exporter

    global exporter, _hooks, _signals
    earlier = exporter
    if earlier is not None and earlier.settings == settings:
        return
    exporter = None if settings is None else (stand_in or Exporter)(settings)
    if earlier is not None:
        earlier.retire()
    if exporter is not None:
        _exporters.add(exporter)
    elif _hooks is not None:
        hooks, _hooks, _signals = _hooks, None, None
        hooks.close()


def _hook_process() -> None:
    from chainslo._export import patching

    global _hooks, _signals
    _hooks = ExitStack()
    atexit.register(_at_exit)
    _hooks.callback(atexit.unregister, _at_exit)
    # Forked children of multiprocessing and of job queues leave this way, which skips `atexit`.
    _hooks.callback(patching.wrap(os, "_exit", _flush_and_exit))
    if sys.platform != "win32":
        _hook_fork()
        with guard:
            from chainslo._export.signals import Signals

            _signals = Signals(functools.partial(_last_flush, cancel=True), _holds_lock)
            _hooks.callback(_signals.remove)


@functools.cache
def _hook_fork() -> None:
    """Once, since Python cannot remove these. After `uninstrument()` they have nothing to do."""
    os.register_at_fork(after_in_child=_after_fork)
    with guard:
        from chainslo._export.signals import unblock

        os.register_at_fork(
            before=lambda: _signals.before_fork() if _signals else None,
            after_in_parent=unblock,
            after_in_child=unblock,
        )


def _catch_signals() -> None:
    if _signals is None or exporter is None or _is_exiting:
        return
    # `Pool.terminate()` waits for ever for a worker that is stuck in C code with the interpreter
    # lock, unless the kernel ends it. Such a worker has sent each run before it returned.
    if not (_is_pool_worker() and flushes_on_return(exporter.settings)):
        with suppress(RuntimeError):  # no more threads can be started
            _signals.catch()


def _holds_lock() -> bool:
    return any(each.holds_lock() for each in list(_exporters))


def _last_flush(*, cancel: bool) -> None:
    global _is_exiting
    _is_exiting = True
    for each in list(_exporters):
        with guard:
            each.flush_at_end(cancel=cancel)


def _at_exit(*, cancel: bool = False) -> None:
    """Open runs stay open by default: the app's own exit handlers may yet finish them."""
    with guard:
        if exporter is not None and exporter.health_reports:
            refresh()
    _last_flush(cancel=cancel)
    if _signals is not None:
        _signals.remove()


def _flush_and_exit(exit_now: Callable[[int], None], status: int) -> None:
    try:
        _at_exit(cancel=True)
    finally:
        exit_now(status)


def _after_fork() -> None:
    global forks, _lock, _awaits_first_run
    forks += 1
    _lock, _awaits_first_run = threading.RLock(), True
    _exporters.clear()
    with guard:
        if _signals is not None:
            _signals.after_fork()
        if exporter is not None:
            exporter.reset()
            _exporters.add(exporter)
