"""The chains and environments that exist, to catch a misspelt one."""

from datetime import datetime, timedelta
from typing import NamedTuple

from chainslo_alerts.policy import Policy
from chainslo_storage.alerting.signals import last_heard
from chainslo_storage.database import Database

_LOOK_BACK = timedelta(days=30)
NOWHERE = f"is in neither the config nor the last {_LOOK_BACK.days} days' runs"


class KnownNames(NamedTuple):
    chains: set[str]
    environments: set[str]


def known_names(database: Database, policy: Policy, now: datetime) -> KnownNames:
    heard = last_heard(database, now - _LOOK_BACK)
    configured = (chain.environment for chain in policy.each() if chain.environment)
    return KnownNames(
        {*policy.chains, *(series.chain for series in heard)},
        {*configured, *(series.environment for series in heard)},
    )
