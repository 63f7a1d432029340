"""LangGraph. Callbacks tell of nodes and calls, and its loop tells how a graph ended."""

from chainslo._frameworks.langchain import source
from chainslo._frameworks.langgraph import approvals, errors, nodes  # noqa: F401

source.handler = nodes.GraphHandler()
