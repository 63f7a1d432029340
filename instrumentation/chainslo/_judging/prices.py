"""What a model call costs, at rates that are passed in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import NamedTuple, Protocol

_MILLION = 1_000_000
_SECONDS_PER_DAY = 86_400
_EPOCH_DAY = date(1970, 1, 1).toordinal()


class Rate(NamedTuple):
    """Dollars per token, and per call for `request`.

    A call pays the last of its day's rates, in sorted order, whose `from_second` (of the UTC day)
    and `from_input_tokens` it has reached. Cached and reasoning tokens pay their own rate in place
    of `input` or `output`.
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


RateSource = Callable[[str, str, date], Sequence[Rate]]
"""Gives a provider's model's rates on a UTC day, sorted, or none if it has no known price."""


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

    def rate(self, from_second: int = 0, from_input_tokens: int = 0) -> Rate:
        def per_token(*choices: float | None) -> float:
            return next(choice for choice in choices if choice is not None) / _MILLION

        return Rate(
            from_second=from_second,
            from_input_tokens=from_input_tokens,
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


def nanodollars(
    rates: RateSource, provider: str, model: str, started_at: int, used: TokenCounts
) -> int | None:
    """Price a call that started this many nanoseconds after the epoch. None if it has no price."""
    days, second = divmod(started_at // 10**9, _SECONDS_PER_DAY)
    inputs = used.input_tokens or 0
    for rate in reversed(rates(provider, model, _day(days))):
        if rate.from_second <= second and rate.from_input_tokens <= inputs:
            break
    else:
        return None
    read, written = used.cache_read_tokens or 0, used.cache_write_tokens or 0
    outputs, reasoning = used.output_tokens or 0, used.reasoning_tokens or 0
    if not (read or written or reasoning or used.cache_write_1h_tokens):  # The quick, usual case.
        return round((inputs * rate.input + outputs * rate.output + rate.request) * 1e9)
    written_1h = used.cache_write_1h_tokens or 0
    dollars = (
        max(inputs - read - written, 0) * rate.input
        + read * rate.cache_read
        + max(written - written_1h, 0) * rate.cache_write
        + written_1h * rate.cache_write_1h
        + max(outputs - reasoning, 0) * rate.output
        + reasoning * rate.reasoning
        + rate.request
    )
    return round(dollars * 1e9)


@lru_cache(maxsize=512)
def _day(since_epoch: int) -> date:
    return date.fromordinal(_EPOCH_DAY + since_epoch)
