"""The caps that a user sets on a run."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from chainslo._errors import BudgetExceeded
from chainslo._guard import warn_once
from chainslo._judging.prices import UNPRICED_CALL, Charge, PriceOverride, charge
from chainslo._judging.usage import Usage
from chainslo._prices import PriceList, catalogue

_CAPS = ("max_cost_usd", "max_tokens", "max_model_calls", "max_tool_calls", "max_seconds")
_OPTIONAL_RATES = ("cache_read", "cache_write", "cache_write_1h", "reasoning", "request")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Caps on a run, checked before each step, model call and tool call.

    Args:
        max_cost_usd: Dollars spent on model calls, and those given to `record_cost()`.
        max_tokens: Input and output tokens together.
        max_model_calls: Model calls, failed ones included.
        max_tool_calls: Calls of all tools together.
        max_calls_per_tool: Calls of each named tool.
        max_seconds: Time at work. A pause does not count.
        max_repeats: How often the same call, or cycle of calls, may occur back to back.
        scope: What the caps are for: one `"attempt"`, a `"run"` with all its resumes, or all the
            runs of a `"conversation"`.
        prices: Dollars per million tokens by model: `{"m": {"input": 3, "output": 12}}`.
        on_exceeded: `"raise"` stops the run and `"warn"` only logs. A callback is given the
            `BudgetExceeded` once per cap; the run goes on unless the callback raises.
    """

    __module__ = "chainslo"

    max_cost_usd: float | None = None
    max_tokens: int | None = None
    max_model_calls: int | None = None
    max_tool_calls: int | None = None
    max_calls_per_tool: Mapping[str, int] = field(default_factory=dict)
    max_seconds: float | None = None
    max_repeats: int | None = None
    scope: Literal["attempt", "run", "conversation"] = "run"
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    on_exceeded: Literal["raise", "warn"] | Callable[[BudgetExceeded], object] = "raise"

    def __post_init__(self) -> None:
        for cap in _CAPS:
            if getattr(self, cap) is not None:
                _check_number(cap, getattr(self, cap))
        if self.max_repeats is not None:
            _check_number("max_repeats", self.max_repeats, least=1, kind=int)
        for tool, calls in _items("max_calls_per_tool", self.max_calls_per_tool):
            _check_number(f"max_calls_per_tool[{tool!r}]", calls)
        for model, rates in _items("prices", self.prices):
            _check_rates(f"prices[{model!r}]", rates)
        _check_action(self.on_exceeded)
        if self.scope not in ("attempt", "run", "conversation"):
            raise ValueError(
                f"Budget scope must be 'attempt', 'run' or 'conversation', not {self.scope!r}"
            )
        # Loading the catalogue takes half a second, which is better spent here than in a run.
        if self.max_cost_usd is not None and catalogue() is None and not self.prices:
            warn_once(
                "no prices",
                "max_cost_usd cannot be enforced without prices: "
                "run `pip install 'chainslo[prices]'` or pass Budget(prices=...)",
            )


def price(
    prices: Mapping[str, Mapping[str, Any]],
    models: Sequence[str],
    provider: str,
    started_at: int,
    usage: Usage,
) -> Charge:
    """Price the call as the server would. `models` starts with the one that answered.

    The user's own prices may also name the model that was asked for.
    """
    listed = PriceList(PriceOverride(model, **rates) for model, rates in prices.items())
    choices = [(listed.own_rates, model) for model in models] + [(listed.rates, models[0])]
    costs = (charge(r, provider, model, started_at, usage, usage.extras) for r, model in choices)
    return next((cost for cost in costs if cost != UNPRICED_CALL), UNPRICED_CALL)


def _items(name: str, value: object) -> list[tuple[object, object]]:
    if not isinstance(value, Mapping):
        raise TypeError(f"Budget {name} must be a dict, not {value!r}")
    return list(value.items())


def _check_number(name: str, value: object, least: int = 0, kind: type = Real) -> None:
    if isinstance(value, bool) or not isinstance(value, kind):
        wanted = "an int" if kind is int else "an int or a float"
        raise TypeError(f"Budget {name} must be {wanted}, not {value!r}")
    if not value >= least:  # type: ignore[operator]  # written this way to refuse NaN
        raise ValueError(f"Budget {name} must be {least} or more, not {value!r}")


def _check_rates(name: str, rates: object) -> None:
    given = dict(_items(name, rates))
    if not {"input", "output"} <= given.keys() <= {"input", "output", *_OPTIONAL_RATES}:
        raise ValueError(
            f"Budget {name} needs 'input' and 'output', and may have "
            f"{', '.join(map(repr, _OPTIONAL_RATES))}; it has {list(given)}"
        )
    for rate, dollars in given.items():
        _check_number(f"{name}[{rate!r}]", dollars)


def _check_action(action: object) -> None:
    if action not in ("raise", "warn") and not callable(action):
        raise ValueError(
            f"Budget on_exceeded must be 'raise', 'warn' or a function, not {action!r}"
        )
    if inspect.iscoroutinefunction(action):
        raise TypeError("Budget on_exceeded must be a plain function: it cannot be awaited")
