"""Semantic Kernel. Its filters are per kernel and see no agent or model, so they are not used."""

from chainslo._frameworks.semantic_kernel import calls, runs

__all__ = ["calls", "runs"]
