"""The rules and prices by which a trial is judged."""

import importlib
import os
from pathlib import Path

from chainslo._judging.rules import Rules
from chainslo._prices import PriceList


def rules_and_prices(config: str | os.PathLike[str] | None) -> tuple[Rules, PriceList]:
    """Those of a `chainslo.yaml`, as the server reads it, or else the defaults."""
    if config is None:
        return Rules(), PriceList()
    try:
        # By name, since nothing else on the agent's side may depend on the server's code.
        reading = importlib.import_module("chainslo_server.config.reading")
    except ModuleNotFoundError as error:
        hint = f"reading {config} needs {error.name}. Run: pip install 'chainslo[testing]'"
        raise ImportError(hint) from error
    found = reading.load_judging_config(Path(config))
    return found.rules(), found.price_list()
