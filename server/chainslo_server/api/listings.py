"""The shape of an answer that is one named list, such as `{"chains": [...]}`."""

from typing import Any

from pydantic import BaseModel, create_model

Listing = dict[str, list[Any]]


def listing(name: str, item: Any) -> type[BaseModel]:
    """Return a route's `response_model`, which checks its answer and describes it in OpenAPI."""
    field: dict[str, Any] = {name: (list[item], ...)}
    return create_model(name.title().replace("_", ""), **field)
