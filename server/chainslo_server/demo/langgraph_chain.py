"""A real LangGraph graph of five steps, each of which fails one time in twenty."""

import random
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.graph import START, StateGraph
from langgraph.runtime import Runtime

CHAIN = "support-triage"

_FAILURE_RATE = 0.05
# Each step's tool, and how that tool fails.
_STEPS: dict[str, tuple[str, type[OSError]]] = {
    "read_database": ("query_orders", TimeoutError),
    "create_ticket": ("open_ticket", ConnectionResetError),
    "update_repo": ("push_commit", PermissionError),
    "notify_slack": ("post_to_slack", ConnectionRefusedError),
    "send_summary": ("send_email", TimeoutError),
}


class _State(TypedDict):
    note: str


@dataclass
class _Luck:
    rng: random.Random


class _ScriptedModel(BaseChatModel):
    model: str = "gpt-4o-mini"

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_ls_params(self, *args: Any, **kwargs: Any) -> Any:
        return {"ls_provider": "openai", "ls_model_name": self.model, "ls_model_type": "chat"}

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        prompt = messages[-1].text
        tokens = 900 + 10 * len(prompt)
        answer = AIMessage(
            f"Done: {prompt}",
            usage_metadata={
                "input_tokens": tokens,
                "output_tokens": 150,
                "total_tokens": tokens + 150,
            },
        )
        return ChatResult(generations=[ChatGeneration(message=answer)])


def _node(step: str, tool_name: str, error: type[OSError]) -> Any:
    def act(text: str, works: bool) -> str:
        if not works:
            raise error(f"{tool_name} did not go through")
        return text

    model = _ScriptedModel()
    tool = StructuredTool.from_function(act, name=tool_name, description=step)

    def node(state: _State, runtime: Runtime[_Luck]) -> _State:
        text = model.invoke(f"{step}: {state['note']}").text
        works = runtime.context.rng.random() >= _FAILURE_RATE
        return {"note": tool.invoke({"text": text, "works": works})}

    return node


_builder = StateGraph(_State, context_schema=_Luck)
_builder.add_sequence([(step, _node(step, *tool)) for step, tool in _STEPS.items()])
_builder.add_edge(START, next(iter(_STEPS)))
_graph = _builder.compile(name=CHAIN)


def run_once(rng: random.Random) -> None:
    with suppress(OSError):
        _graph.invoke({"note": f"order {rng.randrange(10_000)} is late"}, context=_Luck(rng))
