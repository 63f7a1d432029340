"""The `AgentExecutor` of langchain-classic."""

from chainslo._frameworks.agent_executor.hooks import hook_executor
from chainslo._frameworks.supported import LANGCHAIN_CLASSIC

hook_executor(LANGCHAIN_CLASSIC, "langchain_classic.agents")
