import gc
import os
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from uuid import uuid4

import certifi
import pytest
from hypothesis import HealthCheck, settings

from chainslo_storage.database import Database
from chainslo_storage.schema import stored_version
from tests.support.pipeline import Pipeline, open_database
from tests.support.server import Server

# Set before any framework is imported, and inherited by every subprocess.
_SCRATCH = tempfile.mkdtemp(prefix="chainslo-tests-")
for _name in [name for name in os.environ if name.startswith(("CHAINSLO_", "OTEL_"))]:
    if not _name.startswith("CHAINSLO_TEST_"):
        del os.environ[_name]
os.environ.update(
    ANONYMIZED_TELEMETRY="false",
    AWS_EC2_METADATA_DISABLED="true",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_STORAGE_DIR=f"{_SCRATCH}/crewai",
    CREWAI_TESTING="true",
    CREWAI_TRACING_ENABLED="false",
    DASH_DISABLE_VERSION_CHECK="true",
    DO_NOT_TRACK="1",
    AGENT_FRAMEWORK_USER_AGENT_DISABLED="true",
    AZURE_TELEMETRY_DISABLED="true",
    LANGCHAIN_TRACING_V2="false",
    LANGGRAPH_CLI_NO_ANALYTICS="1",
    LANGGRAPH_NO_VERSION_CHECK="true",
    LANGSMITH_TRACING="false",
    LITELLM_LOCAL_MODEL_COST_MAP="true",
    TRACELOOP_TELEMETRY="false",
    XDG_CACHE_HOME=f"{_SCRATCH}/cache",
    XDG_DATA_HOME=f"{_SCRATCH}/data",
    XDG_STATE_HOME=f"{_SCRATCH}/state",
)

# Each HTTP client would spend longer on the whole list of certificate authorities than on its
# requests. Only installers leave this machine, and they are given the list back.
_END = "-----END CERTIFICATE-----"
_AUTHORITY = Path(_SCRATCH, "authority.pem")
_AUTHORITY.write_text(Path(certifi.where()).read_text().partition(_END)[0] + _END)
os.environ.setdefault("CHAINSLO_TEST_AUTHORITIES", os.environ.get("SSL_CERT_FILE", certifi.where()))
os.environ["SSL_CERT_FILE"] = str(_AUTHORITY)

pytest.register_assert_rewrite("tests.conformance")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_unconfigure():
    shutil.rmtree(_SCRATCH, ignore_errors=True)


def pytest_collection_finish():
    """The frameworks' modules are most of what each garbage collection would go through."""
    gc.freeze()


def pytest_collection_modifyitems(items):
    """Start the longest files first, so that no worker is left alone with one at the end."""
    longest = ("test_real_producers", "test_durability", "test_demo", "test_installs", "test_drill")
    items.sort(key=lambda item: item.path.stem not in longest)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


def _fail_skips_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """Makes empty, migrated databases. The caller closes each."""
    folder = tmp_path_factory.mktemp("engine")
    # The embedded engine would restart whenever its last database closed.
    with closing(open_database(folder, "anchor", migrated=False)):
        yield lambda name=None, **how: open_database(folder, name or f"test_{uuid4().hex}", **how)


@pytest.fixture(scope="session")
def spare_databases(new_database):
    """Those that are empty again. Migrating one takes longer than most tests do."""
    yield (spares := [])
    for spare, _ in spares:
        spare.close()


def _schema_of(database):
    return database.value(
        "SELECT (arraySort(groupArray(create_table_query)), (SELECT count() FROM system.mutations "
        "WHERE database = currentDatabase())) FROM system.tables WHERE database = currentDatabase()"
    ), stored_version(database)


@pytest.fixture
def database(new_database, spare_databases):
    if spare_databases:
        opened, schema = spare_databases.pop()
    else:
        schema = _schema_of(opened := new_database())
    yield opened
    if opened._closed:
        opened = new_database(opened.name, migrated=False)
    if _schema_of(opened) != schema:
        with closing(opened):
            opened.execute(f"DROP DATABASE {opened.name}")
        return
    filled = "SELECT DISTINCT table FROM system.parts WHERE database = currentDatabase()"
    for (table,) in opened.plain_rows(f"{filled} AND active AND table != 'schema_versions'"):
        opened.execute(f"TRUNCATE TABLE {table}")
    for patched in vars(opened).keys() & vars(Database).keys():
        delattr(opened, patched)
    spare_databases.append((opened, schema))


@pytest.fixture
def pipeline(database):
    return Pipeline(database)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One real server with no config, shared by every test. Use a chain name of your own."""
    with closing(Server(tmp_path_factory.mktemp("server"))) as shared:
        yield shared.start()


@pytest.fixture(scope="module")
def start_server(tmp_path_factory):
    """Starts real servers, which stop when the module's tests end."""
    with ExitStack() as servers:

        def start(config=None, **options):
            made = Server(tmp_path_factory.mktemp("server"), config, **options)
            return servers.enter_context(closing(made)).start()

        yield start
