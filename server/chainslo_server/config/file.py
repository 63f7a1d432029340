"""The config of a running server."""

import logging
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path

from chainslo_server.config.edits import NEVER_HELD, outline, weakened
from chainslo_server.config.mistakes import ConfigError, Key, Mistake, dotted
from chainslo_server.config.model import Config
from chainslo_server.config.reading import parse_config, read_text

_log = logging.getLogger(__name__)

# Longer than a save or a sync takes, during which a part of the file may parse.
HOLD_SECONDS = 20


class ConfigFile:
    """Follows a file. A broken one raises `ConfigError` at first, and later changes nothing.

    An edit that only adds applies at once. Any other applies when it has stood for `HOLD_SECONDS`.
    """

    def __init__(
        self, path: Path | None = None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.path = path
        self._clock = clock
        self._text: str | None = read_text(path) if path else ""
        self._lock = threading.Lock()
        self.current: Config = parse_config(self._text, str(path))
        self.error: str | None = None
        """What is wrong with the file on disk."""

        self.is_blank = _is_blank(self._text)
        """Whether there was no file at the start, or nothing in it but comments."""

        self._held: tuple[Config, float] | None = None
        self._since_last_run: Callable[[Config], list[Key]] | None = None

    @property
    def settled(self) -> bool:
        """False while `current` is itself an edit that is held. No job may act on it yet."""
        return self._since_last_run is None

    def resume(self, since_last_run: Callable[[Config], list[Key]]) -> None:
        """Hold what was edited while the server was down. The function gives what that weakens.

        The last run's config cannot stand in meanwhile, since its secrets were not stored.
        """
        self._since_last_run = since_last_run
        self._propose(self.current)

    def refresh(self) -> bool:
        """Read the file again, and return whether `current` changed.

        Contents are compared, not times, since a mounted ConfigMap changes by swapping a link.
        """
        if self.path is None:
            return False
        with self._lock:
            previous = self.current
            try:
                self._read(self.path)
                self.error = None
            except ConfigError as error:
                if str(error) != self.error:
                    _log.error("The config is broken, so the previous one stays:\n%s", error)
                self.error, self._text = str(error), None
                # Unless jobs are waiting for it: a broken file must not silence the pager.
                if self.settled:
                    self._held = None
            if self._held and self._clock() >= self._held[1]:
                self._adopt(self._held[0])
            return self.current != previous

    def _read(self, path: Path) -> None:
        if (text := read_text(path)) == self._text:
            return
        if _is_blank(text) and self.current != Config():
            # Editors empty a file before they write it, and an empty config has no tokens.
            problem = "is empty. To run with no settings, write {} in it."
            raise ConfigError(str(path), [Mistake((), problem)])
        self._propose(parse_config(text, str(path)))
        self._text = text

    def _propose(self, edit: Config) -> None:
        if self._since_last_run:
            keys, in_force = self._since_last_run(edit), edit
        else:
            keys = weakened(outline(self.current), outline(edit))
            in_force = self.current.model_copy(update={k: getattr(edit, k) for k in NEVER_HELD})
        if not keys:
            self._adopt(edit)
            return
        self.current, self._held = in_force, (edit, self._clock() + HOLD_SECONDS)
        _log.warning(
            "%s removes or changes %s. That applies once the file has stood for %d s.%s",
            self.path,
            ", ".join(map(dotted, keys)),
            HOLD_SECONDS,
            "" if self.settled else " Until then, runs are not judged and no alert is sent.",
        )

    def _adopt(self, config: Config) -> None:
        self.current, self._held, self._since_last_run = config, None, None
        if self.path:
            _log.info("Loaded %s.", self.path)


def _is_blank(text: str) -> bool:
    return not re.sub(r"#[^\r\n]*|---", "", text).strip()
