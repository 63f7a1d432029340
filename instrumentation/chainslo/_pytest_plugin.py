"""pytest loads this wherever chainslo is installed, so it does and imports nothing until asked."""

from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from chainslo.testing import Runs

_RUNS = pytest.StashKey["Runs"]()
_MOST_SHOWN = 5


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "chainslo(config): judge chainslo_runs by this file, from the root directory"
    )


@pytest.fixture
def chainslo_runs(request: pytest.FixtureRequest) -> Iterator["Runs"]:
    """Call it for the test's runs so far, oldest first. They reach no server."""
    from chainslo.testing import recording

    marker = request.node.get_closest_marker("chainslo")
    named = marker and next(iter([*marker.args, *marker.kwargs.values()]), None)
    with recording(named and request.config.rootpath / named) as runs:
        request.node.stash[_RUNS] = runs
        yield runs
    del request.node.stash[_RUNS]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when == "call" and _RUNS in item.stash:
        runs = item.stash[_RUNS]()
        trees = "\n\n".join(map(str, runs[-_MOST_SHOWN:])) or "The test made no run."
        cut = f" (the last {_MOST_SHOWN} of {len(runs)})" if len(runs) > _MOST_SHOWN else ""
        report.sections.append((f"chainslo runs{cut}", trees))
    return report
