"""The `AgentExecutor` of LangChain 0.3."""

from chainslo._frameworks.agent_executor.hooks import hook_executor
from chainslo._frameworks.supported import LANGCHAIN_0

hook_executor(LANGCHAIN_0, "langchain.agents")
