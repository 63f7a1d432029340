"""The store remembers its last config, so that a start cannot drop it by mistake."""

import json
import re
from dataclasses import asdict, dataclass
from datetime import timedelta
from pathlib import Path

from pydantic_core import to_json

from chainslo_server.config import Config, ConfigFile
from chainslo_server.config.edits import Outline, outline, weakened
from chainslo_server.config.mistakes import Key, dotted
from chainslo_server.options import CannotStart, Role, ServerOptions
from chainslo_storage.audit import Action, write_actions
from chainslo_storage.clock import utc_now
from chainslo_storage.database import Database
from chainslo_storage.expiring import outlived
from chainslo_storage.state import has_state, read_own_state, read_state, write_own_state

_KEY, _WRITTEN = "config", "config.written"
# The digests that release 0.1.0 stored for the default rules, and for no prices.
_DEFAULT_RULES, _NO_PRICES = "fe7236595de8cc19", "4f53cda18c2baa0c"


@dataclass(frozen=True)
class _LastConfig:
    path: str | None
    had_settings: bool
    outline: Outline
    retention_seconds: list[float]

    def weakened_by(self, config: Config) -> list[Key]:
        return weakened(self.outline, _without_secrets(config))


class ConfigMemory:
    def __init__(self, database: Database, file: ConfigFile) -> None:
        self._database, self._file = database, file
        self._stored: Config | None = None

    def store(self) -> None:
        """Call it often. It writes when another config has come into force."""
        config, path = self._file.current, self._file.path
        if self._file.settled and config is not self._stored:
            last = _LastConfig(
                str(path.absolute()) if path else None,
                _has_settings(config),
                _without_secrets(config),
                _retention_seconds(config),
            )
            self._note_change(config, last.path)
            write_own_state(self._database, _KEY, json.dumps(asdict(last)))
            self._stored = config

    def _note_change(self, config: Config, path: str | None) -> None:
        """A secret that changes during a restart is not seen, since none is stored."""
        written = config.model_dump(exclude_unset=True)
        masked, stored = _masked(written), read_own_state(self._database, _WRITTEN)
        if self._stored is not None:
            keys = _changed(self._stored.model_dump(exclude_unset=True), written)
        else:
            keys = _changed(json.loads(stored), masked) if stored else []
        if keys:
            action = Action(
                utc_now(),
                f"an edit of {path or 'the config'}",
                "changed_config",
                detail=", ".join(keys),
            )
            write_actions(self._database, [action])
        if json.dumps(masked) != stored:
            write_own_state(self._database, _WRITTEN, json.dumps(masked))


def _changed(old: object, new: object, key: Key = ()) -> list[str]:
    """The keys only, three deep at most."""
    if len(key) < 3 and isinstance(old, dict) and isinstance(new, dict):
        return [
            each
            for name in old | new
            for each in _changed(old.get(name), new.get(name), (*key, name))
        ]
    return [dotted(key)] if old != new else []


def check_against_last(database: Database, file: ConfigFile, options: ServerOptions) -> None:
    """Refuse a start whose config is missing or somebody else's, and hold one that is weaker.

    This only reads, and comes before the migrations.
    """
    if not has_state(database):
        return
    config, stored = file.current, read_own_state(database, _KEY)
    last = _LastConfig(**json.loads(stored)) if stored else _inferred(database, config)
    served = f"This data was last served with {last.path or 'a config file'}"
    if last.had_settings and file.is_blank:
        found = f"{file.path} is empty" if file.path else f"{Path.cwd()} has no chainslo.yaml"
        raise CannotStart(
            f"{served}, and {found}. Nothing was changed.\nName that file with --config. To run "
            "with the defaults, which may delete old data and judge runs differently, name a file "
            "that holds {}."
        )
    if Role.JOBS not in options.roles:
        return
    lost = last.weakened_by(config)
    if any(map(float.__lt__, _retention_seconds(config), last.retention_seconds)):
        lost.append(("retention",))
    # A project that was moved leaves no file behind.
    elsewhere = last.path is None or (
        file.path and Path(last.path).exists() and not file.path.samefile(last.path)
    )
    unasked = options.config_is_default and _has_settings(config)
    if unasked and elsewhere and lost and last.had_settings:
        raise CannotStart(
            f"{served}. The chainslo.yaml in {Path.cwd()} would remove or change "
            f"{', '.join(map(dotted, lost))}. Nothing was changed.\n"
            "Name the file that you mean with --config."
        )
    file.resume(last.weakened_by)


def _inferred(database: Database, config: Config) -> _LastConfig:
    """Release 0.1.0 remembered no config, but its data shows whether it had one."""
    known = _without_secrets(config)
    if not (stored := read_state(database, "rollup.rules")):
        return _LastConfig(None, False, known, [])
    rules, retention = json.loads(stored), config.retention
    known["chains"] = {name: {} for name in rules["chains"]} | known["chains"]
    kept_longer = outlived(database, retention.spans, retention.runs)
    had_rules = rules["defaults"] != _DEFAULT_RULES
    had_prices = not (read_state(database, "rollup.rates") or _NO_PRICES).endswith(_NO_PRICES)
    had_receivers = database.value("SELECT 1 FROM deliveries LIMIT 1")
    had_settings = any((kept_longer, rules["chains"], had_rules, had_prices, had_receivers))
    # Their values are unknown, so only their absence can be told.
    if had_rules and config.defaults.rules() == Config().defaults.rules():
        known["defaults"]["rules"] = True
    if had_prices and not config.prices:
        known["prices"] = True
    if had_receivers and not _has_settings(config):
        known["receivers"] = True
    longer = [timedelta.max.total_seconds()] if kept_longer else []
    return _LastConfig(None, had_settings, known, longer)


def _has_settings(config: Config) -> bool:
    return config.model_dump() != Config().model_dump()


def _retention_seconds(config: Config) -> list[float]:
    return [config.retention.spans.total_seconds(), config.retention.runs.total_seconds()]


def _without_secrets(config: Config) -> Outline:
    return _masked(outline(config))


def _masked(settings: Outline) -> Outline:
    """Pydantic masks the secrets. A link such as `runbook` is none, but may hold a password."""
    masked: Outline = json.loads(re.sub(rb'://(?:[^"\\]|\\.)*', b"://", to_json(settings)))
    return masked
