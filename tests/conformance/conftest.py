from tests.instrumentation.conftest import _loud_faults, _no_faults, results, start, wire

__all__ = ["_loud_faults", "_no_faults", "results", "start", "wire"]
