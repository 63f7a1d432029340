"""What a dialect makes of one span."""

from typing import Any

Columns = tuple[Any, ...]
"""The columns of `SpanRow` from `source` to `facts`. A plain tuple is faster to build."""
