"""Flushes when SIGTERM or SIGHUP is about to end the process, then lets that signal end it.

A signal is caught only while its action is the default one, and only from the first run on. A
plain Python handler would not do, for three reasons:

- It runs only when the main thread is back from C code, and only that thread can install it. So
  `faulthandler` catches the signal, in C, and writes to a socket that a thread of ours reads. The
  Python handler only keeps the main thread from going on with the program.
- Programs look at the previous handler to decide what theirs should do. So `signal.signal()` and
  `signal.getsignal()` are wrapped to show ours as `SIG_DFL`.
- Programs put `SIG_DFL` back and raise the signal again, as uvicorn does. The wrapper sees that.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import ctypes
import faulthandler
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from chainslo._export import background, patching

_NUMBERS = (signal.SIGTERM, signal.SIGHUP)
# Whatever hangs, the process dies this long after the signal.
_DEADLINE_SECONDS = 5.0
_POLL_SECONDS = 0.005

# The kernel's action, as an address or None for the default. These work from any thread.
_get_action = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_action = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    ("PyOS_setsig", ctypes.pythonapi)
)
# What the functions of `signal` call, even where they were imported by name before we came.
_get_handler, _set_handler = _signal.getsignal, _signal.signal

_forking = threading.local()


class Signals:
    """`flush` runs on a thread of its own. `holds_lock` says if it would wait for the caller."""

    def __init__(self, flush: Callable[[], None], holds_lock: Callable[[], bool]) -> None:
        self._traps: dict[int, _Trap] = {n: _Trap(n, flush, holds_lock) for n in _NUMBERS}
        self._undo = [
            patching.wrap(_signal, "signal", self._set),
            patching.wrap(_signal, "getsignal", lambda get, number: _as_shown(get(number))),
        ]

    def catch(self) -> None:
        # The kernel ignores these signals for a container's first process, so that one lives on.
        if os.getpid() != 1:
            for trap in self._traps.values():
                trap.start()

    def before_fork(self) -> None:
        """Until the child has called `after_fork()`, its signals would reach our watchers."""
        if caught := {number for number, trap in self._traps.items() if trap.is_armed}:
            _forking.blocked = caught - signal.pthread_sigmask(signal.SIG_BLOCK, ())
            signal.pthread_sigmask(signal.SIG_BLOCK, caught)

    def after_fork(self) -> None:
        for trap in self._traps.values():
            trap.after_fork()

    def remove(self) -> None:
        for undo in self._undo:
            undo()
        for trap in self._traps.values():
            trap.remove()

    def _set(self, set_handler: Callable[[int, Any], Any], number: int, handler: Any) -> Any:
        if (trap := self._traps.get(number)) is None:
            return set_handler(number, handler)
        with trap.lock:
            trap.disarm()
            try:
                return _as_shown(set_handler(number, handler))
            finally:
                trap.arm()


class _Trap:
    """Catches one signal. The object itself is the Python handler."""

    def __init__(
        self, number: int, flush: Callable[[], None], holds_lock: Callable[[], bool]
    ) -> None:
        self.lock = threading.RLock()
        self._number, self._flush, self._holds_lock = number, flush, holds_lock
        self._sockets: tuple[socket.socket, ...] = ()
        self._python_action: int | None = None
        self._our_action: int | None = None
        self.arm()

    @property
    def is_armed(self) -> bool:
        return self._our_action is not None and _get_action(self._number) == self._our_action

    def start(self) -> None:
        with self.lock:
            if self._sockets:
                return
            reader, writer = socket.socketpair()
            reader.settimeout(None)
            writer.setblocking(False)
            self._watcher = background.start("signal", lambda: self._watch(reader))
            self._sockets = (reader, writer)
            self.arm()

    def arm(self) -> None:
        """Do as much as this thread can, unless the program has an action of its own."""
        number = self._number
        if _get_action(number) or _as_shown(_get_handler(number)) != signal.SIG_DFL:
            return
        with suppress(ValueError):  # this is not the main thread
            _set_handler(number, self)
            # Python now knows the handler, but the kernel does not until there is a watcher.
            self._python_action = _set_action(number, None)
        if self._sockets:
            has_handler = _get_handler(number) is self
            faulthandler.unregister(number)
            _set_action(number, self._python_action if has_handler else None)
            faulthandler.register(number, self._sockets[1].fileno(), False, chain=has_handler)
            self._our_action = _get_action(number)

    def disarm(self) -> None:
        if self.is_armed:
            faulthandler.unregister(self._number)
            _set_action(self._number, None)
        self._our_action = None

    def after_fork(self) -> None:
        """The watcher stayed in the parent, which must not die of its child's signal."""
        self.lock = threading.RLock()
        self.disarm()
        self._close()

    def remove(self) -> None:
        with self.lock:
            self.disarm()
            if not _get_action(self._number) and _get_handler(self._number) is self:
                with suppress(ValueError):
                    _set_handler(self._number, _signal.SIG_DFL)
            if self._sockets:
                with suppress(OSError):
                    self._sockets[1].shutdown(socket.SHUT_WR)
                # If the signal has come, the process ends here, and not with its own exit code.
                self._watcher.join(_DEADLINE_SECONDS)
                self._close()

    def _close(self) -> None:
        sockets, self._sockets = self._sockets, ()
        for each in sockets:
            with suppress(OSError):
                each.close()

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # The program must go no further, but the flush may need what this thread is in the middle
        # of. The watcher then calls again.
        if self._sockets and (self._holds_lock() or _is_logging(frame) or background.is_current()):
            return
        # Under gevent this can run in the event loop, which refuses to sleep.
        with suppress(Exception):
            if self._sockets:
                with suppress(OSError):
                    self._sockets[1].send(b"!")
                time.sleep(_DEADLINE_SECONDS)
            self._die()

    def _watch(self, reader: socket.socket) -> None:
        with suppress(OSError):
            if reader.recv(1):
                self._flush_and_die()
        # The program may have closed every file, ours too.
        self.disarm()

    def _flush_and_die(self) -> None:
        try:
            deadline = time.monotonic() + _DEADLINE_SECONDS
            flusher = background.start("last-flush", self._flush)
            while flusher.is_alive() and time.monotonic() < deadline:
                if _get_handler(self._number) is self:
                    _thread.interrupt_main(signal.Signals(self._number))
                flusher.join(_POLL_SECONDS)
        finally:
            self._die()

    def _die(self) -> None:
        _set_action(self._number, None)
        os.kill(os.getpid(), self._number)


def unblock() -> None:
    """Undo `Signals.before_fork()`, in the parent and in the child."""
    if blocked := vars(_forking).pop("blocked", None):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)


def _is_logging(frame: FrameType | None) -> bool:
    """The HTTP client logs too, and would wait for the handler's lock."""
    return any(
        each.f_globals.get("__name__") == "logging" for each, _ in traceback.walk_stack(frame)
    )


def _as_shown(handler: Any) -> Any:
    return _signal.SIG_DFL if isinstance(handler, _Trap) else handler
