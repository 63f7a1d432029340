"""What a small installation costs: one 10-span run every 2 seconds, with an objective."""

import statistics
import time
from datetime import timedelta

from benchmarks.measuring import cpu_seconds, scratch_server
from chainslo_storage.clock import utc_now
from tests.support.spans import Run

CONFIG = "defaults: {slo: {completion: 95%}}"
EVERY_SECONDS = 2
WARM_UP_RUNS, RUNS, TIMED_RUNS = 15, 90, 30


def ten_spans():
    run = Run("small", utc_now() - timedelta(seconds=1))
    for step in ("read", "think", "write"):
        began = run.now
        run.model(step=step).tool(f"{step}_tool", step=step).step(step, since=began)
    return run.end()


def at_pace(runs, work):
    started, results = time.monotonic(), []
    for number in range(1, runs + 1):
        results.append(work())
        # A little off the beat, so that runs come at every point between the server's own ticks.
        time.sleep(max(started + number * (EVERY_SECONDS + 0.017) - time.monotonic(), 0))
    return results


def seconds_until_listed(server):
    run, posted = ten_spans(), time.monotonic()
    server.send(run.spans)
    while server.http.get(f"{server.url}/api/v1/runs/{run.id}").status_code == 404:
        time.sleep(0.05)
    return time.monotonic() - posted


def main():
    with scratch_server(CONFIG) as server:
        pid = server.start().process.pid
        at_pace(WARM_UP_RUNS, lambda: server.send(ten_spans().spans))
        before, started = cpu_seconds(pid), time.monotonic()
        at_pace(RUNS, lambda: server.send(ten_spans().spans))
        share = (cpu_seconds(pid) - before) / (time.monotonic() - started)
        # Apart, since asking costs the server CPU.
        waits = at_pace(TIMED_RUNS, lambda: seconds_until_listed(server))
    print(f"Server CPU: {share:.1%} of a core")
    print(f"Until a run is in the API: {statistics.median(waits):.2f} s, at most {max(waits):.2f}")


if __name__ == "__main__":
    main()
