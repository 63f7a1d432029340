"""The cost that the rollup computes in ClickHouse, against genai-prices' own."""

import random
from datetime import timedelta

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import StartDateConstraint, TieredPrices, TimeOfDateConstraint

from chainslo._judging.prices import PriceOverride
from chainslo._judging.vocabulary import Attribute
from chainslo._prices import PriceList
from tests.analysis.history import NOW, ago, store
from tests.support.spans import Run


def conditions(model):
    return model.prices if isinstance(model.prices, list) else []


def units(model):
    prices = [each.prices for each in conditions(model)] or [model.prices]
    return [(unit, value) for price in prices for unit, value in vars(price).items() if value]


def tier_starts(model):
    tiered = [value for _, value in units(model) if isinstance(value, TieredPrices)]
    return [tier.start for value in tiered for tier in value.tiers]


def moments(model, chance):
    """Random times, and those on either side of each change of price that can still be sent."""
    found = [ago(days=chance.randrange(1, 5) * 70, seconds=chance.randrange(86_400))]
    for constraint in (each.constraint for each in conditions(model)):
        edges = []
        if isinstance(constraint, StartDateConstraint):
            edges = [NOW.combine(constraint.start_date, NOW.min.time(), NOW.tzinfo)]
        elif isinstance(constraint, TimeOfDateConstraint):
            hours = (constraint.start_time, constraint.end_time)
            edges = [
                NOW.combine(found[0].date(), hour, hour.tzinfo or NOW.tzinfo) for hour in hours
            ]
        found += [edge - timedelta(milliseconds=ms) for edge in edges for ms in (0, 1)]
    return found


def calls(chance):
    """Every listed model whose price has a twist, and a sample of the plain ones."""
    twists = {"requests_kcount", "output_reasoning_mtok", "cache_write_1h_mtok"}
    for provider in get_snapshot().providers:
        for model in provider.models:
            named = {unit for unit, _ in units(model)}
            plain = not (conditions(model) or tier_starts(model) or named & twists)
            if "input_mtok" not in named or "oss" in model.id or (plain and chance.random() > 0.1):
                continue
            if provider.find_model(model.id) is not model:
                continue
            sizes = [start + over for start in set(tier_starts(model)) for over in (0, 1)]
            for at in moments(model, chance):
                for tokens in [chance.randrange(300_000), *sizes]:
                    yield provider.id, model.id, at, usage(tokens, chance)


def usage(tokens, chance):
    def part(whole):
        return chance.choice([0, chance.randint(0, whole)])

    read, output = part(tokens), chance.randrange(20_000)
    written = part(tokens - read)
    return {
        "input_tokens": tokens,
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": part(written),
        "output_reasoning_tokens": part(output),
    }


def run_of(provider, model, at, used):
    attributes = {
        Attribute.CACHE_READ_TOKENS: used["cache_read_tokens"],
        Attribute.CACHE_WRITE_TOKENS: used["cache_write_tokens"],
        Attribute.CACHE_WRITE_1H_TOKENS: used["cache_write_1h_tokens"],
        Attribute.REASONING_TOKENS: used["output_reasoning_tokens"],
    }
    tokens = {name: used[name] for name in ("input_tokens", "output_tokens")}
    return Run("priced", at).model(model, provider=provider, attributes=attributes, **tokens).end()


def use(pipeline, *overrides):
    prices = PriceList(overrides)
    pipeline.rates, pipeline.rates_edition = prices.rates, prices.edition


def test_every_call_costs_what_the_library_says(pipeline):
    pipeline.clock.now = NOW
    use(pipeline)
    made = [call for call in calls(random.Random(7)) if ago(days=360) < call[2] < NOW]
    runs = [run_of(*call) for call in made]
    store(pipeline, runs)
    stored = {
        row["run_id"]: (row["cost_usd"], row["unpriced_calls"])
        for row in pipeline.database.rows(
            "SELECT run_id, cost_usd, unpriced_calls FROM current_runs"
        )
    }
    assert len(made) > 500
    for run, (provider, model, at, used) in zip(runs, made, strict=True):
        expected = genai_prices.calc_price(
            genai_prices.Usage(**used), model, provider_id=provider, genai_request_timestamp=at
        )
        cost = pytest.approx(float(expected.total_price), abs=1e-9)
        assert stored[run.id] == (cost, 0), (provider, model, at, used)


def test_a_dated_override_reprices_the_runs_from_its_day(pipeline):
    pipeline.clock.now = NOW
    use(pipeline)
    runs = [Run("c", ago(days=days)).model("mine", input_tokens=10**6).end() for days in (3, 1)]
    store(pipeline, runs)
    assert [(run["cost_usd"], run["unpriced_calls"]) for run in pipeline.runs()] == [(0, 1), (0, 1)]
    use(pipeline, PriceOverride("mine", 3, 0, since=ago(days=2).date()))
    priced = pipeline.roll().runs()
    assert [(run["cost_usd"], run["unpriced_calls"]) for run in priced] == [(0, 1), (3, 0)]
