"""The frameworks and clients that chainslo records, and the oldest release of each."""

from chainslo._frameworks.kit.adapter import Adapter

__all__ = ["Adapter"]

THREADS = Adapter("threads", "threading")
# LangChain imports this module just before it first looks for callback handlers.
LANGCHAIN = Adapter("langchain", "langchain_core.tracers.context", oldest="langchain-core 0.1")
LANGGRAPH = Adapter("langgraph", "langgraph.pregel", oldest="langgraph 0.2.15")
CREWAI = Adapter("crewai", "crewai", oldest="crewai 1.13")
ADK = Adapter("adk", "google.adk.runners", oldest="google-adk 1.0")

OPENAI = Adapter("clients.openai", "openai._base_client", oldest="openai 1.0")
ANTHROPIC = Adapter("clients.anthropic", "anthropic._base_client", oldest="anthropic 0.18")
GEMINI = Adapter("clients.gemini", "google.genai.models", oldest="google-genai 1.0")
BEDROCK = Adapter("clients.bedrock", "botocore.client")
LITELLM = Adapter("clients.litellm", "litellm", oldest="litellm 1.0")

CELERY = Adapter("celery", "celery.exceptions")
OPENTELEMETRY = Adapter("opentelemetry", "opentelemetry.sdk.trace")
