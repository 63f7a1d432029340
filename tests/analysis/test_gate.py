"""What open and ignored runs do to a check. Finished runs are in `test_comparisons.py`."""

from datetime import timedelta

import pytest

from chainslo._judging.rules import ChainRules, Rules
from chainslo_analysis import reports
from chainslo_analysis.reports import Calendar, Selection
from tests.analysis.history import CALENDAR, NOW, ago, batch, store
from tests.support.spans import Run

AT_95 = {"min_completion": 0.95}
PASSED, FAILED = ("passed", False), ("failed", False)
PENDING, TOO_FEW = ("not_enough_runs", True), ("not_enough_runs", False)
BASELINES = ["200 good", "30 good 30 bad 200 running", "100 good 3 paused", "30 good 99 ignored"]
CASES = [
    ("1 good 19 running", AT_95, PENDING),
    ("1 good 19 paused", AT_95, PENDING),
    ("1 bad 19 running", AT_95, PENDING),
    ("18 good 2 running", AT_95, PENDING),
    ("19 good 1 running", AT_95, PASSED),
    ("19 good 1 paused", AT_95, PASSED),
    ("2 bad 18 running", AT_95, FAILED),
    ("2 bad 18 running", {**AT_95, "min_runs": 10}, FAILED),
    ("19 good 1 running", {**AT_95, "min_runs": 20}, PENDING),
    ("19 good 1 running", {**AT_95, "min_runs": 50}, TOO_FEW),
    ("100 good 3 paused", AT_95, PASSED),
    ("100 good 3 paused", {**AT_95, "confident": True}, PENDING),
    ("100 good 3 paused", {"min_completion": 0.9, "confident": True}, PASSED),
    ("1 good 19 ignored", AT_95, TOO_FEW),
    ("1 bad 19 ignored", AT_95, FAILED),
    ("20 good 3 ignored", AT_95, PASSED),
    ("25 good 25 running", {"not_worse_than": "200 good"}, PENDING),
    ("100 good 1 paused", {"not_worse_than": "200 good"}, PASSED),
    ("30 good 30 bad 5 running", {"not_worse_than": "200 good"}, FAILED),
    ("30 good 30 bad", {"not_worse_than": "30 good 30 bad 200 running"}, PENDING),
    ("200 good", {"not_worse_than": "100 good 3 paused"}, PASSED),
    ("30 good 99 ignored", {"not_worse_than": "200 good"}, TOO_FEW),
    ("200 good", {"not_worse_than": "30 good 99 ignored"}, TOO_FEW),
    ("2 bad 18 running", {**AT_95, "not_worse_than": "200 good"}, FAILED),
]


def runs_of(version):
    """Each version is named after its runs."""
    words = version.split()
    counts = dict(zip(words[1::2], map(int, words[::2]), strict=True))

    def some(kind):
        return [Run("ship", ago(seconds=5), version=version) for _ in range(counts.get(kind, 0))]

    return [
        *batch("ship", counts.get("good", 0), counts.get("bad", 0), version=version),
        *(run.heartbeat() for run in some("running")),
        *(run.end("waiting") for run in some("paused")),
        *(run.end("cancelled") for run in some("ignored")),
    ]


@pytest.fixture(scope="module")
def database(shared):
    shared.rules = Rules(ChainRules(ignore=("cancelled",)))
    versions = {*BASELINES, *(version for version, *_ in CASES)}
    return store(shared, [run for version in versions for run in runs_of(version)])


def check(database, version, calendar=CALENDAR, **asked):
    return reports.check(database, calendar, Selection(chain="ship", version=version), **asked)


@pytest.mark.parametrize(("version", "asked", "expected"), CASES)
def test_a_result_is_given_once_open_runs_cannot_change_it(database, version, asked, expected):
    answer = check(database, version, **asked)
    assert (answer.result, answer.pending) == expected


def test_the_reason_names_the_runs_that_are_not_counted(database):
    assert [
        check(database, version, **AT_95).conditions[0].reason.split("(100.00%), ")[1]
        for version in ("1 good 19 running", "1 good 19 ignored")
    ] == [
        "which meets 95%. 19 open runs could change that.",
        "but 19 of 20 finished runs are ignored.",
    ]


def test_figures_that_lag_do_not_pass(database, shared):
    shared.send(Run("other", NOW).end().spans)
    answer = check(database, "200 good", Calendar(NOW + timedelta(minutes=1)), **AT_95)
    assert (answer.result, answer.pending) == PENDING
