"""AutoGen AgentChat, which has no global hook."""

from chainslo._frameworks.autogen import agents, calls, teams

__all__ = ["agents", "calls", "teams"]
