"""Runs in each Python process of a try, before the program does."""

import functools
import itertools
import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path

from chainslo._drill.plan import HIT, OVER_BUDGET, PLACES, SPANS, FaultKind, Place, Plan, append
from chainslo._export import process
from chainslo._export.span import Span
from chainslo._judging.vocabulary import Attribute, Kind, Outcome
from chainslo._tracker.calls import CallScope
from chainslo._trials.faults import injecting
from chainslo._trials.recorder import Recorder

_for_good = ExitStack()


def arm(folder: str) -> None:
    saboteur = _Saboteur(Path(folder))
    process.stand_in = functools.partial(Recorder, saboteur.keep)
    _for_good.enter_context(injecting(saboteur.choose))


class _Saboteur:
    def __init__(self, folder: Path) -> None:
        self._folder, self._plan = folder, Plan.read(folder)
        self._calls = itertools.count(1)
        self._places: set[Place] = set()

    def choose(self, call: CallScope) -> bool:
        plan, is_tool = self._plan, call.kind is Kind.TOOL
        call.attempt.pulse(force=True)  # From here on, its spans are written as they end.
        if next(self._calls) > plan.most_calls:
            (self._folder / OVER_BUDGET).touch()
            _kill_program()
        place = Place(call.kind, call.name if is_tool else call.path or call.attempt.chain)
        if place not in self._places:
            self._places.add(place)
            append(self._folder / PLACES, json.dumps(place).encode() + b"\n")
        wanted = (
            (FaultKind.TOOL_ERROR, FaultKind.TOOL_OUTAGE) if is_tool else (FaultKind.MODEL_ERROR,)
        )
        if plan.fault not in wanted or plan.at != place.name:
            return False
        return self._is_first(call.span_id) or plan.fault == FaultKind.TOOL_OUTAGE

    def keep(self, span: Span, request: bytes) -> None:
        append(self._folder / SPANS, request)
        said = [span.attributes.get(key) for key in _SUCCESS]
        is_due = said == [Kind.TOOL, self._plan.at, Outcome.COMPLETED, None]
        if is_due and self._plan.fault == FaultKind.KILL and self._is_first(span.span_id):
            _kill_program()

    def _is_first(self, span_id: int) -> bool:
        try:
            with (self._folder / HIT).open("x") as file:
                file.write(str(span_id))
        except FileExistsError:
            return False
        return True


_SUCCESS = (Attribute.KIND, Attribute.TOOL_NAME, Attribute.OUTCOME, Attribute.REPLAYED)


def _kill_program() -> None:
    """All its processes, as when its machine goes. The drill gave them a group of their own."""
    os.killpg(0, signal.SIGKILL)
