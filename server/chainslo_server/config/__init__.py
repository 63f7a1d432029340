"""The config file: its keys, how it is read, and how a running server follows changes to it."""

from chainslo_server.config.file import ConfigFile
from chainslo_server.config.mistakes import ConfigError
from chainslo_server.config.model import Config
from chainslo_server.config.reading import load_config, parse_config

__all__ = ["Config", "ConfigError", "ConfigFile", "load_config", "parse_config"]
