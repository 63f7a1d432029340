"""Runs the commands on the manual's task pages, as they are written."""

import re
import shlex
from datetime import timedelta

import pytest

from chainslo_storage.clock import utc_now
from tests.instrumentation.provider import provider
from tests.support.manual import blocks, commands
from tests.support.spans import Run
from tests.support.waiting import wait_for


def triage(version, environment, count, bad, hours_ago=0, tokens=100):
    at = utc_now() - timedelta(hours=hours_ago, minutes=1)
    for index in range(count):
        run = Run("support-triage", at, version=version, environment=environment)
        run.model(step="draft", input_tokens=tokens).step("draft")
        if index < bad:
            run.step("post", "failed", error="TimeoutError")
            yield run.end("failed", stopped_at="post", error="TimeoutError")
        else:
            yield run.tool("post_reply", step="post").step("post").end()


@pytest.fixture(scope="module")
def site(start_server):
    with provider({}) as hook:
        [config] = blocks("tasks/first-objective", "yaml")
        server = start_server(config, env={"PAGER_URL": hook.url})
        runs = [
            *triage("1.6", "production", 100, 1, hours_ago=30),
            *triage("1.7", "production", 100, 20, hours_ago=3),
            *triage("1.8", "ci", 40, 1),
            *triage("1.9", "ci", 40, 0, tokens=9000),
        ]
        server.send([span for run in runs for span in run.spans])
        wait_for(lambda: server.get("/api/v1/runs")["total"] == len(runs), "the rollup")
        server.hook = hook
        yield server


def said(site, page):
    done = [site.cli(*shlex.split(line)[1:]) for line in commands(f"tasks/{page}")]
    assert [each.stdout + each.stderr for each in done if each.returncode] == []
    return [each.stdout for each in done]


def test_the_first_objective_ends_with_a_test_page(site):
    assert "support-triage" in said(site, "first-objective")[0]
    assert "test" in [request["kind"] for request in site.hook.requests]


def test_the_reports_lead_to_the_release_the_step_and_the_error(site):
    compared, steps, errors, _, suspects, runs = said(site, "find-the-cause")
    assert "Worse than 1.6: completion 80.0% against 99.0%, mostly at post" in compared
    assert re.search(r"Fix post", steps)
    assert "timeout" in errors
    assert "1.7" in suspects
    assert runs.count("failed") == 5


def test_the_gate_passes_a_mended_version_and_fails_a_dear_one(site):
    text, markdown = said(site, "gate-a-deploy")
    assert "for 1.7: not worse" in text
    assert "| not_worse_than | passed |" in markdown.replace("\\", "")

    dear = site.cli(*shlex.split(commands("tasks/gate-a-deploy")[0].replace("1.8", "1.9"))[1:])
    assert dear.returncode == 1
    assert "a run against" in dear.stdout
