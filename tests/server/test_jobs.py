import threading

from chainslo_server.jobs import repeat


def test_a_job_goes_on_after_failing_and_is_logged_once(caplog):
    stop, turns = threading.Event(), []

    def work():
        turns.append(1)
        if len(turns) == 3:
            stop.set()
        raise ValueError("no luck")

    repeat(0.001, "chore", work, stop)

    assert (len(turns), caplog.messages) == (3, ["The chore failed: no luck"])
