"""The embedded engine's folder: its lock and its settings."""

import fcntl
from contextlib import ExitStack
from pathlib import Path

from chainslo_storage.errors import DataFolderInUse, StorageError

# Left alone, the embedded engine takes 90% of the machine, caches 5 GB of marks, and wakes many
# times a second to look at its memory, or for parts to remove.
_ENGINE_CONFIG = """<clickhouse>
  <max_server_memory_usage_to_ram_ratio>0.5</max_server_memory_usage_to_ram_ratio>
  <mark_cache_size>67108864</mark_cache_size>
  <index_mark_cache_size>33554432</index_mark_cache_size>
  <memory_worker_period_ms>2000</memory_worker_period_ms>
  <merge_tree>
    <merge_tree_clear_old_parts_interval_seconds>10</merge_tree_clear_old_parts_interval_seconds>
  </merge_tree>
</clickhouse>
"""
# The embedded engine does not notice a failed write, and commits the empty files. It does check for
# room before an insert or a merge, so it has to stop well before the disk is full.
_DISK_CONFIG = """<clickhouse><storage_configuration><disks><default>
  <keep_free_space_bytes>67108864</keep_free_space_bytes>
</default></disks></storage_configuration></clickhouse>
"""
# By default, a table with over 100 damaged parts keeps the engine from starting. The sleep is the
# default too, but an older clickhouse.xml has a longer one, which every deletion would wait out.
_UPKEEP_CONFIG = """<clickhouse>
  <background_processing_pool_thread_sleep_seconds_if_nothing_to_do
    >0.1</background_processing_pool_thread_sleep_seconds_if_nothing_to_do>
  <merge_tree>
    <max_suspicious_broken_parts>1000000</max_suspicious_broken_parts>
    <max_suspicious_broken_parts_bytes>1000000000000000</max_suspicious_broken_parts_bytes>
  </merge_tree>
</clickhouse>
"""


def claim(folder: Path, name: str, resources: ExitStack) -> None:
    """Lock the folder first: the engine's own refusal is a stack trace."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = resources.enter_context((folder / f"{name}.lock").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (folder / "clickhouse").mkdir(mode=0o700, exist_ok=True)
    except BlockingIOError:
        raise DataFolderInUse(
            f"Another chainslo server is using {folder}. Stop it, or choose another --data-dir."
        ) from None
    except OSError as error:
        raise StorageError(f"Cannot use {folder} as the data folder: {error.strerror}.") from error


def write_config(folder: Path, *, reserve: bool) -> Path:
    """Files that are there already are the operator's, and stay as they are."""
    (folder / "clickhouse.d").mkdir(mode=0o700, exist_ok=True)
    files = {"clickhouse.xml": _ENGINE_CONFIG, "clickhouse.d/upkeep.xml": _UPKEEP_CONFIG}
    for name, text in (
        files | ({"clickhouse.d/disk.xml": _DISK_CONFIG} if reserve else {})
    ).items():
        if not (folder / name).exists():
            (folder / name).write_text(text)
    return folder / "clickhouse.xml"
