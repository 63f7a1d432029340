"""A model call, from its prompt to its answer."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any, Protocol
from urllib.parse import urlsplit

from chainslo._frameworks.kit import messages
from chainslo._frameworks.kit.usage import billed_for, extras_of
from chainslo._judging.endings import is_block
from chainslo._judging.replies import flaw_of_reply
from chainslo._judging.usage import HOST, Extras
from chainslo._judging.vocabulary import Ending, Outcome
from chainslo._tracker import UNKNOWN, Failure, ModelCall, Observer, Scope, Usage

# Frameworks' names for providers, where the GenAI conventions have another.
_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "anthropic-bedrock": "aws.bedrock",
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "azure_openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "claude": "anthropic",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "google-gla": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistralai": "mistral",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


class Witness(Protocol):
    """The provider's own response, which knows the usage better than a framework does."""

    model: str | None
    extras: Extras
    finish_reason: str | None
    blocked: str | None
    failure: Failure | None
    must_finish: bool

    def usage(self) -> Usage | None: ...


class ModelObserver(Observer):
    """Opens a model call, unless a budget refuses it.

    Set `usage` and `model` as they become known, and then call `answer()`. A call that raises or
    is left is billed for what was set.

    Args:
        prompt: Its messages, or one text.
        system: The instruction, if the prompt does not hold it.
        max_tokens: The request's limit on the answer.
        tools: The request's tools, in any provider's form.
        base_url: Where the request goes, if known. Another seller's host has its own prices.
        with_last_reply: The framework adds tools' results to the model's own last message.
    """

    scope: ModelCall
    usage: Usage | None = None
    model: str | None = None
    """The model that answered."""
    witness: Witness | None = None

    def __init__(
        self,
        parent: Scope,
        model: str | None,
        provider: str | None,
        prompt: Any,
        *,
        system: object = None,
        operation: str = "chat",
        max_tokens: object = None,
        tools: Any = (),
        base_url: object = None,
        with_last_reply: bool = False,
    ) -> None:
        prompt = prompt if isinstance(prompt, list | tuple) else [prompt] if prompt else []
        call = ModelCall(
            parent,
            model,
            provider=_conventional(provider),
            system=system or messages.system_of(prompt),
            newest_input=messages.newest_of(prompt, with_last_reply=with_last_reply),
            messages=_captured(parent, prompt),
            operation=operation,
        )
        super().__init__(call)
        self._max_tokens = max_tokens if isinstance(max_tokens, int) else None
        self._tools = tools
        self.extras: Extras = {}
        """What it is billed for, beside what `usage` holds."""
        if base_url:
            self.read_host(base_url)

    def learn_provider(self, provider: str | None) -> None:
        """Its client knows, where the framework does not."""
        self.scope.provider = self.scope.provider or _conventional(provider)

    def read_extras(self, response: Any) -> None:
        """Take the service tier and the hosted tools from a provider's response, or a message."""
        self.extras = {**self.extras, **extras_of(response)}

    def read_host(self, url: object) -> None:
        if host := _other_host(str(url)):
            self.extras = {**self.extras, HOST: host}

    def billed(self, usage: Usage | None = None) -> Usage | None:
        if self.witness is not None and (seen := self.witness.usage()) is not None:
            usage, self.model = seen, self.witness.model or self.model
            self.extras = {**self.extras, **self.witness.extras}
        usage = usage or self.usage
        if usage is None or not self.extras:
            return usage
        return replace(usage, extras={**self.extras, **usage.extras})

    def answer(
        self,
        replies: Sequence[Any],
        finish_reasons: Sequence[str] = (),
        *,
        blocked: str | None = None,
        replayed: bool = False,
        broke_off: bool = False,
    ) -> None:
        """End the call with a message for each choice, or with none if it gives no reply.

        Args:
            blocked: A framework's own code for an answer that is of no use.
            broke_off: Its stream closed before the provider's mark of the end.
        """
        output = [messages.essence(reply) for reply in replies]
        reasons = ["error"] if broke_off else finish_reasons
        flaws = [self._flaw(*choice) for choice in zip_longest(replies, reasons[: len(replies)])]
        empty = not any(output) and Ending.BROKEN_TOOL_CALL not in flaws
        if finish_reasons and all(is_block(each, empty=empty) for each in finish_reasons):
            blocked = blocked or finish_reasons[0]
        self.scope.answer(
            usage=self.billed(),
            output=output,
            messages=_captured(self.scope, replies),
            model=self.model,
            finish_reasons=finish_reasons,
            blocked=blocked,
            replayed=replayed,
            text=messages.text_of(replies[0]) if replies else None,
            flaw=flaws[0] if flaws and all(flaws) else "",
        )

    def _flaw(self, reply: Any, finish_reason: str | None) -> str:
        text = messages.plain_text(reply)
        return flaw_of_reply(
            finish_reason,
            text or messages.text_of(reply),
            has_other_parts=not text and messages.has_other_parts(reply),
            has_malformed_call=not text and messages.has_malformed_call(reply),
            max_tokens=self._max_tokens,
            tools=messages.tool_names(self._tools) if self._tools else (),
        )

    def on_error(self, error: BaseException) -> None:
        self._charge(self.usage or billed_for(error))
        super().on_error(error)

    def fail(self, failure: Failure) -> None:
        self._charge(self.usage)
        self.scope.end(failure)

    def on_leave(self) -> None:
        self._charge(self.usage)
        super().on_leave()

    def _charge(self, usage: Usage | None) -> None:
        if self.scope.outcome is None and (usage := self.billed(usage)) is not None:
            self.scope.charge(usage, self.model)

    def is_repeated_by(self, model: str | None, usage: Usage) -> bool:
        """Whether a call that the user records by hand is this one. It may add the tokens."""
        seen = self.billed()
        if seen is not None and usage.is_known:
            # Anthropic's `input_tokens` leaves out cached ones, and Gemini's output its thoughts.
            cached = (seen.cache_read_tokens or 0) + (seen.cache_write_tokens or 0)
            inputs, outputs = seen.input_tokens or 0, seen.output_tokens or 0
            return usage.input_tokens in (None, inputs, inputs - cached) and (
                usage.output_tokens in (None, outputs, outputs - (seen.reasoning_tokens or 0))
            )
        if not any(is_same_model(model, name) for name in (self.scope.name, self.model) if name):
            return False
        if usage.is_known:
            if self.scope.outcome is Outcome.FAILED:
                return False
            self.usage = usage
            self.scope.add_usage(usage)
        return True


def is_same_model(one: str | None, other: str | None) -> bool:
    """Either may have a provider's prefix, or be unknown."""
    shorter, longer = sorted((one or "", other or ""), key=len)
    return longer.endswith(shorter)


def _conventional(provider: object) -> str | None:
    return _PROVIDERS.get(provider, provider) if isinstance(provider, str) else None


@lru_cache(maxsize=256)
def _other_host(url: str) -> str | None:
    host = urlsplit(url).hostname
    return None if host in ("api.openai.com", "api.anthropic.com") else host


def _captured(scope: Scope, said: Sequence[Any]) -> object:
    if not (said and scope.attempt.captures_content):
        return UNKNOWN
    return [messages.conventional(each) for each in said if messages.role_of(each) != "system"]
