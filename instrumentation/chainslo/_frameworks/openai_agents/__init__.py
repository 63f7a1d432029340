"""The OpenAI Agents SDK. Its tracing can be off, and its hooks miss errors, so neither is used."""

from chainslo._frameworks.openai_agents import calls, runs

__all__ = ["calls", "runs"]
