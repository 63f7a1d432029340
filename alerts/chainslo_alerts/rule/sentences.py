"""An objective's counts, in one sentence."""

from datetime import timedelta

from chainslo_alerts.policy import AlertKind, Objective
from chainslo_alerts.rule.burn_rate import MINUTE, Breach
from chainslo_analysis.text import wording
from chainslo_storage.alerting.counts import Counts


def breach_sentence(objective: Objective, breach: Breach, now: int) -> str:
    window = breach.window
    if window.lag:
        period = (
            f"from {window.lag // MINUTE} to {round((now - breach.since) / MINUTE)} minutes ago"
        )
    elif breach.since > now - window.length:
        period = "since the last incident"
    else:
        period = f"in {wording.last(timedelta(microseconds=window.length))}"
    return counts_sentence(objective, breach.counts, period)


def counts_sentence(objective: Objective, counts: Counts, period: str) -> str:
    rate = wording.percent(1 - counts.bad / counts.runs)
    if undecided := counts.runs - counts.decided:
        rate = f"{rate} at best, with {undecided:,} still open,"
    return (
        f"{counts.bad:,} of {wording.counted(counts.runs, 'run')} {period} "
        f"{_missed(objective)}, which leaves {rate} "
        f"against a target of {wording.target(objective.target)}."
    )


def recovery_sentence(objective: Objective, runs: int, bad: int, period: timedelta) -> str:
    return (
        f"Back on target: over {wording.length(period)}, "
        f"{bad:,} of {wording.counted(runs, 'run')} {_missed(objective)}."
    )


def _missed(objective: Objective) -> str:
    if objective.under is None:
        return "did not complete"
    if objective.name == AlertKind.COST:
        return f"cost {wording.dollars(objective.under)} or more"
    return f"took {wording.length(timedelta(seconds=objective.under))} or longer"
