"""AG Grid, for the lists that are too long or too wide for a plain table."""

from collections.abc import Mapping, Sequence
from typing import Any

from dash_ag_grid import AgGrid

from chainslo_dashboard.visit import Node

_HEADER_HEIGHT = 34


def column(field: str, title: str, width: int, flex: int = 0, **more: Any) -> dict[str, Any]:
    size = {"minWidth": width, "flex": flex} if flex else {"width": width}
    return {"field": field, "headerName": title, **size, **more}


def number(field: str, title: str, width: int) -> dict[str, Any]:
    return column(field, title, width, type="rightAligned")


def grid(
    key: str,
    columns: Sequence[Mapping[str, Any]],
    rows: Sequence[Mapping[str, Any]],
    row_height: int,
    *,
    scrolls: bool = False,
    headed: bool = True,
    **more: Any,
) -> Node:
    """Each row has a `key`, by which a refresh updates it in place."""
    return AgGrid(
        id=key,
        columnDefs=columns,
        rowData=rows,
        getRowId="params.data.key",
        rowClassRules={look: f"params.data.{look}" for look in ("selected", "stop")},
        defaultColDef={
            "cellRenderer": "Cell",
            "cellDataType": False,
            "sortable": False,
            "resizable": False,
            "suppressMovable": True,
        },
        dashGridOptions={
            "domLayout": "normal" if scrolls else "autoHeight",
            "rowHeight": row_height,
            "headerHeight": _HEADER_HEIGHT if headed else 0,
            "animateRows": False,
            "enableCellTextSelection": True,
            "ensureDomOrder": True,
            "suppressCellFocus": True,
            "suppressHeaderFocus": True,
            "suppressScrollOnNewData": True,
        },
        className="grid",
        style={"height": "min(640px, 72vh)" if scrolls else None},
        **more,
    )
