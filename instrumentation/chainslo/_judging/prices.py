"""What a call costs, at rates that are passed in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Final, NamedTuple, Protocol

from chainslo._judging.usage import HOST, UNITS, Extras

TOOLS: Final = "(tools)"
"""Stands for the provider where a tool's price is asked for."""

_MILLION = 1_000_000
_SECONDS_PER_DAY = 86_400
_EPOCH_DAY = date(1970, 1, 1).toordinal()


class Rate(NamedTuple):
    """Dollars per token, and per call for `request`.

    A call pays the last of its day's rates whose `from_second` (of the UTC day) and
    `from_input_tokens` it has reached: of those for its `terms`, or else of those with none.
    Cached and reasoning tokens, and `units` such as audio tokens, pay their own rate in place of
    `input` or `output`.
    """

    from_second: int
    from_input_tokens: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    reasoning: float
    request: float
    units: Mapping[str, float] = {}
    terms: Mapping[str, str] = {}


class Charge(NamedTuple):
    nanodollars: int
    unpriced: bool = False
    """Some or all of what the call used has no price."""


UNPRICED_CALL: Final = Charge(0, True)

RateSource = Callable[[str, str, date], Sequence[Rate]]
"""Gives a provider's model's rates on a UTC day, or none if it has no known price.

The provider may have the request's host after it, as in `openai@openrouter.ai`.
"""


@dataclass(frozen=True)
class PriceOverride:
    """Dollars per million tokens, and per call for `request`, from the UTC day `since`.

    `model` is a name, `provider/name`, or either with `*` in it. A cache or reasoning price that
    is left out is the input or output price.
    """

    model: str
    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    reasoning: float | None = None
    request: float = 0.0
    since: date | None = None

    def rate(self) -> Rate:
        def per_token(*choices: float | None) -> float:
            return next(choice for choice in choices if choice is not None) / _MILLION

        return Rate(
            from_second=0,
            from_input_tokens=0,
            input=per_token(self.input),
            output=per_token(self.output),
            cache_read=per_token(self.cache_read, self.input),
            cache_write=per_token(self.cache_write, self.input),
            cache_write_1h=per_token(self.cache_write_1h, self.cache_write, self.input),
            reasoning=per_token(self.reasoning, self.output),
            request=self.request,
        )


class TokenCounts(Protocol):
    """Input includes the cache counts, a cache write its one-hour part, and output reasoning."""

    @property
    def input_tokens(self) -> int | None: ...
    @property
    def output_tokens(self) -> int | None: ...
    @property
    def cache_read_tokens(self) -> int | None: ...
    @property
    def cache_write_tokens(self) -> int | None: ...
    @property
    def cache_write_1h_tokens(self) -> int | None: ...
    @property
    def reasoning_tokens(self) -> int | None: ...


def charge(
    rates: RateSource, provider: str, model: str, started_at: int, used: TokenCounts, extras: Extras
) -> Charge:
    """Price a model call that started this many nanoseconds after the epoch."""
    days, second = divmod(started_at // 10**9, _SECONDS_PER_DAY)
    inputs, outputs = used.input_tokens or 0, used.output_tokens or 0
    seller = f"{provider}@{extras[HOST]}" if HOST in extras else provider
    choices = rates(seller, model, _day(days))
    if extras:
        choices = [r for r in choices if r.terms and r.terms.items() <= extras.items()] or [
            rate for rate in choices if not rate.terms
        ]
    for rate in reversed(choices):
        if rate.from_second <= second and rate.from_input_tokens <= inputs:
            break
    else:
        return UNPRICED_CALL
    cached = used.cache_read_tokens or used.cache_write_tokens or used.cache_write_1h_tokens
    if not (cached or used.reasoning_tokens or extras) and rate.input:  # The quick, usual case.
        return Charge(round((inputs * rate.input + outputs * rate.output + rate.request) * 1e9))

    counts = {unit: float(count) for unit, count in extras.items() if unit in UNITS}
    prices = dict(rate.units)
    fees = [unit for unit in counts if UNITS[unit].tool and unit not in prices]
    for unit in fees:
        if own := rates(TOOLS, UNITS[unit].tool, _day(days)):
            prices[unit] = own[0].request
    is_by_token = bool(rate.input or rate.output)
    has_a_price = (is_by_token and inputs + outputs > 0) or not counts.keys().isdisjoint(prices)
    is_flat = not (is_by_token or rate.units)
    dollars = rate.request + _dollars(rate, used, counts, prices)
    is_whole = (has_a_price or is_flat) and all(unit in prices for unit in fees)
    return Charge(round(dollars * 1e9), not is_whole)


def tool_nanodollars(rates: RateSource, tool: str, started_at: int) -> int:
    found = rates(TOOLS, tool, _day(started_at // (10**9 * _SECONDS_PER_DAY)))
    return round(found[0].request * 1e9) if found else 0


def _dollars(
    rate: Rate, used: TokenCounts, counts: dict[str, float], prices: Mapping[str, float]
) -> float:
    """A part that has a price pays it, and is taken out of its wholes."""
    left = counts | {
        "input_tokens": used.input_tokens or 0,
        "output_tokens": used.output_tokens or 0,
        "cache_read_tokens": used.cache_read_tokens or 0,
    }
    dollars = 0.0
    for name, unit in UNITS.items() if prices else ():
        if name in prices and (count := left.get(name, 0)) > 0:
            dollars += count * prices[name]
            left |= {whole: left.get(whole, 0) - count for whole in unit.part_of}
    # Where a cache has no price of its own, cached audio is audio like any other.
    read = max(left["cache_read_tokens"], 0) if rate.cache_read != rate.input else 0
    written, written_1h = used.cache_write_tokens or 0, used.cache_write_1h_tokens or 0
    reasoning = used.reasoning_tokens or 0
    return dollars + (
        max(left["input_tokens"] - read - written, 0) * rate.input
        + read * rate.cache_read
        + max(written - written_1h, 0) * rate.cache_write
        + written_1h * rate.cache_write_1h
        + max(left["output_tokens"] - reasoning, 0) * rate.output
        + reasoning * rate.reasoning
    )


@lru_cache(maxsize=512)
def _day(since_epoch: int) -> date:
    return date.fromordinal(_EPOCH_DAY + since_epoch)
