"""Spans from every other producer."""

from typing import Any

from chainslo_collector.attributes import Attributes, as_name
from chainslo_collector.dialects.reading import Reading
from chainslo_storage.spans import ForeignKind


def read(span: Any, attributes: Attributes, scope: str, *, store_content: bool) -> Reading:
    attributes.clear()
    return Reading("otlp", ForeignKind.OTHER.value, as_name(span.name))
