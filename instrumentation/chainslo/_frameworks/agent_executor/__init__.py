"""LangChain's `AgentExecutor`, which moved to a package of its own in LangChain 1.0."""
