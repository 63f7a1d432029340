import random

from chainslo_analysis import reports
from chainslo_analysis.chains.suspects import beyond_chance
from chainslo_storage.queries.traits import Trait
from tests.support.spans import Run


def test_pure_noise_lists_nothing_in_95_of_100_trials():
    def lists_something(seed):
        rng = random.Random(seed)
        good = [rng.random() < 0.7 for _ in range(300)]
        parts = []
        for number in range(30):
            share = rng.uniform(0.03, 0.7)
            its = [each for each in good if rng.random() < share]
            parts.append(Trait("a", "tool_called", str(number), sum(its), len(its) - sum(its)))
        return any(beyond_chance(Trait("a", "", "", sum(good), 300 - sum(good)), *parts))

    assert sum(map(lists_something, range(100))) <= 5


def test_each_kind_is_found_and_the_most_harmful_comes_first(pipeline):
    def runs(count, outcome, make=lambda run: run, **identity):
        for number in range(count):
            labels = {"order": str(number), **identity.get("labels", {})}
            run = Run("agent", **{**identity, "labels": labels}).tool("look").model()
            yield from make(run).end(outcome).spans

    pipeline.send(
        [
            *runs(200, "completed", lambda run: run.tool("search")),
            *runs(20, "failed", lambda run: run.tool("book")),
            *runs(16, "failed", lambda run: run.tool("search", "failed")),
            *runs(14, "failed", lambda run: run.model("o3-2025-04-16").tool("search")),
            *runs(12, "failed", lambda run: run.tool("search"), version="2.0"),
            *runs(10, "failed", lambda run: run.tool("search"), labels={"tenant": "a:b"}),
        ]
    ).roll()

    found = reports.suspects(pipeline.database, reports.Selection())

    assert [(each.kind, each.name, each.runs) for each in found] == [
        ("tool_called", "book", 20),
        ("tool_failed", "search", 16),
        ("model", "o3", 14),
        ("version", "2.0", 12),
        ("label", "tenant:a:b", 10),
    ]
    assert (found[0].completion_with, found[0].completion_without) == (0, 200 / 252)
