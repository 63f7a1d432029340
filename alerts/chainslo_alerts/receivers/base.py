"""What the outbox asks of a receiver."""

from abc import ABC, abstractmethod
from datetime import datetime, timedelta
from hashlib import sha256
from typing import ClassVar

from chainslo_alerts.messages import Message


class Undelivered(Exception):
    """Its message is shown to users, so it holds no address and no secret."""

    def __init__(
        self, reason: str, *, refused: bool = False, retry_after: timedelta | None = None
    ) -> None:
        super().__init__(reason)
        self.refused = refused
        """Sending the same again would not help."""

        self.retry_after = retry_after


class Receiver(ABC):
    """Subclasses are dataclasses without a repr, since their fields are secrets."""

    type: ClassVar[str]

    seconds_between: ClassVar[float] = 0
    """Keeps a burst of messages under the service's rate limit."""

    repeat_every: ClassVar[timedelta | None] = None
    """For a service that forgets an alert unless it is sent again."""

    @abstractmethod
    def send(self, message: Message, key: str, now: datetime) -> None:
        """Deliver, or raise `Undelivered`. `key` is the same on every try of one message."""

    @property
    def settings(self) -> str:
        """A hash that changes with the settings, and is too short to recover a secret from."""
        return sha256(repr(vars(self)).encode()).hexdigest()[:6]
