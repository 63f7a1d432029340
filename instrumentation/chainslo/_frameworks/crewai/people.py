"""The places where CrewAI blocks until a person answers."""

from chainslo._frameworks.kit.people import wait_for_person
from chainslo._frameworks.supported import CREWAI

CREWAI.observe(
    "crewai:Flow.ask",
    "crewai:Flow._request_human_feedback",
    "crewai.flow.async_feedback.providers:ConsoleProvider.request_feedback",
    "crewai.core.providers.human_input:SyncHumanInputProvider._prompt_input",
    "crewai.core.providers.human_input:SyncHumanInputProvider._prompt_input_async",
    "crewai.hooks.llm_hooks:LLMCallHookContext.request_human_input",
    "crewai.hooks.tool_hooks:ToolCallHookContext.request_human_input",
    lost="a run that waits at the console may be abandoned as stalled",
)(wait_for_person)
