"""ClickHouse's long-term releases, each from the environment that `./dev install` made for it."""

from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from tests.support.clickhouse_front import Front

RELEASES = ("25.8", "26.3")


@contextmanager
def long_term_front(release, folder):
    python = Path(__file__).parents[2] / f".venv/clickhouse-{release}/bin/python"
    if not python.exists():
        pytest.skip(f"ClickHouse {release} is not installed. Run ./dev install.")
    with closing(Front(folder, python)) as front:
        yield front.start()
