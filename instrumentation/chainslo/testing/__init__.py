"""Test an agent against faults, with no server. The `chainslo_runs` fixture gives its runs."""

from chainslo._trials.faults import InjectedFault
from chainslo.testing._failures import Fault, fail_model, fail_tool
from chainslo.testing._recorded_run import RecordedRun
from chainslo.testing._recording import Runs, recording

__all__ = ["Fault", "InjectedFault", "RecordedRun", "Runs", "fail_model", "fail_tool", "recording"]
