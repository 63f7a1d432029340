import time


def wait_for(condition, what, timeout=60):
    """Poll until `condition` returns something true, and return that.

    `what` may be a function, to describe the last state seen.
    """
    deadline, pause = time.monotonic() + timeout, 0.02
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Timed out waiting for {what() if callable(what) else what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.3)
    return result
