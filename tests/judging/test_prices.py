from datetime import date

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from chainslo._judging.prices import PriceOverride
from chainslo._prices import PriceList, catalogue

find_model = catalogue().find_model
DAY = date(2026, 1, 15)
BEDROCK_SONNET = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def listed(provider, model):
    usage = genai_prices.Usage(input_tokens=1)
    return genai_prices.calc_price(usage, model, provider_id=provider).model


def input_price(prices, provider, model, day=DAY):
    rates = prices.rates(provider, model, day)
    return round(rates[0].input * 1e6, 9) if rates else None


@pytest.mark.parametrize(
    ("provider", "model", "seller", "name"),
    [
        ("openai", "gpt-4o-2024-08-06", "openai", "gpt-4o"),
        ("OpenAI", " GPT-4o-mini", "openai", "gpt-4o-mini"),
        ("", "gpt-4o-mini", "openai", "gpt-4o-mini"),
        ("", "openai/gpt-4o", "openai", "gpt-4o"),
        ("", "openai:gpt-4o", "openai", "gpt-4o"),
        ("litellm", "anthropic/claude-sonnet-4-5-20250929", "anthropic", "claude-sonnet-4-5"),
        ("scriptedchatmodel", "gpt-4o-mini", "openai", "gpt-4o-mini"),
        ("azure.ai.openai", "o3-mini", "azure", "o3-mini"),
        ("az.ai.inference", "phi-4", "azure", "phi-4"),
        ("gcp.gemini", "models/gemini-2.5-flash", "google", "gemini-2.5-flash"),
        ("gcp.gen_ai", "gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("google_genai", "gemini/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("", "vertex_ai/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("", "models/gemini-2.5-flash", "google", "gemini-2.5-flash"),
        ("gcp.vertex_ai", "publishers/google/models/gemini-2.5-pro", "google", "gemini-2.5-pro"),
        ("x_ai", "grok-3", "x-ai", "grok-3"),
        ("mistral_ai", "ministral-8b-latest", "mistral", "ministral-8b-latest"),
        ("aws.bedrock", BEDROCK_SONNET, "aws", BEDROCK_SONNET),
        ("anthropic_bedrock", BEDROCK_SONNET, "aws", BEDROCK_SONNET),
        ("", BEDROCK_SONNET, "aws", BEDROCK_SONNET),
        ("", f"bedrock/converse/{BEDROCK_SONNET}", "aws", BEDROCK_SONNET),
        ("openai", "claude-sonnet-4-5", "anthropic", "claude-sonnet-4-5"),
        ("openai", "openai/claude-sonnet-4-5", "anthropic", "claude-sonnet-4-5"),
        ("openai", "deepseek-chat", "deepseek", "deepseek-chat"),
        ("openai", "groq/llama-3.3-70b-versatile", "groq", "llama-3.3-70b-versatile"),
        ("groq", "openai/gpt-oss-120b", "groq", "openai/gpt-oss-120b"),
        ("", "openrouter/openai/gpt-4o", "openrouter", "openai/gpt-4o"),
        ("openrouter", "openrouter/openai/gpt-4o", "openrouter", "openai/gpt-4o"),
    ],
)
def test_a_framework_s_spelling_finds_the_seller_s_entry(provider, model, seller, name):
    assert find_model(provider, model)[1] is listed(seller, name)


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("ollama", "deepseek-r1"),
        ("ollama", "mistral-small"),
        ("", "ollama_chat/deepseek-r1"),
        ("litellm", "hosted_vllm/mistral-large"),
        ("openai", "deepseek-r1:8b"),
        ("openai", "mistral-small:latest"),
        ("openai", "gpt-oss-20b"),
        ("openai", "openai/gpt-oss-120b"),
        ("openai", "mistralai/Mistral-7B-Instruct-v0.3"),
        ("openai", "meta-llama/Llama-3.1-8B-Instruct"),
        ("groq", "deepseek-chat"),
        ("openai", "my-finetune"),
        ("", ""),
    ],
)
def test_a_model_whose_price_cannot_be_known_has_no_rates(provider, model):
    assert PriceList().rates(provider, model, DAY) == []


def test_every_model_that_the_library_finds_at_a_named_host_is_the_one_found_here():
    providers = get_snapshot().providers
    for provider in providers:
        for model in provider.models[::3]:
            expected = provider.find_model(model.id, all_providers=providers)
            if expected and "oss" not in model.id:
                assert find_model(provider.id, model.id)[1] is expected, (provider.id, model.id)


def test_a_listed_price_follows_its_date():
    assert input_price(PriceList(), "openai", "o3", date(2025, 5, 1)) == 10
    assert input_price(PriceList(), "openai", "o3", date(2025, 7, 1)) == 2


def test_an_override_holds_from_its_day_until_the_next_one():
    prices = PriceList(
        [
            PriceOverride("gpt-4o", 1, 1, since=date(2026, 3, 1)),
            PriceOverride("gpt-4o", 2, 2, since=date(2026, 2, 1)),
        ]
    )
    days = [date(2026, 1, 31), date(2026, 2, 1), date(2026, 2, 28), date(2026, 3, 1)]
    assert [input_price(prices, "openai", "gpt-4o", day) for day in days] == [2.5, 2, 2, 1]


def test_the_most_exact_override_wins():
    prices = PriceList(
        [
            PriceOverride("GPT-4o", 1, 1),
            PriceOverride("azure/gpt-4o", 2, 2),
            PriceOverride("gpt-4o-2024-05-13", 3, 3),
            PriceOverride("ollama/*", 0, 0),
            PriceOverride("ollama/big-*", 4, 4),
        ]
    )
    assert input_price(prices, "", "openai/gpt-4o-2024-08-06") == 1
    assert input_price(prices, "azure", "gpt-4o") == 2
    assert input_price(prices, "openai", "gpt-4o-2024-05-13") == 3
    assert input_price(prices, "openai", "gpt-4o-mini") == 0.15
    assert input_price(prices, "ollama", "llama3:8b") == 0
    assert input_price(prices, "ollama", "big-one") == 4


def test_cache_and_reasoning_prices_that_an_override_leaves_out_are_its_plain_ones():
    (rate,) = PriceList([PriceOverride("m", 3, 12, cache_write=4)]).rates("", "m", DAY)
    assert (rate.cache_read, rate.cache_write_1h, rate.reasoning) == (3e-6, 4e-6, 12e-6)


def test_the_edition_changes_with_the_overrides_and_the_library_but_not_their_order(monkeypatch):
    first, second = PriceOverride("a", 1, 2), PriceOverride("b", 1, 2)
    edition = PriceList([first, second]).edition
    assert PriceList([second, first]).edition == edition
    assert PriceList([first, PriceOverride("b", 1, 2, since=DAY)]).edition != edition
    monkeypatch.setattr(genai_prices, "__version__", "0.4.99")
    assert PriceList([first, second]).edition != edition
