"""Microsoft Agent Framework. Its middleware is per object and misses executors, so is not used."""

from chainslo._frameworks.agent_framework import agents, calls, workflows

__all__ = ["agents", "calls", "workflows"]
