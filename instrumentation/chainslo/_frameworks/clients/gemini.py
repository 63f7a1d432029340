"""The `google-genai` client. Its public methods may make several requests, so these are private."""

from typing import Any

from chainslo._frameworks.clients.exchange import client_wrapper, take_result
from chainslo._frameworks.clients.readers import ClientRequest, ResponseReader
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.usage import extras_of
from chainslo._frameworks.supported import GEMINI
from chainslo._tracker import FunctionCall

_OPERATIONS = {
    "_generate_content": "chat",
    "_generate_content_stream": "chat",
    "_embed_content": "embeddings",
    "_generate_images": "generate_media",
    "_generate_videos": "generate_media",
}


class _ContentReader(ResponseReader):
    must_finish, reads_http = True, False

    def read(self, response: Any) -> None:
        self.model = response.model_version or self.model
        self.report = response.usage_metadata or self.report
        self.extras = {**self.extras, **extras_of(response)}
        if reason := field(response.prompt_feedback, "block_reason"):
            self.blocked = self.finish_reason = _word(reason)
        for candidate in (response.candidates or ())[:1]:
            self.add_text(None)
            for part in field(candidate.content, "parts") or ():
                if part.text is None:
                    self.add_other(part)
                elif not part.thought:
                    self.add_text(part.text)
            if candidate.finish_reason:
                self.finish_reason = _word(candidate.finish_reason)

    def read_event(self, event: Any) -> None:
        self.read(event)


class _VectorsReader(ResponseReader):
    """Only Vertex says how many tokens it embedded."""

    reads_http = False

    def read(self, response: Any) -> None:
        counts = (
            field(each.statistics, "token_count") for each in field(response, "embeddings") or ()
        )
        self.report = {"input_tokens": sum(count or 0 for count in counts)}


def _word(reason: Any) -> str:
    return str(getattr(reason, "value", reason))


def _describe(call: FunctionCall) -> tuple[ClientRequest, ResponseReader]:
    operation, config = _OPERATIONS[call.function.__name__], call.kwargs.get("config")
    provider = "vertex_ai" if call.instance.vertexai else "gemini"
    request = ClientRequest(str(call.kwargs["model"]).removeprefix("models/"), provider)
    if operation != "chat":
        return request._replace(operation=operation), _VectorsReader()
    contents = call.kwargs.get("contents")
    request = request._replace(
        prompt=[
            _content(each) for each in (contents if isinstance(contents, list) else [contents])
        ],
        system=field(config, "system_instruction"),
        max_tokens=field(config, "max_output_tokens"),
        tools=field(config, "tools"),
    )
    return request, _ContentReader()


def _content(given: Any) -> Any:
    if isinstance(given, str) or field(given, "parts") is not None:
        return given
    return {"role": "user", "parts": given if isinstance(given, list) else [given]}


for _models, _is_async in (("Models", False), ("AsyncModels", True)):
    for _method, _operation in _OPERATIONS.items():
        GEMINI.replace(
            f"google.genai.models:{_models}.{_method}",
            lost="calls of the google-genai client are not recorded"
            if _operation == "chat"
            else None,
        )(client_wrapper(GEMINI, _describe, take_result, is_async=_is_async))
