"""The exceptions that LangGraph and LangChain use for something other than failure."""

import sys

from chainslo._frameworks.kit.fields import class_names
from chainslo._frameworks.langgraph.names import visible_name
from chainslo._frameworks.supported import LANGGRAPH
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Meaning

_MEANINGS = {
    "GraphInterrupt": Meaning(Outcome.WAITING),
    # The answer to a pause was turned down, so the run is still paused.
    "UnknownInterruptError": Meaning(Outcome.WAITING),
    "ParentCommand": Meaning(Outcome.COMPLETED),
    "GraphDrained": Meaning(Outcome.CANCELLED),
    "GraphRecursionError": Meaning(Outcome.LIMITED, "recursion_limit"),
    "ModelCallLimitExceededError": Meaning(Outcome.LIMITED, "model_call_limit"),
    "ToolCallLimitExceededError": Meaning(Outcome.LIMITED, "tool_call_limit"),
}


@LANGGRAPH.classify
def _classify(error: BaseException) -> Meaning | None:
    # Nothing is imported here: the error may be leaving a sandbox that forbids it.
    is_invalid_resume = getattr(sys.modules.get("langgraph.errors"), "is_invalid_resume", None)
    if is_invalid_resume and is_invalid_resume(error):
        return Meaning(Outcome.WAITING)
    for kind in class_names(error, "langgraph.", "langchain."):
        node = visible_name(str(getattr(error, "node", ""))) or None
        if kind == "NodeTimeoutError":
            return Meaning(Outcome.LIMITED, "timeout", node)
        if kind == "NodeCancelledError":
            return Meaning(Outcome.FAILED, at=node)
        if kind in _MEANINGS:
            return _MEANINGS[kind]
    return None
