from tests.instrumentation.conftest import _loud_faults, _no_faults, start, wire

__all__ = ["_loud_faults", "_no_faults", "start", "wire"]
