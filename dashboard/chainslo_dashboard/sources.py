"""What the server hands the dashboard."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from chainslo._judging.facts import Feedback
from chainslo_alerts.policy import Policy
from chainslo_storage.clock import Clock
from chainslo_storage.database import Database
from chainslo_storage.feedback import Subject


@dataclass(frozen=True)
class Sources:
    database: Database
    clock: Clock
    policy: Callable[[], Policy]

    config_error: Callable[[], str | None]
    """Why the config file on disk is not the one in force."""

    ingest_needs_token: Callable[[], bool]

    links: Callable[[], Mapping[str, str]]
    """By tool, an address that holds `{id}`."""

    give_feedback: Callable[[Sequence[tuple[Subject, Feedback]]], None]
