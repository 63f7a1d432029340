"""The exceptions that LangGraph and LangChain use for something other than failure."""

from chainslo._frameworks.hooks import Hooks
from chainslo._frameworks.langgraph.names import visible_name
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Meaning

# By name, since each release has a different few of them.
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


def install(hooks: Hooks) -> None:
    from langgraph import errors

    is_invalid_resume = getattr(errors, "is_invalid_resume", lambda error: False)

    def classify(error: BaseException) -> Meaning | None:
        if is_invalid_resume(error):
            return Meaning(Outcome.WAITING)
        for kind in type(error).__mro__:
            if kind.__module__.startswith(("langgraph.", "langchain.")):
                node = visible_name(str(getattr(error, "node", ""))) or None
                if kind.__name__ == "NodeTimeoutError":
                    return Meaning(Outcome.LIMITED, "timeout", node)
                if kind.__name__ == "NodeCancelledError":
                    return Meaning(Outcome.FAILED, at=node)
                if kind.__name__ in _MEANINGS:
                    return _MEANINGS[kind.__name__]
        return None

    hooks.classify(classify)
