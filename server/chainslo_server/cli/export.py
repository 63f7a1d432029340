"""`chainslo export`."""

import os
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from chainslo_server.cli import filters
from chainslo_server.cli.client import DEFAULT_URL, Api, DataDirOption, TokenOption, UrlOption, fail


class ExportFormat(StrEnum):
    CSV = "csv"
    JSONL = "jsonl"


def export(
    form: Annotated[
        ExportFormat | None,
        typer.Option("--format", help="Default: jsonl if --output ends so, otherwise csv."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Default: standard output.")
    ] = None,
    chain: filters.Chain = None,
    since: filters.Since = None,
    until: filters.Until = None,
    environment: filters.Environment = None,
    version: filters.Version = None,
    label: filters.Labels = None,
    outcome: filters.Outcomes = None,
    url: UrlOption = DEFAULT_URL,
    token: TokenOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Write runs out as CSV or JSON Lines, oldest first."""
    question = {
        "format": form or ("jsonl" if output and output.suffix == ".jsonl" else "csv"),
        "chain": chain,
        "since": since,
        "until": until,
        "environment": environment,
        "version": version,
        "label": label,
        "outcome": outcome,
    }
    with Api(url, token, data_dir).stream("GET", "/export", question) as response:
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
