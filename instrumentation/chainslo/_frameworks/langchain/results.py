"""Reads what LangChain's models and tools return."""

from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.messages import essence, without_ids
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of

_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")


class ModelRun(ModelObserver):
    def on_return(self, result: Any) -> None:
        generations = self.read_usage(result)
        details = [_details(each) for each in generations]
        names = (field(each, "model_name", "model") for each in (*details[:1], result.llm_output))
        self.model = next((name for name in names if name and isinstance(name, str)), None)
        replies = [field(each, "message") or _reply(each.text) for each in generations]
        reasons = [reason for each in details if (reason := _finish_reason(each))]
        is_cached = field(_counts(generations), "total_cost") == 0
        self.answer(replies, reasons, replayed=is_cached)

    def read_usage(self, result: Any) -> list[Any]:
        """Take the usage from an `LLMResult`, and return its generations."""
        generations = [generation for group in result.generations for generation in group]
        self.usage = usage_of(_counts(generations) or field(result.llm_output, "token_usage"))
        return generations


def _counts(generations: list[Any]) -> Any:
    # Each of several choices repeats the whole call's usage.
    return field(field(generations[0], "message"), "usage_metadata") if generations else None


def _reply(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


def _details(generation: Any) -> dict[str, Any]:
    metadata = field(field(generation, "message"), "response_metadata")
    return {**(generation.generation_info or {}), **(metadata or {})}


def _finish_reason(details: dict[str, Any]) -> str | None:
    reason = next(filter(None, map(details.get, _FINISH_KEYS)), None)
    # OpenAI's Responses API has no finish reason, only why an answer is incomplete.
    reason = reason or field(details.get("incomplete_details"), "reason")
    return str(getattr(reason, "name", reason)) if reason else None


def is_message(value: Any) -> bool:
    return hasattr(type(value), "pretty_repr") and hasattr(value, "content")


def tool_result(output: Any) -> object:
    """A tool's result, from its message or from the `Command` that it returned."""
    if is_message(output):
        # LangChain makes up ids that start with `lc_`. Any other is part of the tool's own data.
        blocks = output.content if isinstance(output.content, list) else ()
        made_up = all(str(field(block, "id") or "lc_").startswith("lc_") for block in blocks)
        return without_ids(output.content) if made_up else output.content
    if type(output).__name__ == "Command" and isinstance(output.update, dict):
        update = dict(output.update)
        if isinstance(said := update.get("messages"), list):
            update["messages"] = [essence(each) if is_message(each) else each for each in said]
        return {"goto": output.goto, "update": update}
    return output
