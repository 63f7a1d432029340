"""What a budget has used, in a form that can be kept for a later attempt or another process.

Stored checkpoints hold these names, so they must never change.
"""

import json
import math
import threading
from collections import Counter, OrderedDict

Spent = Counter[str]
"""Amounts by these names, and calls by `tool:NAME`."""
NANODOLLARS, TOKENS, MILLISECONDS = "nanodollars", "tokens", "milliseconds"
MODEL_CALLS, TOOL_CALLS = "model_calls", "tool_calls"

SAVED_AS = "chainslo_spent"
"""Its key in a framework's saved state."""

_MOST_REMEMBERED = 10_000
_remembered: OrderedDict[str, Spent] = OrderedDict()
_lock = threading.RLock()


def recall(owner: str) -> Spent:
    """What earlier attempts in this process used. The owner is a run or a conversation."""
    return _remembered.get(owner) or Counter()


def remember(owner: str, earlier: Spent, more: Spent) -> None:
    with _lock:
        _remembered[owner] = (_remembered.pop(owner, Counter()) | earlier) + more
        if len(_remembered) > _MOST_REMEMBERED:
            _remembered.popitem(last=False)


def as_text(owner: str, spent: Spent) -> str:
    return json.dumps({"of": owner, "spent": spent}, separators=(",", ":"))


def from_text(owner: str, text: object) -> Spent:
    """Nothing, unless the text is well formed and is this owner's."""
    try:
        said = json.loads(text) if isinstance(text, str) else {}
        return checked(said["spent"]) if said["of"] == owner else Counter()
    except (KeyError, TypeError, ValueError):
        return Counter()


def checked(amounts: object) -> Spent:
    if not (isinstance(amounts, dict) and all(map(math.isfinite, amounts.values()))):
        raise ValueError("not amounts")
    return +Counter({name: int(amount) for name, amount in amounts.items()})
