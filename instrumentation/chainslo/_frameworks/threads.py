"""Carries the current run into threads, which Python starts with an empty context."""

import concurrent.futures
from typing import Any

from chainslo._frameworks.supported import THREADS
from chainslo._tracker import FunctionCall, Scope, ambient, current

_LOST = "work in other threads is not part of the run"
# A thread pool too, from Python 3.14, but one that must pickle what it is given.
_INTERPRETER_POOL = getattr(concurrent.futures, "InterpreterPoolExecutor", ())


@THREADS.before("threading:Thread.start", lost=_LOST)
def _start_in_run(call: FunctionCall) -> None:
    thread = call.instance
    if (scope := current()) is None or thread.ident is not None:
        return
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


@THREADS.replace("concurrent.futures:ThreadPoolExecutor.submit", lost=_LOST)
def _submit_in_run(submit: Any, pool: Any, args: Any, kwargs: Any) -> Any:
    if (scope := current()) is None:
        return submit(*args, **kwargs)
    if args and not isinstance(pool, _INTERPRETER_POOL):
        args = (_run_in, scope, *args)
    # A worker that the pool starts now goes on to serve other runs, so only the job is in this one.
    return _run_in(None, submit, *args, **kwargs)


def _run_in(scope: Scope | None, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    outer = ambient.set(scope)
    try:
        return function(*args, **kwargs)
    finally:
        ambient.reset(outer)
