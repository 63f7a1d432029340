"""The ticket for a call that nobody approved."""

import pytest

from tests.support.spans import Run

REQUIRED = "chains: {refunds: {approval_required: [refund]}}"


def refund(rig):
    return Run("refunds", rig.ago(seconds=5))


def test_a_bypass_is_one_ticket_that_clears_after_a_quiet_day(rig):
    rig.configure(REQUIRED).store(*(refund(rig).tool("refund").end().spans for _ in range(2)))
    assert rig.turn(seconds=5).firing() == []

    [alert] = rig.slow_turns().alerts(firing=True)
    assert (alert.kind, alert.severity) == ("approval_bypass", "ticket")
    assert "refund ran without approval in 2 runs" in alert.summary
    rig.turn(days=1).slow_turns().slow_turns()
    assert rig.firing() == []


@pytest.mark.parametrize("config", [REQUIRED, ""])
def test_an_approval_that_comes_late_or_is_not_needed_raises_nothing(rig, config):
    run = refund(rig)
    late = run.approval("refund").take() if config else []
    rig.configure(config).store(run.tool("refund").end().take()).turn(seconds=20)
    if late:
        rig.store(late)

    assert rig.slow_turns().alerts() == []
