"""`chainslo validate`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from chainslo_analysis.text.wording import counted


def validate(
    file: Annotated[Path | None, typer.Argument(help="Default: ./chainslo.yaml.")] = None,
    config: Annotated[
        Path | None, typer.Option(envvar="CHAINSLO_CONFIG", help="The same, as `serve` takes it.")
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the config's JSON Schema instead.")
    ] = False,
) -> None:
    """Check a config file, and name the line, key and fix of each mistake."""
    from chainslo_server.config import ConfigError, load_config
    from chainslo_server.config.consistency import cautions
    from chainslo_server.config.schema import json_schema

    if schema:
        print(json.dumps(json_schema(), indent=2))
        return
    path = file or config or Path("chainslo.yaml")
    try:
        loaded = load_config(path)
    except ConfigError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(1) from None
    contents = (
        f"{counted(len(loaded.chains), 'chain')}, {counted(len(loaded.receivers), 'receiver')}"
    )
    print(f"{path} is valid: {contents}.")
    for caution in cautions(loaded):
        print(f"Note: {caution}")
