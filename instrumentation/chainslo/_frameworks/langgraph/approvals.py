"""The decisions that LangChain's `HumanInTheLoopMiddleware` reads on a resume."""

from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.supported import LANGGRAPH
from chainslo._tracker import FunctionCall, current
from chainslo._tracker.approvals import record_approval

_MODULE = "langchain.agents.middleware.human_in_the_loop"


def _record(decision: Any, asked: Any, call_id: str | None) -> None:
    action = decision["edited_action"] if decision["type"] == "edit" else asked
    approved = decision["type"] in ("approve", "edit")
    record_approval(current(), action["name"], action["args"], approved, call_id)


@LANGGRAPH.after(
    f"{_MODULE}:HumanInTheLoopMiddleware._process_decision",
    lazy=True,
    lost="approvals are not recorded",
)
def _read_one_of_a_batch(call: FunctionCall, result: object) -> None:
    asked = call.argument(1, "tool_call")
    _record(call.argument(0, "decision"), asked, asked.get("id"))


@LANGGRAPH.after(f"{_MODULE}:interrupt", lazy=True, lost=None)
def _read_per_call(call: FunctionCall, decision: Any) -> None:
    if field(asked := call.argument(0, "value"), "type") == "tool_approval":
        _record(decision, asked, asked["tool_call_id"])
