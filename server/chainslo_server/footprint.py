"""Process-wide settings for a process that is only a server."""

import gc
import sys


def keep_lean() -> None:
    # The ClickHouse driver loads these if they are installed. Nothing here needs them, and they
    # would add about 90 MB and double the time to start.
    for unused in ("numpy", "pandas", "pyarrow"):
        sys.modules.setdefault(unused, None)  # type: ignore[arg-type]
    # Ingest makes many short-lived tuples and no cycles, so frequent collections find nothing.
    gc.set_threshold(50_000, 20, 20)
