"""Keeps the runs of a test in its own process."""

import functools
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from chainslo import _setup
from chainslo._export.span import Span
from chainslo._trials.config import rules_and_prices
from chainslo._trials.recorder import Recorder
from chainslo._trials.runs import judge_recording
from chainslo.testing._recorded_run import RecordedRun

Config = str | os.PathLike[str] | None

_open: list["Runs"] = []


class Runs:
    """Call it for the runs so far, oldest first. `config` names a `chainslo.yaml` to judge by."""

    __module__ = "chainslo.testing"

    def __init__(self, config: Config) -> None:
        self._requests: list[bytes] = []
        self._judging = rules_and_prices(config)

    def __call__(self, config: Config = None) -> list[RecordedRun]:
        """A `config` holds for later calls too."""
        if config is not None:
            self._judging = rules_and_prices(config)
        if self in _open:
            _setup.flush()
        rules, prices = self._judging
        runs = judge_recording(b"".join(self._requests), rules, prices.rates)
        return list(map(RecordedRun, runs))


@contextmanager
def recording(config: Config = None) -> Iterator[Runs]:
    """Record runs here, and send none. It is what the `chainslo_runs` fixture is made of."""
    runs = Runs(config)
    with ExitStack() as stack:
        if not _open:
            stack.enter_context(_setup.diverted(functools.partial(Recorder, _keep)))
        _open.append(runs)
        stack.callback(_open.remove, runs)
        stack.callback(_setup.flush)
        yield runs


def _keep(span: Span, request: bytes) -> None:
    for runs in list(_open):
        runs._requests.append(request)
