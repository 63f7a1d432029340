"""What the server hands the dashboard with each request, narrowed to what its caller may see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from chainslo._judging.facts import Feedback
from chainslo_alerts.on_call.test_page import PageTest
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

    silence: Callable[..., object]
    end_silence: Callable[[str, str], object]
    resolve: Callable[[str, str], object]
    send_again: Callable[[str, str], list[str]]
    send_test_page: Callable[..., PageTest]
    """These five are the server's actions. Each first takes who asked."""

    may_act_on: Callable[[str | None], bool]
    """Takes a chain, or None for what concerns them all."""

    who: str | None
    """The person who is signed in."""
