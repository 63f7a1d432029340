"""`chainslo free-space`."""

import os
from contextlib import closing
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from chainslo_analysis.text.wording import counted
from chainslo_server.cli.client import DataDirOption, fail
from chainslo_server.cli.serve import ClickHouseOption
from chainslo_server.data_folder import default_data_dir


def free_space(
    before: Annotated[datetime, typer.Option(formats=["%Y-%m-%d"], help="A day, in UTC.")],
    data_dir: DataDirOption = None,
    clickhouse_url: ClickHouseOption = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Drop earlier days' spans, also on a full disk. Their runs stay. Stop the server first."""
    from chainslo_storage.clock import utc_now
    from chainslo_storage.database import Database
    from chainslo_storage.errors import StorageError
    from chainslo_storage.retention import drop_spans

    folder = data_dir or default_data_dir()
    if before.date() > utc_now().date():
        fail("--before cannot be later than today, since today's runs need their spans.")
    if not (clickhouse_url or (folder / "clickhouse").is_dir()):
        fail(f"{folder} holds no data. Name the server's folder with --data-dir.")
    os.umask(0o077)
    try:
        with TemporaryDirectory() as settings:
            if clickhouse_url:
                database = Database.remote(clickhouse_url)
            else:
                database = Database.embedded(folder, without_reserve=Path(settings))
            with closing(database):
                found = counted(drop_spans(database, before.date(), dry_run=True), "span")
                if not yes:
                    typer.confirm(f"Drop {found} for good?", abort=True)
                drop_spans(database, before.date(), dry_run=False)
    except StorageError as error:
        fail(error)
    print(f"Dropped {found}.")
