"""Pydantic AI. It has no global hook, and `Agent.instrument_all()` is the user's to set."""

from chainslo._frameworks.pydantic_ai import calls, runs

__all__ = ["calls", "runs"]
