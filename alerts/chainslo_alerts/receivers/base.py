"""What the outbox asks of a receiver."""

import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, wait
from datetime import datetime, timedelta
from typing import ClassVar, TypeVar

from chainslo_alerts.receivers.messages import Alert, Message

_T = TypeVar("_T")


class Undelivered(Exception):
    """Its message is shown to users, so it holds no address and no secret."""

    def __init__(
        self,
        reason: str,
        *,
        refused: bool = False,
        maybe_arrived: bool = False,
        retry_after: timedelta | None = None,
        their_now: datetime | None = None,
    ) -> None:
        super().__init__(reason)
        self.refused = refused
        """Sending the same again would not help."""

        self.maybe_arrived = maybe_arrived
        """It may be only the answer that was lost."""

        self.retry_after = retry_after
        self.their_now = their_now
        """The time on the receiver's clock, if it would not trust the request."""


class Unsupported(Undelivered):
    """The service has no way to take such a message, so none was sent."""


class Receiver(ABC):
    """Subclasses are dataclasses without a repr, since their fields are secrets."""

    type: ClassVar[str]
    url: str

    seconds_between: ClassVar[float] = 0
    """Keeps a burst of messages under the service's rate limit."""

    repeat_every: ClassVar[timedelta | None] = None
    """For a service that forgets an alert unless it is sent again."""

    has_random_address: ClassVar[bool] = False
    """Its `address` always holds a key that is too long to guess."""

    @abstractmethod
    def send(self, message: Message, key: str, now: datetime) -> None:
        """Deliver, or raise `Undelivered`. `key` is the same on every try of one message."""

    @property
    def address(self) -> str:
        """The settings that decide who gets a message. A password only lets it in."""
        return re.sub(r"^([^:/]+://[^:/?@]*):[^/?]*@", r"\1@", self.url)

    def how_to_quiet(self, alert_id: str) -> str | None:
        """What is left to do, if the service goes on notifying people of an alert that it has."""
        return None


def dedup_keys(alert: Alert) -> tuple[str, ...]:
    """Return the alerts that a message opens or closes, in a service that keeps them open.

    A trigger that joins an open alert wakes nobody, so an escalation gets a key of its own.
    """
    first, second = f"chainslo-{alert.id}", f"chainslo-{alert.id}-page"
    if not alert.escalated:
        return (first,)
    return (second,) if alert.status == "firing" else (first, second)


def within(seconds: float, work: Callable[[], _T]) -> _T:
    """Stop waiting for `work` after this long. A socket's time-out starts again with each byte."""
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    # Not an executor, whose threads would keep the process from exiting.
    threading.Thread(target=run, name="request", daemon=True).start()
    if not wait([outcome], seconds).done:
        raise Undelivered(f"No answer within {seconds:g} seconds.", maybe_arrived=True)
    return outcome.result()
