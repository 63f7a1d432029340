"""What happened while storage was down, kept in a file in case the server restarts first."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from chainslo_storage.alerting.deliveries import DeliveryRecord
from chainslo_storage.alerting.incidents import Incident

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Unsaved:
    changes: list[Incident] = field(default_factory=list)
    deliveries: list[DeliveryRecord] = field(default_factory=list)


_FORMAT = TypeAdapter(Unsaved)


class UnsavedFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._written: Unsaved | None = None

    def take_over(self) -> Unsaved:
        """Return what an earlier process left, the first time, and after that nothing."""
        if self._written is not None:
            return Unsaved()
        self._written = Unsaved()
        try:
            self._written = _FORMAT.validate_json(self._path.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValidationError):
            _log.error("Cannot read %s. Resolve any open storage_down page by hand.", self._path)
        return self._written

    def write(self, unsaved: Unsaved) -> None:
        """It fails quietly, since a full disk may be the very thing that the page is about."""
        if self._written is None or unsaved == self._written:
            return
        with suppress(OSError):
            if unsaved == Unsaved():
                self._path.unlink(missing_ok=True)
            else:
                draft = self._path.with_suffix(".draft")
                draft.touch(0o600)
                draft.write_bytes(_FORMAT.dump_json(unsaved))
                draft.replace(self._path)
            self._written = unsaved
