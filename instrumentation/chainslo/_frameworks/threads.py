"""Carries the current run into threads, which Python starts with an empty context."""

import concurrent.futures
from typing import Any

from chainslo._frameworks.supported import THREADS
from chainslo._tracker import FunctionCall, ambient, current, inside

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
    scope = current()

    def job(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        with inside(scope):
            return function(*args, **kwargs)

    if scope is None:
        return submit(*args, **kwargs)
    # A worker that the pool starts now goes on to serve other runs, so only the job is in this one.
    with inside(None):
        is_pickled = isinstance(pool, _INTERPRETER_POOL)
        return submit(*args, **kwargs) if is_pickled else submit(job, *args, **kwargs)
