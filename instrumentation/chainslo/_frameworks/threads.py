"""Carries the current run into threads, which Python starts with an empty context."""

from collections.abc import Callable
from threading import Thread
from typing import Any

from chainslo._frameworks.hooks import Hooks
from chainslo._tracker import Scope, ambient, current, inside

_LOST = "work in other threads is not part of the run"


def install(hooks: Hooks) -> None:
    hooks.wrap("threading:Thread.start", _wrap_start, lost=_LOST)
    hooks.wrap("concurrent.futures:ThreadPoolExecutor.submit", _wrap_submit, lost=_LOST)


def _wrap_start(start: Callable[[Thread], None]) -> Callable[..., None]:
    def start_in_run(thread: Thread) -> None:
        if (scope := current()) is not None and thread.ident is None and not _is_worker(thread):
            _run_inside(thread, scope)
        start(thread)

    return start_in_run


def _is_worker(thread: Thread) -> bool:
    """A pool's worker goes on to serve other runs, so each job brings its own."""
    module = getattr(getattr(thread, "_target", None), "__module__", None)
    return module == "concurrent.futures.thread"


def _run_inside(thread: Thread, scope: Scope) -> None:
    run, own = thread.run, vars(thread).get("run")

    def run_in_scope() -> None:
        # Undo the override first: it is a cycle, which would keep the thread's objects alive.
        if vars(thread).get("run") is run_in_scope:
            del vars(thread)["run"]
            if own is not None:
                vars(thread)["run"] = own
        ambient.set(scope)
        run()

    vars(thread)["run"] = run_in_scope


def _wrap_submit(submit: Callable[..., Any]) -> Callable[..., Any]:
    def submit_in_run(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # An interpreter pool is a thread pool too, but must pickle what it is given.
        if (scope := current()) is None or type(pool).__name__ == "InterpreterPoolExecutor":
            return submit(pool, function, *args, **kwargs)

        def work(*args: Any, **kwargs: Any) -> Any:
            with inside(scope):
                return function(*args, **kwargs)

        return submit(pool, work, *args, **kwargs)

    return submit_in_run
