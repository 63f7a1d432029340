from contextlib import closing

import pytest

import chainslo
from chainslo import _guard
from tests.instrumentation.programs import starter
from tests.instrumentation.wire import Wire


@pytest.fixture(scope="module", autouse=True)
def _loud_faults(tmp_path_factory):
    """The SDK's own faults fail the tests, here and in subprocesses, even if they are swallowed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_guard, "strict", True)
        patch.setenv("_CHAINSLO_STRICT", "1")
        patch.setenv("CHAINSLO_SPOOL_DIR", str(tmp_path_factory.mktemp("spool")))
        yield
        chainslo.uninstrument()


@pytest.fixture(autouse=True)
def _no_faults():
    _guard._warned.clear()
    yield
    faults, _guard.faults[:] = list(_guard.faults), []
    if faults:
        raise faults[0]


@pytest.fixture
def wire(tmp_path, monkeypatch):
    """An OTLP receiver that shows what left the process, with the SDK already pointed at it."""
    monkeypatch.setenv("CHAINSLO_SPOOL_DIR", str(tmp_path / "spool"))
    with closing(Wire()) as receiver:
        chainslo.uninstrument()
        chainslo.instrument(endpoint=receiver.url, service="tests")
        yield receiver
        chainslo.uninstrument()


@pytest.fixture
def start(tmp_path):
    yield from starter(tmp_path)


@pytest.fixture(scope="module")
def results(request, server, start_server):
    """Runs the module's table of `cases`, or those of them that were selected."""
    selected = [
        item.callspec.params["case"]
        for item in request.session.items
        if item.module is request.module and "results" in item.fixturenames
    ]
    return request.module.cases.run(selected, server, start_server)
