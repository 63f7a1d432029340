"""Runs the user's program once, under a plan and within limits."""

import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from chainslo import _launcher
from chainslo._drill.plan import HIT, OVER_BUDGET, PLACES, SPANS, FaultKind, Place, Plan
from chainslo._judging.rules import Rules
from chainslo._prices import PriceList
from chainslo._trials.runs import LocalRun, judge_recording

_LOOK_SECONDS = 0.25
_OUTPUT_LINES = 15
# Written for each try, so that no variable or file of an installed chainslo can arm a fault.
_START_UP = """\
import runpy, sys
sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
try:
    from chainslo._drill.inside import arm
except ImportError as error:
    print("chainslo drill:", sys.executable, "cannot import chainslo:", error, file=sys.stderr)
else:
    arm({folder!r})
    runpy.run_path({autoload!r}, run_name="sitecustomize")
"""


@dataclass(frozen=True)
class TryResult:
    runs: list[LocalRun]
    places: list[Place]
    hit: int | None
    """The span id of the call that got the fault."""
    stopped_by: str
    """The option whose limit ended it, if one did."""
    exit_code: int
    output: str
    """Its last lines."""


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    resume: str | None
    timeout: float
    max_calls: int
    max_cost: float
    rules: Rules
    prices: PriceList

    def attempt(self, fault: str = "", at: str = "") -> TryResult:
        with tempfile.TemporaryDirectory(prefix="chainslo-drill-") as name:
            folder = Path(name)
            (folder / "work").mkdir()
            Plan(self.max_calls, fault, at).write(folder)
            autoload = str(_launcher.AUTOLOAD / "sitecustomize.py")
            start_up = _START_UP.format(folder=name, autoload=autoload)
            (folder / "sitecustomize.py").write_text(start_up, encoding="utf-8")
            code, stopped_by = self._run(self.command, folder)
            if fault == FaultKind.KILL and self.resume and _read(folder / HIT) and not stopped_by:
                code, stopped_by = self._run(["/bin/sh", "-c", self.resume], folder)
            places = (Place(*json.loads(line)) for line in _read(folder / PLACES).splitlines())
            output = _read(folder / "output").decode(errors="replace").splitlines()
            return TryResult(
                self._runs(folder),
                list(dict.fromkeys(places)),
                int(_read(folder / HIT) or 0) or None,
                stopped_by,
                code,
                "\n".join(output[-_OUTPUT_LINES:]),
            )

    def _run(self, command: Sequence[str], folder: Path) -> tuple[int, str]:
        environment = _launcher.with_python_path(folder)
        environment["CHAINSLO_DRILL_DIR"] = str(folder / "work")
        with (folder / "output").open("ab") as output:
            process = subprocess.Popen(
                command,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            stopped_by = self._watch(process, folder)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return process.returncode, "--max-calls" if (folder / OVER_BUDGET).exists() else stopped_by

    def _watch(self, process: subprocess.Popen[bytes], folder: Path) -> str:
        deadline, judged = time.monotonic() + self.timeout, b""
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_LOOK_SECONDS)
                return ""
            if judged != (judged := _read(folder / SPANS)):
                spent = sum(run.facts.cost_usd for run in self._runs(folder))
                if spent > self.max_cost:
                    return "--max-cost"
        return "--timeout"

    def _runs(self, folder: Path) -> list[LocalRun]:
        return judge_recording(_read(folder / SPANS), self.rules, self.prices.rates)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""
