"""A marked test page, sent straight to receivers and then resolved."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from chainslo_alerts import wording
from chainslo_alerts.messages import Alert
from chainslo_alerts.outbox import try_sending
from chainslo_alerts.policy import PAGE, TICKET, Policy
from chainslo_storage.clock import Clock

LONGEST_HOLD_SECONDS = 120


class NobodyToTest(ValueError):
    """The message says what to change."""


@dataclass(frozen=True)
class DrillResult:
    receiver: str
    type: str
    delivered: bool
    resolved: bool
    error: str | None = None


def run_drill(
    policy: Policy,
    clock: Clock,
    *,
    receiver: str | None = None,
    chain: str | None = None,
    hold_seconds: float = 0,
) -> list[DrillResult]:
    """Test one receiver, those that a chain's pages go to, or all of them."""
    if not policy.routes:
        raise NobodyToTest("The config has no receivers. Add one under receivers.")
    if receiver is not None and receiver not in policy.routes:
        raise NobodyToTest(f"No receiver is called {receiver}. Use: {', '.join(policy.routes)}.")
    names = [receiver] if receiver else policy.recipients(chain, PAGE) if chain else policy.routes
    if not names:
        raise NobodyToTest(f"No receiver takes the pages of {chain}. Check notify and severities.")
    alert = _test_alert(policy, chain or "", clock)
    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(lambda name: _test(policy, name, alert, clock, hold_seconds), names))


def _test(policy: Policy, name: str, alert: Alert, clock: Clock, hold: float) -> DrillResult:
    route = policy.routes[name]
    receiver = route.receiver
    firing = alert if PAGE in route.severities else replace(alert, severity=TICKET)
    if failure := try_sending(receiver, firing, f"{alert.id}-1", clock()):
        return DrillResult(name, receiver.type, False, False, str(failure))
    time.sleep(max(hold, receiver.seconds_between))
    over = replace(firing, status="resolved", resolved_at=clock(), resolution="The test is over.")
    failure = try_sending(receiver, over, f"{alert.id}-3", clock())
    return DrillResult(name, receiver.type, True, not failure, str(failure) if failure else None)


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
