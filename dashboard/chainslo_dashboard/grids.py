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
    scroll_to: int | None = None,
    headed: bool = True,
) -> Node:
    """Each row has a `key`, by which a refresh updates it in place.

    With `scroll_to` the grid has a fixed height, and is first drawn with that row near its top.
    """
    scrolls = scroll_to is not None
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
            "initialState": {"scroll": {"top": (scroll_to or 0) * row_height, "left": 0}},
        },
        className="grid",
        style={"height": "min(640px, 72vh)" if scrolls else None},
    )
