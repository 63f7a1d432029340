"""Google ADK. Every way to run an agent, except a live session, goes through `Runner.run_async`.

It wraps methods rather than adding a plugin: plugins see no function nodes, cancellations or direct
model calls, one that returns a value hides the next, and an error in one fails the user's run.
"""

from collections.abc import Callable
from typing import Any

from chainslo._errors import BudgetExceeded
from chainslo._frameworks.adk import agents, models, nodes, runner_call, tools
from chainslo._frameworks.adk.kinds import kinds_of
from chainslo._frameworks.hooks import Hooks
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Meaning

_MEANINGS = {
    "LlmCallsLimitExceededError": Meaning(Outcome.LIMITED, "max_llm_calls"),
    "NodeTimeoutError": Meaning(Outcome.LIMITED, "timeout"),
    "NodeInterruptedError": Meaning(Outcome.WAITING),
}


def install(hooks: Hooks) -> None:
    for part in (runner_call, agents, nodes, models, tools):
        part.install(hooks)
    hooks.classify(_classify)
    hooks.wrap(
        "google.adk.workflow:RetryConfig.should_retry",
        _wrap_should_retry,
        lost="a node that a budget has stopped waits out its retries",
    )


def _classify(error: BaseException) -> Meaning | None:
    return next((_MEANINGS[kind] for kind in kinds_of(error) if kind in _MEANINGS), None)


def _wrap_should_retry(original: Callable[..., bool]) -> Callable[..., bool]:
    def should_retry(config: Any, exception: BaseException, *args: Any, **kwargs: Any) -> bool:
        if isinstance(exception, BudgetExceeded):
            return False
        return original(config, exception, *args, **kwargs)

    return should_retry
