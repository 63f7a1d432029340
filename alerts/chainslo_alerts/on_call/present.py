"""How an open incident stands now, which may not be how it opened."""

from datetime import datetime

from chainslo_alerts.checks.approvals import bypassed_approvals
from chainslo_alerts.checks.base import Firing, Situation
from chainslo_alerts.checks.budgets import spent_budgets
from chainslo_alerts.checks.burns import fast_burns, label_burns, slow_burns
from chainslo_alerts.checks.no_data import NoData
from chainslo_alerts.checks.runaways import runaways
from chainslo_alerts.checks.spend import overspending
from chainslo_alerts.checks.telemetry import lost_telemetry
from chainslo_alerts.checks.unjudged import unjudged
from chainslo_alerts.evaluation.evaluator import Check
from chainslo_alerts.policy import AlertKind, Policy
from chainslo_alerts.rule.burn_rate import SLOW_BURN
from chainslo_storage.alerting.incidents import Topic
from chainslo_storage.database import Database
from chainslo_storage.rollup.queue import backlog
from chainslo_storage.uptime import read_uptime


def present_state(database: Database, policy: Policy, now: datetime, topic: Topic) -> Firing | None:
    """What the alert would say if it opened now. None if it would not."""
    situation = Situation(
        database, policy, now, read_uptime(database, now), backlog(database, now), {}, {}
    )
    found = (each for each in _check_of(topic)(situation) if isinstance(each, Firing))
    return next((each for each in found if each.topic == topic), None)


def _check_of(topic: Topic) -> Check:
    others: dict[str, Check] = {
        AlertKind.APPROVAL_BYPASS: bypassed_approvals,
        AlertKind.BUDGET_SPENT: spent_budgets,
        AlertKind.NO_DATA: NoData(),
        AlertKind.RUNAWAY: runaways,
        AlertKind.SPEND: overspending,
        AlertKind.TELEMETRY_LOST: lost_telemetry,
        AlertKind.UNJUDGED: unjudged,
    }
    burns = slow_burns if topic.rule == SLOW_BURN.name else fast_burns
    return others.get(topic.kind) or (label_burns if topic.label else burns)
