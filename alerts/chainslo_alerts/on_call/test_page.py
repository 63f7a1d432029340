"""A marked test page, sent straight to receivers and then resolved."""

import secrets
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from chainslo_alerts.delivery.outbox import try_sending
from chainslo_alerts.on_call.known_names import NOWHERE
from chainslo_alerts.policy import PAGE, TICKET, Policy
from chainslo_alerts.receivers.messages import Alert
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.text import wording
from chainslo_analysis.text.near_names import did_you_mean
from chainslo_storage.clock import Clock

LONGEST_HOLD_SECONDS = 120


@dataclass(frozen=True)
class PageTestResult:
    receiver: str
    type: str
    delivered: bool
    resolved: bool
    error: str | None = None


@dataclass(frozen=True)
class PageTest:
    receivers: list[PageTestResult]
    warnings: list[str]


def send_test_page(
    policy: Policy,
    clock: Clock,
    known: Collection[str] | None,
    *,
    receiver: str | None = None,
    chain: str | None = None,
    hold_seconds: float = 0,
) -> PageTest:
    """Test one receiver, those that a chain's pages go to, or all of them.

    `known` holds the chains that exist. It is None where there is only a config to go by.
    """
    warnings = _check_chain(policy, chain, known)
    if not policy.routes:
        raise BadQuestion("The config has no receivers. Add one under receivers.")
    if receiver is not None and receiver not in policy.routes:
        raise BadQuestion(f"No receiver is called {receiver}. Use: {', '.join(policy.routes)}.")
    names = [receiver] if receiver else policy.recipients(chain, PAGE) if chain else policy.routes
    if not names:
        raise BadQuestion(f"No receiver takes the pages of {chain}. Check notify and severities.")
    alert = _test_alert(policy, chain or "", clock)
    with ThreadPoolExecutor(len(names)) as pool:
        results = pool.map(lambda name: _test(policy, name, alert, clock, hold_seconds), names)
        return PageTest(list(results), warnings)


def _check_chain(policy: Policy, chain: str | None, known: Collection[str] | None) -> list[str]:
    """Refuse an unknown chain, or return why its test page proves less than it seems to."""
    if not chain:
        return []
    if known is not None and chain not in known:
        fix = did_you_mean(chain, known) or " Add it under chains to test it before it runs."
        raise BadQuestion(f"The chain {chain} {NOWHERE}.{fix}")
    warnings = []
    if known is None and chain not in policy.chains:
        near = did_you_mean(chain, policy.chains)
        warnings.append(f"The chain {chain} is not in the config, so the defaults apply.{near}")
    if not policy.of(chain).watches_outcomes:
        warnings.append(
            f"{chain} has no objective, so its failed runs page nobody. Give it an slo."
        )
    return warnings


def _test(policy: Policy, name: str, alert: Alert, clock: Clock, hold: float) -> PageTestResult:
    route = policy.routes[name]
    receiver = route.receiver
    firing = alert if PAGE in route.severities else replace(alert, severity=TICKET)
    if failure := try_sending(receiver, firing, f"{alert.id}-1", clock()):
        return PageTestResult(name, receiver.type, False, False, str(failure))
    time.sleep(max(hold, receiver.seconds_between))
    over = replace(firing, status="resolved", resolved_at=clock(), resolution="The test is over.")
    failure = try_sending(receiver, over, f"{alert.id}-3", clock())
    return PageTestResult(name, receiver.type, True, not failure, str(failure) if failure else None)


def _test_alert(policy: Policy, chain: str, clock: Clock) -> Alert:
    about = f" for {wording.name(chain)}" if chain else ""
    return Alert(
        id=f"test-{secrets.token_hex(6)}",
        chain=chain,
        environment="",
        kind="test",
        rule="",
        severity=PAGE,
        status="firing",
        summary=f"TEST: this is how chainslo's alerts{about} will reach you. Nothing is wrong.",
        details=("Sent by `chainslo alerts test`. It resolves by itself.",),
        opened_at=clock(),
        resolved_at=None,
        resolution=None,
        url=f"{policy.base_url}/alerts",
        runbook=policy.of(chain).runbook,
        escalated=False,
    )
