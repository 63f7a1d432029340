import pytest

from tests.producers.traces import Trace


def part(thread, error=None, chain="triage"):
    trace = Trace()
    root = trace.workflow(chain, attributes={"gen_ai.conversation.id": thread})
    trace.agent("approve", root, error=error)
    return trace.encode()


def standing(pipeline):
    return [(run["outcome"], run["verdict"]) for run in pipeline.roll().runs()]


def test_a_pause_waits_until_its_own_thread_and_chain_go_on(pipeline):
    pipeline.send(part("a", "GraphInterrupt") + part("b") + part("a", chain="other"))
    assert standing(pipeline)[0] == ("waiting", "open")

    pipeline.send(part("a"))
    assert standing(pipeline) == [("completed", "ignored"), *[("completed", "good")] * 3]


@pytest.mark.parametrize("order", [1, -1])
def test_the_work_counts_once_whichever_part_comes_first(pipeline, order):
    for body in [part("a", "GraphInterrupt"), part("a")][::order]:
        pipeline.send(body).roll()
    pipeline.clock.advance(days=8)

    assert standing(pipeline) == [("completed", "ignored"), ("completed", "good")]
