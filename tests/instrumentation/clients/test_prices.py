"""What the server charges for a real client's call is what genai-prices makes of its response."""

import anthropic
import genai_prices
import openai
import pytest
from google import genai

import chainslo
from tests.instrumentation.cases import Cases
from tests.instrumentation.clients import shapes
from tests.instrumentation.clients.shapes import HELLO
from tests.instrumentation.provider import completion, provider

cases = Cases()


def chat(model, inputs, outputs, tier=None, **details):
    usage = {"prompt_tokens": inputs, "completion_tokens": outputs, **details}
    return {**completion(usage=usage), "model": model, "service_tier": tier}


def ask(flavour, url, model):
    if flavour == "anthropic":
        client = anthropic.Anthropic(base_url=url, api_key="none")
        return client.messages.create(model=model, max_tokens=9, messages=HELLO)
    if flavour == "google":
        client = genai.Client(api_key="none", http_options={"base_url": url})
        return client.models.generate_content(model=model, contents="hello")
    client = openai.OpenAI(base_url=url, api_key="none")
    if flavour == "responses":
        return client.responses.create(model=model, input="hello")
    return client.chat.completions.create(model=model, messages=HELLO)


def by_the_library(flavour, body):
    seller, api = ("openai", flavour) if flavour in ("chat", "responses") else (flavour, "default")
    used = genai_prices.extract_usage(body, provider_id=seller, api_flavor=api)
    return float(used.calc_price().total_price)


SEARCH = {"type": "web_search_call", "id": "w", "status": "completed", "action": {"type": "search"}}
AN_HOUR = {"ephemeral_1h_input_tokens": 100_000, "ephemeral_5m_input_tokens": 0}
AUDIO_IN = [{"modality": "AUDIO", "tokenCount": 600}, {"modality": "TEXT", "tokenCount": 400}]
# Each has the dollars of the provider's price list, or None to go by the library alone.
RESPONSES = {
    "cached": ("chat", completion(), None),
    "flex": ("chat", chat("gpt-5", 100_000, 10_000, "flex"), 0.1125),
    "priority": ("chat", chat("gpt-5", 100_000, 10_000, "priority"), 0.45),
    "audio": (
        "chat",
        chat("gpt-audio", 1000, 10_000, completion_tokens_details={"audio_tokens": 10_000}),
        0.6425,
    ),
    "searches": ("responses", shapes.response(*[SEARCH] * 3), 0.03027),
    "responses": ("responses", shapes.response(model="o3"), None),
    "cache_read": ("anthropic", shapes.message(cache_read_input_tokens=50_000), None),
    "cache_for_an_hour": (
        "anthropic",
        shapes.message(cache_creation_input_tokens=100_000, cache_creation=AN_HOUR),
        None,
    ),
    "long_context": ("anthropic", shapes.message(input_tokens=300_000), None),
    "anthropics_searches": (
        "anthropic",
        shapes.message(server_tool_use={"web_search_requests": 2}),
        None,
    ),
    "thoughts": ("google", shapes.content(cachedContentTokenCount=300), None),
    "geminis_audio": ("google", shapes.content(promptTokensDetails=AUDIO_IN), None),
    "geminis_long_context": (
        "google",
        {**shapes.content(promptTokenCount=250_000), "modelVersion": "gemini-2.5-pro"},
        None,
    ),
}

for name, (flavour, body, dollars) in RESPONSES.items():

    def program(chain, flavour=flavour, body=body):
        with provider(body) as server, chainslo.chain(chain):
            ask(flavour, server.url, body.get("model") or body["modelVersion"])

    program.__name__ = name
    expected = pytest.approx(dollars or by_the_library(flavour, body))
    cases.add(cost_usd=expected, unpriced_calls=0)(program)

test_case = cases.test()
