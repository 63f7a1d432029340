from contextlib import closing

import pytest

from tests.analysis.history import NOW
from tests.support.pipeline import Pipeline


@pytest.fixture(scope="module")
def shared(new_database):
    """A pipeline for a whole module, whose tests only read."""
    with closing(new_database()) as database:
        pipeline = Pipeline(database)
        pipeline.clock.now = NOW
        yield pipeline
        database.execute(f"DROP DATABASE {database.name}")
