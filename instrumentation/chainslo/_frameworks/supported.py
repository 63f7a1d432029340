"""The frameworks that chainslo records, and the oldest release of each that it works with."""

from chainslo._frameworks.kit.adapter import Adapter

__all__ = ["Adapter"]

THREADS = Adapter("threads", "threading")
# LangChain imports this module just before it first looks for callback handlers.
LANGCHAIN = Adapter("langchain", "langchain_core.tracers.context", oldest="langchain-core 0.1")
LANGGRAPH = Adapter("langgraph", "langgraph.pregel", oldest="langgraph 0.2.15")
CREWAI = Adapter("crewai", "crewai", oldest="crewai 1.13")
ADK = Adapter("adk", "google.adk.runners", oldest="google-adk 1.0")
