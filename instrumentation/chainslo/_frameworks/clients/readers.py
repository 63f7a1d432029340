"""What a call of a provider's client asks, and what its response has said so far."""

from typing import Any, NamedTuple

from chainslo._frameworks.kit.usage import extras_of, usage_of
from chainslo._judging.usage import Extras
from chainslo._tracker import Failure, Usage
from chainslo._tracker.error_codes import as_code


class ClientRequest(NamedTuple):
    model: str | None
    provider: str | None
    prompt: Any = None
    system: object = None
    operation: str = "chat"
    max_tokens: object = None
    tools: Any = ()
    base_url: object = None


class ResponseReader:
    """By itself it reads only usage. Subclasses read a provider's replies too."""

    model: str | None = None
    finish_reason: str | None = None
    blocked: str | None = None
    failure: Failure | None = None
    """An error that came inside a stream."""
    is_whole = is_replayed = False
    must_finish = False
    """The provider ends every stream with a finish reason."""
    reads_http = True
    reads_replies = False
    report: Any = None

    def __init__(self) -> None:
        self.extras: Extras = {}
        self.replies: list[Any] = []
        self._texts: list[str] = []
        self._calls: dict[object, dict[str, str]] = {}
        self._others: list[Any] = []
        self._is_streamed = False

    def read(self, response: Any) -> None:
        """A whole response."""
        self.read_usage(response)

    def read_event(self, event: Any) -> None:
        """One event of a stream."""
        self.read_usage(event)

    def read_usage(self, response: dict[str, Any]) -> None:
        # A stream gives the total so far, so the last stands.
        self.report = response.get("usage") or self.report
        self.model = response.get("model") or self.model
        if self.report and (extras := extras_of(response)):
            self.extras = {**self.extras, **extras}

    def usage(self) -> Usage | None:
        return usage_of(self.report)

    def add_text(self, text: str | None) -> None:
        self._is_streamed = True
        if text:
            self._texts.append(text)

    def add_call(self, index: object, name: str | None, arguments: str | None) -> None:
        call = self._calls.setdefault(index, {"name": "", "arguments": ""})
        call["name"] = name or call["name"]
        call["arguments"] += arguments or ""

    def add_other(self, part: Any) -> None:
        self._others.append(part)

    def final_replies(self) -> list[Any]:
        if self.replies or not (self._is_streamed or self._calls or self._others):
            return self.replies
        calls = [{"function": call} for call in self._calls.values()]
        content = ["".join(self._texts), *self._others]
        return [{"role": "assistant", "content": content, "tool_calls": calls or None}]

    def fail(self, error: Any) -> None:
        said = error if isinstance(error, dict) else {"message": error}
        code = said.get("code") or said.get("type")
        self.failure = Failure("APIError", said.get("message"), code=as_code(code))
