"""End-to-end reliability for AI agent chains.

Call `instrument()` once, and every run of a supported framework is reported with its outcome.
"""

from chainslo._api import Run, Tool, chain, current_run, step, tool
from chainslo._approval import approval
from chainslo._budget import Budget
from chainslo._errors import BudgetExceeded
from chainslo._feedback import feedback
from chainslo._recording import record_cost, record_model_call
from chainslo._services import headers, joining
from chainslo._setup import flush, instrument, uninstrument

__all__ = [
    "Budget",
    "BudgetExceeded",
    "Run",
    "Tool",
    "approval",
    "chain",
    "current_run",
    "feedback",
    "flush",
    "headers",
    "instrument",
    "joining",
    "record_cost",
    "record_model_call",
    "step",
    "tool",
    "uninstrument",
]
