"""The `openai` client, whichever provider it is pointed at."""

from chainslo._frameworks.clients.http import body_of, hook_base_client
from chainslo._frameworks.clients.openai_shapes import ChatReader, ResponsesReader, as_messages
from chainslo._frameworks.clients.readers import ClientRequest, ResponseReader
from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.supported import OPENAI
from chainslo._tracker import FunctionCall, Usage

# These are billed, and give no reply that could be a run's answer.
_OTHER_PATHS = {
    "/embeddings": "embeddings",
    "/responses/compact": "compact",
    "/batches": "batch",
    "/images/generations": "generate_media",
    "/images/edits": "generate_media",
    "/images/variations": "generate_media",
    "/audio/speech": "generate_media",
    "/videos": "generate_media",
    "/audio/transcriptions": "transcribe",
    "/audio/translations": "transcribe",
}


class _SpeechReader(ResponseReader):
    def __init__(self, text: str) -> None:
        super().__init__()
        self._characters = len(text)

    def usage(self) -> Usage | None:
        return super().usage() or Usage(extras={"input_characters": self._characters})


def _describe(call: FunctionCall) -> tuple[ClientRequest, ResponseReader] | None:
    path, body = body_of(call)
    provider = "azure" if "Azure" in type(call.instance).__name__ else "openai"
    model, url = body.get("model"), f"//{call.instance.base_url.host}"
    reader: ResponseReader
    if path in ("/chat/completions", "/completions"):
        prompt, system, reader = body.get("messages") or body.get("prompt"), None, ChatReader()
    elif path == "/responses":
        prompt, system = as_messages(body.get("input")), body.get("instructions")
        reader = ResponsesReader()
    elif path in _OTHER_PATHS:
        reader = _SpeechReader(body["input"]) if path == "/audio/speech" else ResponseReader()
        return ClientRequest(model, provider, operation=_OTHER_PATHS[path], base_url=url), reader
    else:
        return None
    most = field(body, "max_completion_tokens", "max_output_tokens", "max_tokens")
    return ClientRequest(
        model, provider, prompt, system, "chat", most, body.get("tools"), url
    ), reader


hook_base_client(OPENAI, "openai", _describe)
