"""`chainslo export`."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from chainslo_server.cli.client import Api, fail
from chainslo_server.cli.shared_options import with_api, with_filters


class ExportFormat(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


@with_api
@with_filters("chain", "outcome")
def export(
    api: Api,
    filters: dict[str, Any],
    form: Annotated[
        ExportFormat | None,
        typer.Option("--format", help="Default: jsonl if --output ends so, otherwise csv."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Default: standard output.")
    ] = None,
) -> None:
    """Write runs out as CSV or JSON Lines, oldest first."""
    chosen = form or ("jsonl" if output and output.suffix == ".jsonl" else "csv")
    with api.stream("GET", "/export", {**filters, "format": chosen}) as response:
        if output:
            _save(response.iter_bytes(), output)
        else:
            sys.stdout.buffer.writelines(response.iter_bytes())


def _save(pieces: Iterable[bytes], output: Path) -> None:
    """An export that breaks off must not pass for a whole one, nor replace one."""
    in_place = output.is_symlink() or (output.exists() and not output.is_file())
    draft = output if in_place else output.with_name(f"{output.name}.partial")
    try:
        if not in_place:
            draft.unlink(missing_ok=True)
        # Runs hold labels and ids, so the file is its owner's alone.
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(pieces)
        if not in_place:
            draft.replace(output)
    except OSError as error:
        fail(f"Cannot write {output}: {error.strerror}.")
    finally:
        if not in_place and draft.exists():
            draft.unlink()
