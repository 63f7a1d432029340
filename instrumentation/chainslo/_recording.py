"""Records by hand what chainslo cannot see."""

import functools
import numbers
import time
from decimal import Decimal

from chainslo._errors import BudgetExceeded
from chainslo._export.span import Span, Value, new_span_id
from chainslo._guard import guard, warn_once
from chainslo._judging.replies import flaw_of_reply
from chainslo._judging.vocabulary import MOST_DOLLARS, Attribute, Kind
from chainslo._tracker import UNKNOWN, Failure, ModelCall, Usage, current_or_late, is_block


def record_model_call(
    model: str,
    *,
    provider: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cache_read_tokens: int | None = None,
    cache_write_tokens: int | None = None,
    reasoning_tokens: int | None = None,
    finish_reason: str | None = None,
    error: BaseException | None = None,
    seconds: float = 0.0,
    input: object = UNKNOWN,
    output: object = UNKNOWN,
) -> None:
    """Record a model call that chainslo does not see. One that it did see counts once.

    The call has already happened, so it is always recorded. If the run's budget would have refused
    it, `BudgetExceeded` is raised afterwards.

    Args:
        input_tokens: Cached tokens included. Without any counts the call is unpriced.
        output_tokens: Reasoning tokens included.
        finish_reason: The provider's own word. A safety block makes this a failed call.
        error: What the call raised, if it did.
        seconds: How long it took.
        input: The newest message. With `output`, it lets repeats be recognised.
    """
    with guard:
        if (parent := current_or_late()) is None:
            return
        usage = Usage(
            input_tokens=_count(input_tokens),
            output_tokens=_count(output_tokens),
            cache_read_tokens=_count(cache_read_tokens),
            cache_write_tokens=_count(cache_write_tokens),
            reasoning_tokens=_count(reasoning_tokens),
        )
        name = None if model is None else str(model)
        if parent.attempt.claim_captured(name, usage):
            return
        start = functools.partial(
            ModelCall, parent, name, provider=provider, newest_input=input, plain=True
        )
        try:
            call, exceeded = start(), None
        except BudgetExceeded as refusal:
            call, exceeded = start(checked=False), refusal
        if isinstance(seconds, int | float) and 0 < seconds < call.start / 1e9:
            call.start -= int(seconds * 1e9)
        if error is not None:
            if usage.total:
                call.charge(usage)
            call.end(error if isinstance(error, BaseException) else Failure("_OTHER", str(error)))
        else:
            reasons = [] if finish_reason is None else [str(finish_reason)]
            empty = output is None or (isinstance(output, str) and not output)
            blocked = next((reason for reason in reasons if is_block(reason, empty=empty)), None)
            text = output if isinstance(output, str) else None
            flaw = flaw_of_reply(
                next(iter(reasons), None),
                text,
                has_other_parts=any("tool" in reason for reason in reasons),
                # A call that stopped at its limit wrote that many tokens.
                max_tokens=usage.output_tokens,
            )
            call.answer(
                usage=usage,
                output=output,
                finish_reasons=reasons,
                blocked=blocked,
                text=text,
                flaw=flaw,
            )
        if exceeded is not None:
            raise exceeded


def _count(tokens: object) -> int | None:
    if isinstance(tokens, numbers.Real) and 0 <= float(tokens) < 2**63:
        return int(float(tokens))
    if tokens is not None:
        kind = type(tokens).__name__
        warn_once("tokens", "a token count must be a number, 0 or more; ignoring this %s", kind)
    return None


def record_cost(name: str, *, usd: float | Decimal) -> None:
    """Add what something other than a model cost, such as a sandbox. Outside a run, nothing."""
    with guard:
        if (scope := current_or_late()) is None:
            return
        is_number = isinstance(usd, numbers.Real | Decimal) and not isinstance(usd, bool)
        if not (is_number and 0 <= float(usd) <= MOST_DOLLARS):
            warn_once(
                "usd",
                "record_cost(): usd must be a number from 0 to %s; not recorded",
                f"{MOST_DOLLARS:,}",
            )
            return
        attributes: dict[str, Value] = {
            Attribute.KIND: Kind.COST,
            Attribute.COST_NAME: str(name),
            Attribute.COST_USD: float(usd),
            Attribute.STEP: scope.path,
        }
        now, attempt = time.time_ns(), scope.attempt
        with attempt.lock:
            attempt.is_empty = False
            attempt.emit(
                Span(f"cost {name}", new_span_id(), scope.as_parent.span_id, now, now, attributes)
            )
        for meter in scope.meters:
            meter.spend(round(float(usd) * 1e9))
