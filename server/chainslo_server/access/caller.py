"""Who sent a request, and what they may do."""

from dataclasses import dataclass
from enum import StrEnum

from chainslo_storage.team_view import Sight


class Right(StrEnum):
    """Each is named as its token is in the config."""

    INGEST = "ingest"
    READ = "read"
    ADMIN = "admin"


Rights = frozenset[Right]


@dataclass(frozen=True)
class Caller:
    rights: Rights = frozenset()
    name: str = ""
    """The person, or the token's place in the config."""

    sight: Sight | None = None
    """None for every chain."""

    own: Sight | None = None
    """A person's teams, for whose chains they may silence, resolve and give feedback."""

    is_person: bool = False
    is_guessable: bool = False
    """It rests on a short token."""

    @property
    def acts_within(self) -> Sight | None:
        """A member who may read every chain still changes only their own."""
        return self.own or self.sight

    def __bool__(self) -> bool:
        return bool(self.rights)


NOBODY = Caller()
