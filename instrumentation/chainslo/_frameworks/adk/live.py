"""The model calls of a live session, which has one connection. Each turn of the model is a call."""

import time
import weakref
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from chainslo._frameworks.adk.frames import Frame
from chainslo._frameworks.adk.models import provider_of
from chainslo._frameworks.adk.structure import kinds_of
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.models import ModelObserver
from chainslo._frameworks.kit.usage import usage_of
from chainslo._frameworks.supported import ADK
from chainslo._tracker import Scope, current


class _ModelTurn(ModelObserver):
    is_over = False

    def __init__(self, parent: Scope, model: str | None, provider: str | None) -> None:
        super().__init__(parent, model, provider, (), operation="generate_content")
        self.scope.ends_itself = True  # when the connection closes, which is after a hang-up
        self._parts: list[Any] = []
        self._reports: dict[object, Any] = {}

    def on_item(self, item: Any) -> None:
        if report := item.usage_metadata:
            # After a tool's result the model reads a longer prompt, which is billed anew.
            self._reports[report.prompt_token_count] = report
            self.usage = usage_of(*self._reports.values())
        if not item.partial and _is_output(item):
            self._parts += [
                part for part in field(item.content, "parts") or () if not part.inline_data
            ]
        if item.turn_complete and not self.is_over:
            self.is_over, self.scope.finished_at = True, time.time_ns()

    def on_return(self, result: Any) -> None:
        self.answer([{"role": "model", "parts": self._parts}] if self._parts else [])


class _Conversation:
    """One agent's turns. ADK reads each with a new `receive()`, and its usage may come after it."""

    _turn: _ModelTurn | None = None
    _last: object = None

    def read(self, connection: Any, frame: Frame, response: Any) -> None:
        if response is self._last:  # a connection that wraps another has passed it on
            return
        self._last = response
        if self._turn and self._turn.is_over and _is_output(response):
            self.end()
        if self._turn is None and (_is_output(response) or response.usage_metadata):
            llm = frame.node.canonical_live_model
            model = response.model_version or llm.model
            is_vertex = field(field(connection, "_api_backend"), "value") == "VERTEX_AI"
            provider = "vertex_ai" if is_vertex else provider_of(llm, model)
            self._turn = _ModelTurn(frame.scope, model, provider)
        if (turn := self._turn) is not None:
            turn.on_item(response)
            if turn.is_over and turn.usage:
                self.end()

    def end(self, error: BaseException | None = None) -> None:
        turn, self._turn = self._turn, None
        if turn is not None:
            is_cut_short = (
                isinstance(error, Exception) and not turn.is_over and not _is_close(error)
            )
            turn.on_error(error) if error and is_cut_short else turn.on_return(None)


_conversations: weakref.WeakKeyDictionary[Frame, _Conversation] = weakref.WeakKeyDictionary()


def _is_output(response: Any) -> bool:
    is_models = response.content is not None and response.content.role != "user"
    return is_models or response.output_transcription is not None


def _is_close(error: BaseException) -> bool:
    return type(error).__name__ == "ConnectionClosedOK" or field(error, "code") == 1000


@ADK.replace(
    "google.adk.models.base_llm_connection:BaseLlmConnection.receive",
    in_subclasses=True,
    lost="the model calls of live sessions are not recorded",
)
def _receive(receive: Any, connection: Any, args: Any, kwargs: Any) -> Any:
    responses, frame = receive(*args, **kwargs), Frame.around(current())
    # A cascade turns speech into text for an ordinary model, whose calls are counted already.
    if (
        frame is None
        or "LlmAgent" not in frame.kinds
        or "CascadeLiveConnection" in kinds_of(connection)
    ):
        return responses
    return _followed(responses, connection, frame)


async def _followed(responses: Any, connection: Any, frame: Frame) -> AsyncGenerator[Any, None]:
    conversation, has_any = _conversations.setdefault(frame, _Conversation()), False
    try:
        async with aclosing(responses):
            async for response in responses:
                has_any = True
                ADK.run(conversation.read, connection, frame, response)
                yield response
    except BaseException as error:
        ADK.run(conversation.end, error)
        raise
    if not has_any:  # which is how a connection says that it has closed
        ADK.run(conversation.end)
