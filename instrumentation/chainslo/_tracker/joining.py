"""Carries a run to another service, in one header."""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from chainslo._budget import Budget
from chainslo._export import process
from chainslo._guard import guard
from chainslo._judging.vocabulary import PLAIN
from chainslo._tracker import spending
from chainslo._tracker.attempt import Attempt
from chainslo._tracker.meter import Meter
from chainslo._tracker.scope import Error, Scope

HEADER = "chainslo-run"

_FORM = re.compile(r"1\.([0-9a-f]{32})\.([0-9a-f]{16})\.([\w=-]{1,6000})")
_CAPS = (
    *("max_cost_usd", "max_tokens", "max_model_calls", "max_tool_calls", "max_calls_per_tool"),
    *("max_seconds", "max_repeats", "prices"),
)


def header_of(scope: Scope) -> str:
    attempt, parent = scope.attempt, scope.as_parent
    # A budget that only warns stops nothing, and a callback cannot travel.
    budgets = [
        [
            {cap: value for cap in _CAPS if (value := getattr(m.budget, cap)) not in (None, {})},
            m.total(),
        ]
        for m in scope.meters
        if m.budget.on_exceeded == "raise"
    ]
    said = [attempt.chain, attempt.environment, parent.path, budgets]
    rest = base64.urlsafe_b64encode(json.dumps(said, separators=(",", ":"), default=dict).encode())
    return f"1.{attempt.settle():032x}.{parent.span_id:016x}.{rest.decode()}"


def header_in(headers: Any) -> str | None:
    """Of a mapping or a list of pairs, in any case, and as WSGI or ASGI spell it."""
    pairs = headers.items() if hasattr(headers, "items") else headers or ()
    for key, value in (pair for pair in pairs if isinstance(pair, tuple | list) and len(pair) == 2):
        if _text(key).lower().replace("_", "-").removeprefix("http-") == HEADER:
            return _text(value).strip()
    return None


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


class RemoteCaller(Scope):
    """Stands for the caller's open scope. What opens in here belongs to the caller's run."""

    @classmethod
    def of(cls, headers: Mapping[str, Any] | None) -> "RemoteCaller | None":
        """None if the header is missing or malformed, or comes from another environment."""
        try:
            if not (found := _FORM.fullmatch(header_in(headers) or "")):
                return None
            chain, environment, path, budgets = json.loads(base64.urlsafe_b64decode(found[3]))
            meters = [_meter(*each) for each in budgets]
        except (TypeError, ValueError, RecursionError, OverflowError):
            return None
        trace_id, attempt = int(found[1], 16), Attempt(str(chain), PLAIN, None)
        is_foreign = environment and attempt.environment not in ("", environment)
        if is_foreign or not (trace_id and isinstance(path, str)):
            return None
        attempt.join(trace_id)
        attempt.span_id = int(found[2], 16)
        return cls(attempt, path, meters)

    def __init__(self, attempt: Attempt, path: str, meters: list[Meter]) -> None:
        self._place(attempt, None)
        self.path = self.blame = path
        if attempt.exporter is not None and (own := attempt.exporter.settings.budget):
            meters.append(Meter(own))
        self.meters = tuple(meters)

    def _report(self, conclusion: object) -> None:
        self.attempt.close(None)

    def finish(self, error: Error | None = None) -> None:
        with guard:
            self.end(error)
            exporter = self.attempt.exporter
            if exporter is not None and process.flushes_on_return(exporter.settings):
                exporter.flush_briefly()


def _meter(caps: dict[str, Any], spent: object) -> Meter:
    meter = Meter(Budget(**{cap: caps[cap] for cap in _CAPS if cap in caps}))
    meter.earlier = spending.checked(spent)
    return meter
