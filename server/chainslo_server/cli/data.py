"""`chainslo backup`, `restore` and `delete`."""

from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated

import typer

from chainslo_analysis.text.wording import counted
from chainslo_server.cli.client import Api, fail
from chainslo_server.cli.shared_options import with_api


@with_api
def backup(
    api: Api,
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The zip file to write.")],
) -> None:
    """Save everything that a running server has stored."""
    from chainslo_storage.backup import check_backup
    from chainslo_storage.errors import BadBackup

    try:
        # Only a whole backup takes the name, so a failure leaves the last one in place.
        with NamedTemporaryFile(dir=file.parent, prefix=f".{file.name}.", delete=False) as partial:
            try:
                with api.stream("GET", "/backup") as response:
                    partial.writelines(response.iter_bytes())
                check_backup(partial)
                Path(partial.name).replace(file)
            finally:
                Path(partial.name).unlink(missing_ok=True)
    except BadBackup as error:
        fail(error)
    except OSError as error:
        fail(f"Cannot write {file}: {error.strerror}.")
    print(f"Wrote {file} ({file.stat().st_size / 1e6:.1f} MB).")


@with_api
def restore(
    api: Api,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A backup.")],
) -> None:
    """Add a backup to a running server's data."""
    with file.open("rb") as body, api.stream("POST", "/restore", content=body, timeout=None):
        print(f"Restored {file}.")


@with_api
def delete(
    api: Api,
    run: Annotated[
        list[str] | None, typer.Option(help="A run's id, or the run_id you gave it. Repeatable.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(help="key:value. Repeatable; a run must have them all.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete runs and their spans for good."""
    if not run and not label:
        fail("Name what to delete with --run or --label.")
    chosen = {"run_id": run or [], "label": label or []}
    found = api.delete("/runs", chosen, {"dry_run": True})["runs"]
    if not found:
        print("No run matches.")
        return
    if not yes:
        typer.confirm(f"Delete {counted(found, 'run')} for good?", abort=True)
    print(f"Deleted {counted(api.delete('/runs', chosen)['runs'], 'run')}.")
