"""Reads what LangChain's models and tools return."""

from typing import Any

from langchain_core.messages.ai import add_usage

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.messages import essence, without_ids
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of

_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
# Their providers always end a stream with a finish reason. Other models' may never give one.
_MARK_THEIR_END = ("BaseChatOpenAI", "ChatAnthropic")


class ModelRun(ModelObserver):
    stream: "Chunks | None" = None

    def on_return(self, result: Any) -> None:
        generations = self.read_usage(result)
        details = [_details(each) for each in generations]
        self.model = _model_name(*details[:1], result.llm_output)
        replies = [field(each, "message") or _reply(each.text) for each in generations]
        reasons = [reason for each in details if (reason := finish_reason(each))]
        for each in (result.llm_output, *details[:1], replies[0] if replies else None):
            self.read_extras(each)
        if (stream := self.stream) is not None and len(replies) == 1:
            # LangChain joins the texts of chunks that repeat these.
            self.model = stream.model or self.model
            reasons = [stream.finish_reason] if stream.finish_reason else reasons
        is_cached = field(_counts(generations), "total_cost") == 0
        broke_off = stream is not None and stream.broke_off and not reasons
        self.answer(replies, reasons, replayed=is_cached, broke_off=broke_off)

    def read_usage(self, result: Any) -> list[Any]:
        """Take the usage from an `LLMResult`, and return its generations."""
        generations = [generation for group in result.generations for generation in group]
        self.usage = usage_of(_counts(generations) or field(result.llm_output, "token_usage"))
        self.read_stream()
        return generations

    def read_stream(self) -> None:
        if self.stream is not None and self.stream.counts:
            self.usage, self.model = usage_of(self.stream.counts), self.stream.model


class Chunks:
    """What a stream has said so far."""

    counts: Any = None
    model: str | None = None
    finish_reason: str | None = None

    def __init__(self, model: object) -> None:
        self.broke_off = any(each.__name__ in _MARK_THEIR_END for each in type(model).__mro__)

    def read(self, chunk: Any) -> None:
        if details := _details(chunk):
            self.model = _model_name(details) or self.model
            self.finish_reason = finish_reason(details) or self.finish_reason
        if counts := _counts([chunk]):
            # Some providers send each chunk's share, and some the total so far.
            is_total = 0 < counts["input_tokens"] == field(self.counts, "input_tokens")
            is_last = counts["output_tokens"] and not (chunk.text or is_total)
            self.counts = counts if is_total else add_usage(self.counts, counts)
            self.broke_off &= not is_last
        self.broke_off &= details.get("status") != "completed"


def _model_name(*details: Any) -> str | None:
    names = (field(each, "model_name", "model") for each in details)
    return next((name for name in names if name and isinstance(name, str)), None)


def _counts(generations: list[Any]) -> Any:
    # Each of several choices repeats the whole call's usage.
    return field(field(generations[0], "message"), "usage_metadata") if generations else None


def _reply(text: str) -> dict[str, str]:
    return {"role": "assistant", "content": text}


def _details(generation: Any) -> dict[str, Any]:
    metadata = field(field(generation, "message"), "response_metadata")
    return {**(generation.generation_info or {}), **(metadata or {})}


def finish_reason(details: dict[str, Any]) -> str | None:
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
    if type(output).__name__ == "Command":
        targets = output.goto if isinstance(output.goto, list | tuple) else [output.goto]
        update = dict(output.update) if isinstance(output.update, dict) else output.update
        if isinstance(said := field(update, "messages"), list):
            # Only the last is the tool's own. The others are the history that it passes on.
            own = [essence(each) if is_message(each) else each for each in said[-1:]]
            is_hand_off = output.graph is not None or len(said) > 1
            update = {"messages": own} if is_hand_off else {**update, "messages": own}
        return {"goto": [getattr(each, "node", each) for each in targets], "update": update}
    return output


def is_error_message(output: Any) -> bool:
    """Whether a tool's message, or the one in its `Command`, has the status `error`."""
    said = field(output.update, "messages") if type(output).__name__ == "Command" else [output]
    last = said[-1] if isinstance(said, list) and said else None
    return is_message(last) and field(last, "status") == "error"
