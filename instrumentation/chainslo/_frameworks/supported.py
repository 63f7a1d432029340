"""The frameworks and clients that chainslo records, and the oldest release of each."""

from chainslo._frameworks.kit.adapter import Adapter

__all__ = ["Adapter"]

THREADS = Adapter("threads", "threading")
# LangChain imports this module just before it first looks for callback handlers.
LANGCHAIN = Adapter("langchain", "langchain_core.tracers.context", oldest="langchain-core 0.3")
LANGGRAPH = Adapter("langgraph", "langgraph.pregel", oldest="langgraph 0.6")
CREWAI = Adapter("crewai", "crewai", oldest="crewai 1.6", whole_from="1.15.44")
ADK = Adapter("adk", "google.adk.runners", oldest="google-adk 1.18", whole_from="2.17")
OPENAI_AGENTS = Adapter("openai_agents", "agents", oldest="openai-agents 0.20")
PYDANTIC_AI = Adapter("pydantic_ai", "pydantic_ai", oldest="pydantic-ai-slim 2.31")
AGENT_FRAMEWORK = Adapter("agent_framework", "agent_framework", oldest="agent-framework-core 1.26")
AUTOGEN = Adapter("autogen", "autogen_agentchat", oldest="autogen-agentchat 0.7.5")
SEMANTIC_KERNEL = Adapter("semantic_kernel", "semantic_kernel", oldest="semantic-kernel 1.45")
LANGCHAIN_CLASSIC = Adapter(
    "agent_executor.classic", "langchain_classic.agents", oldest="langchain-classic 1.0"
)
LANGCHAIN_0 = Adapter(
    "agent_executor.before_1", "langchain.agents.initialize", oldest="langchain 0.3"
)
TEMPORAL = Adapter("temporal", "temporalio.worker", oldest="temporalio 1.20")

OPENAI = Adapter("clients.openai", "openai._base_client", oldest="openai 1.0")
ANTHROPIC = Adapter("clients.anthropic", "anthropic._base_client", oldest="anthropic 0.18")
GEMINI = Adapter("clients.gemini", "google.genai.models", oldest="google-genai 1.0")
BEDROCK = Adapter("clients.bedrock", "botocore.client")
LITELLM = Adapter("clients.litellm", "litellm", oldest="litellm 1.0")

CELERY = Adapter("celery", "celery.exceptions")
OPENTELEMETRY = Adapter("opentelemetry", "opentelemetry.sdk.trace")

TOOL_CODE = Adapter("tool_code", "threading", in_production=False)
