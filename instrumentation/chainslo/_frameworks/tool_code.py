"""The places where a tool's own code starts. A fault that is raised there is the tool's error.

Only `chainslo.testing` and `chainslo drill` install these. ADK's adapter, and the others that watch
a tool's body, are at such a place already.
"""

import copy
from typing import Any

from chainslo._frameworks.supported import TOOL_CODE
from chainslo._tracker import FunctionCall, Observer, ToolCall, Visitor, current


def _enter(call: FunctionCall) -> Observer | None:
    return Visitor(tool) if isinstance(tool := current(), ToolCall) else None


for _name in (
    "autogen_core.tools:BaseTool.run",
    "crewai.tools.base_tool:BaseTool.run",
    "crewai.tools.base_tool:BaseTool.arun",
    "crewai.tools.structured_tool:CrewStructuredTool.invoke",
    "crewai.tools.structured_tool:CrewStructuredTool.ainvoke",
    "langchain_core.tools.base:BaseTool._run",
    "langchain_core.tools.base:BaseTool._arun",
    "pydantic_ai.toolsets.function:FunctionToolset.call_tool",
    "pydantic_ai.mcp:MCPToolset.call_tool",
    "semantic_kernel.functions:KernelFunction._invoke_internal",
):
    for _in_subclasses in (False, True):
        TOOL_CODE.observe(_name, in_subclasses=_in_subclasses, lazy=True, lost=None)(_enter)


@TOOL_CODE.replace("agents.tool:_FailureHandlingFunctionToolInvoker.__call__", lazy=True, lost=None)
async def _invoke(function: Any, invoker: Any, args: Any, kwargs: Any) -> Any:
    """The Agents SDK keeps the tool's code in a closure, inside its handler of errors."""

    async def own_code(*given: Any) -> Any:
        call = FunctionCall(invoker._invoke_tool_impl, None, given, {})
        observer = _enter(call)
        return await (observer.make(call) if observer else call.function(*given))

    twin = copy.copy(invoker)
    twin._invoke_tool_impl = own_code
    return await function.__func__(twin, *args, **kwargs)
