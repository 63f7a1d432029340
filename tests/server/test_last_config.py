"""A start with no config, or the wrong one, on data that had one."""

import json
import sys
from contextlib import closing
from datetime import timedelta

import pytest

from chainslo_server.config import ConfigFile
from chainslo_server.config.file import HOLD_SECONDS
from chainslo_server.last_config import ConfigMemory, check_against_last
from chainslo_server.options import ALL_ROLES, CannotStart, Role, ServerOptions
from chainslo_storage.clock import utc_now
from chainslo_storage.state import write_state
from tests.config.test_edits import FULL
from tests.support.server import Server
from tests.support.spans import Run
from tests.support.waiting import wait_for

CONFIG = "retention: {spans: 365d}\nchains: {billing: {required_tools: [charge]}}\n"
FULL_WITH_RULES = FULL.replace("support-triage", "a").replace(
    "defaults:", "defaults:\n  max_wait: 1d"
)
# As release 0.1.0 wrote them with no config.
NO_RULES = {"defaults": "fe7236595de8cc19", "chains": {}}
NO_PRICES = "1/0.4.0/4f53cda18c2baa0c"


@pytest.fixture
def seconds():
    return [0]


@pytest.fixture
def start(database, tmp_path, seconds):
    def start(text=None, name="ours.yaml", roles=ALL_ROLES, named=True):
        path = None if text is None else tmp_path / name
        if path:
            path.write_text(text)
        file = ConfigFile(path, lambda: seconds[0])
        options = ServerOptions(tmp_path, path, roles=roles, config_is_default=not named)
        check_against_last(database, file, options)
        ConfigMemory(database, file).store()
        return file

    return start


@pytest.mark.parametrize("last", [CONFIG, "auth: {read_token: a}", "retention: {spans: 90d}"])
def test_no_config_or_an_empty_one_is_refused_in_every_role(start, last):
    start(last)

    for text in (None, "", "---\n# chains:\n"):
        for role in Role:
            with pytest.raises(CannotStart, match=r"last served with .*ours\.yaml.*\n.*--config"):
                start(text, "other.yaml", roles={role})


def test_a_store_that_never_had_settings_starts_without_any(start):
    assert [start(text).settled for text in (None, "", "{}", None, "# soon")] == [True] * 5


def test_another_folders_config_has_to_be_named_unless_it_loses_nothing(start, tmp_path):
    start(CONFIG)
    for text, lost in [("timezone: Asia/Tokyo", "chains.billing"), (CONFIG[25:], "retention")]:
        with pytest.raises(CannotStart, match=f"would remove or change {lost}"):
            start(text, "other.yaml", named=False)

    assert not start("timezone: Asia/Tokyo", "other.yaml").settled
    assert not start("{}", "other.yaml", named=False).settled
    assert start(CONFIG, "copy.yaml", named=False).settled
    (tmp_path / "copy.yaml").unlink()
    assert not start("timezone: Asia/Tokyo", "moved.yaml", named=False).settled


def test_an_edit_made_while_the_server_was_down_is_held_until_it_is_undone_or_has_stood(
    start, seconds, database
):
    start(FULL)
    assert start(FULL).settled
    assert "SECRET" not in str(database.rows("SELECT * FROM state"))

    half = start(FULL[: FULL.index("chains:")])
    assert not half.settled
    half.path.write_text(FULL)
    half.refresh()
    assert (half.settled, list(half.current.chains)) == (True, ["support-triage"])

    # A file that breaks meanwhile must not keep the jobs waiting for good.
    emptied = start("{}")
    emptied.path.write_text("chains: [")
    seconds[0] += HOLD_SECONDS
    emptied.refresh()
    ConfigMemory(database, emptied).store()
    assert (emptied.settled, start().settled) == (True, True)


@pytest.mark.parametrize(
    ("rules", "prices", "received_minutes_ago", "refused"),
    [
        pytest.param(NO_RULES, NO_PRICES, 5, False, id="no config, and a fresh backfill"),
        pytest.param(NO_RULES, NO_PRICES, 60, True, id="a longer retention"),
        pytest.param({**NO_RULES, "defaults": "1"}, NO_PRICES, 5, True, id="defaults"),
        pytest.param({**NO_RULES, "chains": {"a": "1"}}, NO_PRICES, 5, True, id="a chain"),
        pytest.param(NO_RULES, "1/0.4.0/1", 5, True, id="prices"),
    ],
)
def test_data_of_the_first_release_shows_whether_it_had_a_config(
    start, pipeline, rules, prices, received_minutes_ago, refused
):
    # It was stopped 90 days ago, so all of its data is past the default retention by now.
    pipeline.clock.advance(days=-90)
    for days in (2, 100):
        pipeline.send(Run("a", pipeline.clock() - timedelta(days)).end().spans).roll()
    stopped = pipeline.clock() + timedelta(minutes=received_minutes_ago)
    state = {"rules": json.dumps(rules), "rates": prices, "swept_at": stopped.isoformat()}
    for key, value in state.items():
        write_state(pipeline.database, f"rollup.{key}", value)

    if refused:
        with pytest.raises(CannotStart, match="last served with a config file"):
            start()
        with pytest.raises(CannotStart, match="would remove or change"):
            start("timezone: Asia/Tokyo", named=False)
        assert start(FULL_WITH_RULES, named=False).settled
    else:
        assert start().settled


def test_a_real_server_keeps_its_data_and_outcomes_through_wrong_starts(tmp_path):
    def outcomes():
        return [run["outcome"] for run in server.runs("billing", since="200d")]

    # The hold outlasts the test, however slow the machine.
    script = (
        "from chainslo_server.config import file; file.HOLD_SECONDS = 600; "
        "from chainslo_server.__main__ import main; main()"
    )
    with closing(Server(tmp_path, CONFIG, command=[sys.executable, "-c", script])) as server:
        server.start().send(Run("billing", utc_now() - timedelta(days=100)).end().spans)
        server.wait_for_runs("billing", since="200d")
        server.stop()

        server.config_path.unlink()
        assert server.launch().process.wait(120) == 2
        assert f"last served with {server.config_path}" in server.log()

        server.config_path.write_text("{}")
        server.start().send(Run("billing").end().spans)
        [notice] = wait_for(lambda: server.get("/api/v1/notices")["notices"], "the banner")
        assert notice["message"].startswith("In 60 minutes, retention will delete up to 1 span")
        assert "removes or changes chains.billing" in server.log()
        assert outcomes() == ["incomplete"]

        server.config_path.write_text(CONFIG)
        wait_for(lambda: outcomes() == ["incomplete"] * 2, outcomes)
        wait_for(lambda: not server.get("/api/v1/notices")["notices"], "the banner to go")
