"""Split roles and the real HTTP client, against an HTTP front to the embedded engine."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from chainslo_server.options import Role, ServerOptions
from chainslo_server.server import running
from chainslo_storage.database import Database
from chainslo_storage.errors import StorageError
from chainslo_storage.rollup.queue import pending_batches
from tests.alerts.inboxes import Inbox
from tests.support.clickhouse_front import Front
from tests.support.server import Server, free_port
from tests.support.spans import Run
from tests.support.waiting import wait_for

ROLES = ("collector", "collector", "jobs", "jobs", "web")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Five processes that start together, before ClickHouse does."""
    with ExitStack() as stack:
        front = stack.enter_context(closing(Front(tmp_path_factory.mktemp("front"))))
        front.port = free_port()
        servers = []
        for role in ROLES:
            arguments = ["--role", role, "--clickhouse-url", front.url("split")]
            server = Server(tmp_path_factory.mktemp(role), arguments=arguments)
            servers.append(stack.enter_context(closing(server)).launch())
        wait_for(lambda: all("Waiting" in each.log() for each in servers), servers[0].log, 180)
        front.start()
        for server in servers:
            server.wait_until_serving()
        database = stack.enter_context(closing(Database.remote(front.url("split"))))
        yield SimpleNamespace(
            front=front,
            database=database,
            collectors=servers[:2],
            jobs=servers[2:4],
            web=servers[4],
        )


def status(server, path):
    return server.http.get(server.url + path).status_code


def test_each_role_serves_its_own_share(site):
    spans = Run("shared out").end().spans
    servers = (site.collectors[0], site.jobs[0], site.web)

    assert [each.post(spans).status_code for each in servers] == [200, 404, 404]
    assert b"Send them to a collector" in site.web.post(spans).content
    assert [status(each, "/api/v1/chains") for each in servers] == [404, 404, 200]
    assert {status(each, path) for each in servers for path in ("/readyz", "/metrics")} == {200}


def test_two_collectors_and_two_jobs_count_everything_once(site):
    def play(number):
        run = Run("split")
        for turn in range(4):
            spans = run.model(step="think").step("think").take()
            # Each piece goes to another collector, and a retry to both.
            for collector in site.collectors if turn == 2 else [site.collectors[turn % 2]]:
                collector.send(spans)
        site.collectors[number % 2].send(run.end("failed" if number % 4 else "completed").take())

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(play, range(12)))

    site.web.wait_for_runs("split", 12)
    wait_for(lambda: not pending_batches(site.database), "both jobs to finish")
    runs = site.web.runs("split")
    assert sorted(run["outcome"] for run in runs) == ["completed"] * 3 + ["failed"] * 9
    assert {(run["model_calls"], run["input_tokens"]) for run in runs} == {(4, 400)}
    assert [each.log().count("ERROR") for each in site.jobs] == [0, 0], site.jobs[0].log()


def test_the_jobs_that_remain_after_a_deploy_carry_on(site):
    site.collectors[0].send(Run("deploy").end().spans)
    assert site.jobs.pop().stop() == 0
    site.collectors[1].send(Run("deploy").end().spans)

    assert len(site.web.wait_for_runs("deploy", 2)) == 2


def test_a_backup_of_an_embedded_server_restores_into_a_clickhouse_server(site, server):
    server.send(Run("moved", labels={"tenant": "名"}).model(step="a").step("a").end().spans)
    expected, file = server.wait_for_runs("moved"), site.web.folder / "backup.zip"

    assert server.cli("backup", file).returncode == 0
    result = site.web.cli("restore", file)

    assert result.returncode == 0, result.stderr
    assert site.web.wait_for_runs("moved") == expected


def test_a_wrong_password_ends_the_start_at_once_and_is_not_shown(site, tmp_path, caplog):
    url = site.front.url().replace("word", "wrong")
    refused = pytest.raises(StorageError, match=r"at 127\.0\.0\.1:\d+: .*Authentication failed")

    with refused as raised, running(ServerOptions(tmp_path, clickhouse_url=url, port=0)):
        pass

    assert ("Waiting" in caplog.text, "wrong" in str(raised.value)) == (False, False)


def test_an_outage_gets_503_and_every_role_recovers_unaided(site):
    collector, spans = site.collectors[0], Run("outage").end().spans
    site.front.close()
    answers = [collector.post(spans), site.web.http.get(f"{site.web.url}/api/v1/runs")]
    probes = [
        status(each, path) for each in (collector, site.web) for path in ("/healthz", "/readyz")
    ]
    site.front.start()

    assert [(each.status_code, "Retry-After" in each.headers) for each in answers] == [(503, 1)] * 2
    assert probes == [200, 503, 200, 503]
    wait_for(lambda: collector.post(spans).is_success, "the collector to recover")
    assert len(site.web.wait_for_runs("outage")) == 1
    assert "ss/word" not in collector.log() + answers[1].text


def test_a_clickhouse_that_hangs_fails_the_probe_and_not_the_process(site):
    site.front.process.send_signal(signal.SIGSTOP)
    try:
        assert [status(site.web, path) for path in ("/readyz", "/healthz")] == [503, 200]
    finally:
        site.front.process.send_signal(signal.SIGCONT)

    wait_for(lambda: status(site.web, "/readyz") == 200, "the probe to pass")


def test_only_collectors_record_uptime(site, tmp_path):
    def started(*roles):
        url = site.front.url("alone")
        return running(ServerOptions(tmp_path, clickhouse_url=url, port=0, roles=frozenset(roles)))

    with started(Role.JOBS) as services:
        wait_for(lambda: services.database.value("SELECT count() FROM state"), "the first jobs")
    assert site.database.value("SELECT count() FROM alone.uptime") == 0
    with started(Role.COLLECTOR):
        wait_for(lambda: site.database.value("SELECT count() FROM alone.uptime"), "a pulse")


def test_one_job_pages_and_another_takes_over_when_it_dies(site, tmp_path_factory):
    url = site.front.url("takeover")
    with ExitStack() as stack:
        hook = stack.enter_context(closing(Inbox()))
        config = (
            "evaluate_every: 1s\ndefaults: {page_after_failures: 3}\n"
            f"receivers: {{hook: {{type: webhook, url: '{hook.url}'}}}}"
        )
        first, second = (
            stack.enter_context(closing(Server(folder, config, ["--clickhouse-url", url]))).start()
            for folder in map(tmp_path_factory.mktemp, ("first", "second"))
        )

        def outage(chain, pages):
            second.send([span for _ in range(20) for span in Run(chain).end("failed").spans])
            second.wait_for_runs(chain, 20)
            wait_for(
                lambda: str(second.get("/api/v1/alerts")).count("delivered") == pages, second.log
            )

        outage("before", 1)
        first.kill()
        outage("after", 2)

    assert [body["chain"] for body in hook.bodies] == ["before", "after"]
