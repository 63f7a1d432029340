"""Counts what is spent against a budget."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from chainslo._budget import Budget, price
from chainslo._errors import BudgetExceeded
from chainslo._guard import logger, warn_once
from chainslo._judging.loops import LONGEST_BLOCK, rounds_needed, streaks
from chainslo._judging.prices import UNPRICED_CALL, Charge
from chainslo._judging.usage import Usage
from chainslo._judging.vocabulary import Kind
from chainslo._tracker.conclusion import Conclusion
from chainslo._tracker.spending import (
    MILLISECONDS,
    MODEL_CALLS,
    NANODOLLARS,
    TOKENS,
    TOOL_CALLS,
    Spent,
)

_CALLS = {Kind.MODEL: MODEL_CALLS, Kind.TOOL: TOOL_CALLS}


class PastCall(NamedTuple):
    request: bytes | None
    fingerprint: bytes | None
    failed: bool
    start: int
    end: int


class _Excess(NamedTuple):
    cap: str
    limit: float
    used: float
    tool: str | None = None


class Meter:
    def __init__(self, budget: Budget) -> None:
        self.stopped: BudgetExceeded | None = None
        """Once set, nothing more may start, whoever swallows the error."""
        self.conclusion: Conclusion | None = None
        """Where that happened."""
        self.budget = budget
        self._began = time.monotonic()
        self._lock = threading.RLock()
        self.earlier: Spent = Counter()
        """What earlier attempts, or the caller in another service, had used."""
        self._own: Spent = Counter()
        self._reported: set[tuple[str, str | None]] = set()
        depth = 2 * LONGEST_BLOCK * (budget.max_repeats or 0)
        self._history = {kind: deque[PastCall](maxlen=depth) for kind in (Kind.MODEL, Kind.TOOL)}

    def admit(self, chain: str, kind: Kind, name: str, request: bytes | None) -> None:
        """Count a step or call that is about to start, or set `stopped`."""
        # The callback runs under the lock: parallel calls must not slip by while it decides.
        with self._lock:
            for excess in self._excesses(kind, name, request):
                if self.stopped is None and (excess.cap, excess.tool) not in self._reported:
                    self._reported.add((excess.cap, excess.tool))
                    self._act(BudgetExceeded(*excess[:3], chain, excess.tool))
            if self.stopped is None:
                self.count(kind, name, 1)

    def count(self, kind: Kind, name: str, calls: int) -> None:
        with self._lock:
            if kind in _CALLS:
                self._own[_CALLS[kind]] += calls
            if kind is Kind.TOOL and name in self.budget.max_calls_per_tool:
                self._own[f"tool:{name}"] += calls

    def own(self) -> Spent:
        with self._lock:
            self._own[MILLISECONDS] = round((time.monotonic() - self._began) * 1000)
            return +self._own

    def total(self) -> Spent:
        return self.earlier + self.own()

    def _used(self, name: str) -> int:
        return self.earlier[name] + self._own[name]

    def remember(self, kind: Kind, call: PastCall) -> None:
        with self._lock:
            self._history[kind].append(call)

    def charge(
        self, models: list[str], provider: str | None, started_at: int, usage: Usage | None
    ) -> None:
        budget, model = self.budget, models[0] if models else "unknown"
        if usage is None:
            if budget.max_cost_usd is not None or budget.max_tokens is not None:
                warn_once(
                    f"no usage:{model}",
                    "model %r reported no usage, so its calls do not count towards "
                    "max_cost_usd or max_tokens",
                    model,
                )
            return
        cost = Charge(0)
        if budget.max_cost_usd is not None:
            cost = price(budget.prices, models or [""], provider or "", started_at, usage)
        if cost == UNPRICED_CALL:
            warn_once(
                f"no price:{model}",
                "model %r has no price, so its calls do not count towards max_cost_usd; "
                "give it one with Budget(prices=...)",
                model,
            )
        with self._lock:
            self._own[TOKENS] += usage.total
            self._own[NANODOLLARS] += cost.nanodollars

    def spend(self, nanodollars: int) -> None:
        with self._lock:
            self._own[NANODOLLARS] += nanodollars

    def _excesses(self, kind: Kind, name: str, request: bytes | None) -> Iterator[_Excess]:
        budget = self.budget
        for cap, limit, used in (
            ("max_cost_usd", budget.max_cost_usd, self._used(NANODOLLARS) / 1e9),
            ("max_tokens", budget.max_tokens, self._used(TOKENS)),
            (
                "max_seconds",
                budget.max_seconds,
                self.earlier[MILLISECONDS] / 1000 + time.monotonic() - self._began,
            ),
        ):
            # With nothing left, only a model call is sure to spend more.
            if limit is not None and (used > limit or (used == limit and kind is Kind.MODEL)):
                yield _Excess(cap, limit, used)
        if kind is Kind.STEP:
            return
        cap = "max_model_calls" if kind is Kind.MODEL else "max_tool_calls"
        if (limit := getattr(budget, cap)) is not None and (
            calls := self._used(_CALLS[kind])
        ) >= limit:
            yield _Excess(cap, limit, calls)
        limit = budget.max_calls_per_tool.get(name) if kind is Kind.TOOL else None
        if limit is not None and (calls := self._used(f"tool:{name}")) >= limit:
            yield _Excess("max_calls_per_tool", limit, calls, name)
        most = budget.max_repeats
        if most and request and (repeats := _repeats(self._history[kind], request, most)):
            yield _Excess("max_repeats", most, repeats)

    def _act(self, error: BudgetExceeded) -> None:
        action = self.budget.on_exceeded
        if action == "raise":
            self.stopped = error
        elif action == "warn":
            logger.warning("chainslo: %s", error)
        else:
            try:
                action(error)
            except Exception as raised:
                if raised is not error:
                    error.__cause__ = raised
                self.stopped = error


def _repeats(past: Iterable[PastCall], request: bytes, limit: int) -> int:
    """How often the block that `request` would begin again has just occurred, if too often."""
    calls = sorted(past, key=lambda call: (call.start, call.end))
    for size in range(1, min(LONGEST_BLOCK, len(calls)) + 1):
        block = calls[-size:]
        if block[0].request == request and all(call.fingerprint for call in block):
            *_, streak = streaks(calls, size)
            if streak // size + 1 >= (rounds := rounds_needed(block, limit)):
                return rounds
    return 0
