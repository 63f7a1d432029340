from contextlib import closing

import pytest

from chainslo_collector import limits
from tests.collector.running import collector_on


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    """A process's first insert loads libraries, which on a busy machine looks like a hang."""
    monkeypatch.setattr(limits, "MAX_STORING_SECONDS", 200)


@pytest.fixture(scope="module")
def storage(new_database):
    with closing(new_database()) as database:
        yield database


@pytest.fixture
def collector(storage):
    for table in ("spans", "batches", "health_reports"):
        storage.execute(f"TRUNCATE TABLE {table}")
    with collector_on(storage) as running:
        yield running


@pytest.fixture
def post(collector):
    return collector.post
