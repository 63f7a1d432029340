"""The config of a running server."""

import logging
import threading
from pathlib import Path

from chainslo_server.config.mistakes import ConfigError, Mistake
from chainslo_server.config.model import Config
from chainslo_server.config.reading import parse_config, read_text

_log = logging.getLogger(__name__)


class ConfigFile:
    """Follows a file. A broken one raises `ConfigError` at first, and later changes nothing."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._text = read_text(path) if path else ""
        self._lock = threading.Lock()
        self.current: Config = parse_config(self._text, str(path))
        self.error: str | None = None
        """Why the file on disk is not the config in force, when it is not."""

    def refresh(self) -> bool:
        """Read the file again, and return whether `current` changed.

        Contents are compared, not times, since a mounted ConfigMap changes by swapping a link.
        """
        if self.path is None:
            return False
        with self._lock:
            try:
                changed = self._adopt(read_text(self.path))
            except ConfigError as error:
                if str(error) != self.error:
                    _log.error("The config is broken, so the previous one stays:\n%s", error)
                self.error = str(error)
                return False
            if changed or self.error:
                _log.info("Loaded %s.", self.path)
            self.error = None
            return changed

    def _adopt(self, text: str) -> bool:
        if text == self._text:
            return False
        if not text.strip():
            # Editors empty a file before they write it, and an empty config has no tokens.
            problem = "is empty. To run with no settings, write {} in it."
            raise ConfigError(str(self.path), [Mistake((), problem)])
        previous, self.current = self.current, parse_config(text, str(self.path))
        self._text = text
        return self.current != previous
