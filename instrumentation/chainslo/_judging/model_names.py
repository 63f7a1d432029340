"""Finds the genai-prices entry for a provider and model as frameworks spell them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Names from the GenAI conventions, LangChain and LiteLLM that the library misses or misreads.
# The first whose words all occur in a provider's name wins.
_ALIASES = (
    (("azure",), "azure"),
    (("az", "ai"), "azure"),
    (("bedrock",), "aws"),
    (("mantle",), "aws"),
    (("gcp",), "google"),
    (("vertex",), "google"),
    (("vertexai",), "google"),
    (("x", "ai"), "x-ai"),
    (("z", "ai"), "zai"),
    (("fireworks",), "fireworks"),
)
_LOCAL = re.compile(
    r"(hosted_)?vllm|ollama(_chat)?|llama[._-]?cpp|llamafile|lm[_-]?studio|local(ai)?|gpt4all|mlx"
    r"|sglang|tgi|oobabooga|xinference|docker_model_runner"
)
# Ollama's tags and weight files give a local model away behind an OpenAI-compatible client.
_LOCAL_NAME = re.compile(r":(latest|e?\d[\d.x]*[bm]\b.*|q\d.*)$|gguf")
# Open weights carry their size. Anyone can host them, so their maker's price proves nothing.
_SIZED = re.compile(r"(?<![a-z\d.])(\d+x)?\d+(\.\d+)?b(?![a-z\d])(?!-latest)")
_WEIGHT_MAKERS = frozenset({"openai", "google", "mistral", "deepseek", "cohere", "moonshotai"})
# Their clients are what people point at gateways and at other makers' compatible endpoints.
_PROTOCOLS = frozenset({"openai", "anthropic"})
_BEDROCK_ID = re.compile(r"([a-z-]+\.)?(anthropic|amazon|meta|mistral|cohere|deepseek|openai)\.")
_OPENROUTER_NAME = re.compile(r"(?:openrouter/)?(.+/.+:(?:free|nitro|floor|online|thinking))")
_PREFIX = re.compile(r"([\w.-]+)[/:](.+)")
_DATE = re.compile(r"[-@](20\d\d-?\d\d-?\d\d|latest)$")


def spellings(provider: str, model: str) -> list[str]:
    """Return the names by which an override may mean this model, most exact first."""
    provider, model = provider.partition("@")[0].strip().lower(), model.strip().lower()
    names = [model, model.rpartition("/")[2]]
    if provider:
        names.insert(0, f"{provider}/{model}")
    return list(dict.fromkeys(form for name in names for form in (name, _DATE.sub("", name))))


@dataclass(frozen=True, eq=False)
class Catalogue:
    """The library's data is passed in, since an agent need not have it installed."""

    providers: list[Provider]
    provider_by_id: Callable[[list[Provider], str], Provider | None]

    def find_model(self, provider: str, model: str) -> tuple[Provider, ModelInfo] | None:
        """Return who sold this call and their entry for it, or None if that cannot be known."""
        provider, _, host = provider.strip().lower().partition("@")
        model = model.strip().lower()
        if _LOCAL.fullmatch(provider) or _LOCAL.fullmatch(re.split("[/:]", model)[0]):
            return None
        named = self._seller_at(host) or self._provider(provider)
        if named and named.id not in _PROTOCOLS:
            return self._first(self._at_host(named, model))
        if routed := _OPENROUTER_NAME.fullmatch(model):
            return self._first(self._at("openrouter", routed[1]))
        if _LOCAL_NAME.search(model):
            return None
        return self._first(
            (seller, name)
            for seller, name in self._behind_gateway(named, model)
            if not (seller.id in _WEIGHT_MAKERS and _SIZED.search(name))
        )

    def _at_host(self, host: Provider, model: str) -> Iterator[tuple[Provider, str]]:
        if (prefixed := self._split(model)) and prefixed[0] is host:
            yield host, model
            model = prefixed[1]
        yield host, model
        if host.id in ("google", "azure", "aws"):
            # Resource paths and ARNs end in the model's name.
            yield host, model.rpartition("/")[2]

    def _behind_gateway(self, named: Provider | None, model: str) -> Iterator[tuple[Provider, str]]:
        if prefixed := self._split(model):
            seller, rest = prefixed
            if seller.id in _PROTOCOLS:
                yield from self._behind_gateway(seller, rest)
            else:
                yield from self._at_host(seller, rest)
            if seller.model_match and not _SIZED.search(model):
                # `maker/model` is also how OpenRouter spells it, often with dots for dashes.
                yield from self._at("openrouter", model)
            return
        if _BEDROCK_ID.match(model):
            yield from self._at("aws", model)
        model = model.removeprefix("models/").removeprefix("litellm_proxy/")
        if named:
            yield named, model
        for maker in self.providers:
            if maker.model_match and maker.model_match.is_match(model):
                yield maker, model
        # The catalogue knows OpenAI's chat models by their names, and not these.
        if model.startswith(("text-embedding-3", "text-embedding-ada", "tts-1", "whisper-1")):
            yield from self._at("openai", model)

    def _at(self, provider_id: str, model: str) -> Iterator[tuple[Provider, str]]:
        if provider := self._provider(provider_id):
            yield provider, model

    def _seller_at(self, host: str) -> Provider | None:
        url = f"https://{host}/"
        return next((p for p in self.providers if host and re.match(p.api_pattern, url)), None)

    def _first(
        self, candidates: Iterator[tuple[Provider, str]]
    ) -> tuple[Provider, ModelInfo] | None:
        for provider, model in candidates:
            if found := provider.find_model(model, all_providers=self.providers):
                return provider, found
        return None

    def _split(self, model: str) -> tuple[Provider, str] | None:
        match = _PREFIX.fullmatch(model)
        if match and not _BEDROCK_ID.match(model) and (provider := self._provider(match[1])):
            return provider, match[2]
        return None

    def _provider(self, name: str) -> Provider | None:
        words = set(re.split(r"[^a-z]+", name))
        if "huggingface" not in words:
            name = next((alias for needed, alias in _ALIASES if words.issuperset(needed)), name)
        return self.provider_by_id(self.providers, name) if name else None
