"""Times that were stored before the server's clock was set back.

Left in the future, a resolve would hide every run until then, and the runs of an outage that is
over would page again when the clock reached them.
"""

from datetime import datetime, timedelta

from chainslo_storage.database import Database
from chainslo_storage.native import STAMP

# Several servers' clocks differ a little, and rows are written while an evaluation runs.
_SKEW = timedelta(seconds=30)
# If it is the present clock that is wrong, as after a start in 1970, history must stay as it is.
LONGEST_STEP = timedelta(days=1)

_NOW = f"{{now:{STAMP}}}"
# By table: the column that holds a row's latest time, and the other times that go with it.
_TIMES = {
    "incident_changes": ("changed_at", [f"opened_at = least(opened_at, {_NOW})"]),
    "health_reports": ("received_at", []),
    "runs": (
        "received_at",
        [
            f"flagged_at = least(flagged_at, {_NOW})",
            f"spend = arrayMap(spent -> (least(spent.1, toStartOfMinute({_NOW})), spent.2), spend)",
        ],
    ),
}


def clamp_future_times(database: Database, now: datetime) -> None:
    """Set the times that alerts go by to `now`, wherever they lie in the future."""
    ahead = {
        table: f"{column} > {{after:{STAMP}}} AND {column} <= {{until:{STAMP}}}"
        for table, (column, _) in _TIMES.items()
    }
    moments = {"now": now, "until": now + LONGEST_STEP}
    counts = (f"(SELECT count() FROM {table} WHERE {where})" for table, where in ahead.items())
    if not database.value(f"SELECT {' + '.join(counts)}", {**moments, "after": now + _SKEW}):
        return
    for table, (column, others) in _TIMES.items():
        database.execute(
            f"ALTER TABLE {table} UPDATE {', '.join([f'{column} = {_NOW}', *others])} "
            f"WHERE {ahead[table]} SETTINGS mutations_sync = 1",
            {**moments, "after": now},
        )
