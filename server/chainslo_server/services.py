"""The long-lived parts of a running server, which routes and jobs share."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from chainslo_alerts.pager import Pager
from chainslo_alerts.policy import Policy
from chainslo_server.config import ConfigFile
from chainslo_server.config.alerting import CurrentPolicy
from chainslo_server.pace import Pace
from chainslo_storage.clock import Clock, utc_now
from chainslo_storage.database import Database
from chainslo_storage.team_view import Sight, TeamView


@dataclass
class Services:
    database: Database
    config: ConfigFile
    data_dir: Path
    url: str
    """Where this process listens. Links for people prefer the config's `public_url`."""

    clock: Clock = utc_now
    pace: Pace = field(default_factory=Pace)
    sight: Sight | None = None
    """The chains that `database` and `policy` show. None for all."""

    policy: Callable[[], Policy] = field(init=False)
    pager: Pager = field(init=False)
    """Does nothing unless this process runs the jobs."""

    def __post_init__(self) -> None:
        self.policy = CurrentPolicy(self.config, self.url)
        self.pager = Pager(self.database, self.policy, self.clock, self.data_dir)

    @property
    def config_error(self) -> str | None:
        """Why the config file on disk is not the one in force. Its words may name any chain."""
        return self.config.error and ("Ask an admin." if self.sight else self.config.error)

    def may_act_on(self, chain: str | None) -> bool:
        """None is for what concerns every chain."""
        return self.sight is None or (chain is not None and self.sight.sees(chain))

    def within(self, sight: Sight | None) -> "Services":
        """Every route and page gets its services from here."""
        if sight is None:
            return self
        narrowed = copy.copy(self)
        narrowed.database, narrowed.sight = TeamView(self.database, sight), sight
        narrowed.policy = lambda: self.policy().within(sight)
        return narrowed
