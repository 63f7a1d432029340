"""Feedback, suspects and quiet endings on the pages, and who may mark a run."""

import json

import pytest
from playwright.sync_api import expect

from chainslo._judging.vocabulary import Attribute
from tests.support.spans import Run

READ = "read" * 8
CONFIG = "chains: {travel: {required_feedback: [grader, review]}}"
NOTE = "<img src=x onerror=alert(1)> wrong flight"


@pytest.fixture(scope="module")
def site(browser, start_server):
    server = start_server(CONFIG)

    def booked(tool, passed):
        return Run("travel").tool(tool).end().feedback("grader", passed=passed, note=NOTE)

    def overflowed(tokens):
        said = {
            Attribute.ERROR_CODE: "context_length_exceeded",
            Attribute.ERROR_MESSAGE: f"Request req_a{tokens} has {tokens:,} tokens.",
        }
        return Run("travel").end("failed", error="BadRequestError", attributes=said)

    runs = [
        *(booked("book", passed=False) for _ in range(12)),
        *(booked("look", passed=True) for _ in range(30)),
        *(overflowed(tokens) for tokens in (130_001, 240_555)),
        Run("travel").model().end(attributes={Attribute.FLAW: "empty_answer"}),
        Run("travel").model().model(outcome="failed", error="TimeoutError").end(),
        Run("travel", run_id="unread").end(),
    ]
    server.send([span for run in runs for span in run.spans])
    server.wait_for_runs("travel", 42, lambda run: run["feedback"])
    return server


def test_a_chain_shows_its_feedback_endings_errors_and_suspects(reader):
    reader.go("/chain?chain=travel")

    expect(reader.row("feedback", "grader")).to_contain_text("71.4%")
    expect(reader.row("endings", "empty_answer")).to_contain_text("Add accept: [empty_answer]")
    reported = reader.row("endings", "last_model_error")
    expect(reported).to_contain_text("Only reportedAdd reject: [last_model_error]")
    overflowed = reader.row("errors", "context_length_exceeded")
    expect(overflowed).to_contain_text("2 \N{MULTIPLICATION SIGN} Request # has # tokens.")
    reader.click(reader.row("suspects", "Runs that called book").get_by_role("link"))
    expect(reader.page.locator("#runs h2")).to_have_text("12 runs")


def test_the_list_filters_by_it_and_a_run_shows_it_as_text(reader):
    reader.go("/runs?chain=travel")
    reader.choose("Failed feedback", "grader")
    expect(reader.page.locator("#runs h2")).to_have_text("12 runs")

    reader.click(reader.page.locator("a.row-link").first)
    expect(reader.row("feedback", "grader")).to_contain_text(NOTE)


def test_a_reviewer_marks_a_run_and_a_reader_cannot(reader, site, start_server):
    reader.go("/runs/unread")
    reader.page.get_by_placeholder("Why?").fill("It never booked.")
    with reader.page.expect_request(lambda sent: '"mark' in (sent.post_data or "")) as marking:
        reader.page.get_by_role("button", name="Mark wrong").click()

    expect(reader.row("feedback", "review")).to_contain_text("It never booked.")
    expect(reader.page.locator("h1")).to_contain_text("Incomplete")

    tokens = {"read_token": READ, "ingest_token": "ingest" * 6}
    locked = start_server(json.dumps({"auth": tokens}))

    def replayed(token):
        return locked.http.post(
            f"{locked.url}/_dash-update-component",
            json=marking.value.post_data_json,
            headers={"Authorization": f"Bearer {token}"},
        ).text

    assert "Not marked: this needs the admin token." in replayed(READ)
    assert "no run of yours" in replayed(locked.admin_token)
