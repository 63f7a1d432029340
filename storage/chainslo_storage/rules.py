"""What the server hands the rollup: per-chain rules and prices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

from chainslo._judging.vocabulary import Outcome


@dataclass(frozen=True)
class ChainRules:
    """The settings of one chain that decide how its runs are judged."""

    required_steps: tuple[str, ...] = ()
    required_tools: tuple[str, ...] = ()
    exempt_steps: tuple[str, ...] = ()
    good: tuple[Outcome, ...] = (Outcome.COMPLETED,)
    ignore: tuple[Outcome, ...] = ()
    abandon_after: timedelta = timedelta(seconds=90)
    stall_after: timedelta = timedelta(hours=1)
    max_wait: timedelta = timedelta(days=7)
    loop_repeats: int = 4
    loop_ignore: tuple[str, ...] = ()
    runaway_calls: int = 500
    runaway_cost: float = 20.0


@dataclass(frozen=True)
class Rules:
    defaults: ChainRules = ChainRules()
    chains: Mapping[str, ChainRules] = field(default_factory=dict)

    def of(self, chain: str) -> ChainRules:
        return self.chains.get(chain, self.defaults)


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
"""Gives the rates of a provider's model on a UTC day, or none if it has no known price."""
