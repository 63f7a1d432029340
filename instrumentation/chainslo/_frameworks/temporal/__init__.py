"""Temporal. Workflows are read from outside their sandbox, by what they are told and command."""

from chainslo._frameworks.temporal import activities, sandbox, workflows

__all__ = ["activities", "sandbox", "workflows"]
