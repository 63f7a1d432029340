"""Memory and CPU when idle, and memory over ten minutes of as much load as the server takes."""

import itertools
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from benchmarks import workload
from benchmarks.measuring import (
    cpu_seconds,
    finished_runs,
    megabytes,
    scratch_server,
    wait_until_listed,
)

IDLE_SECONDS = 60
CONNECTIONS = 16
RUNS_PER_REQUEST = 25
CONFIG = "defaults: {slo: {completion: 95%}}"


def idle(server):
    before = cpu_seconds(server.process.pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(server.process.pid) - before) / IDLE_SECONDS
    return f"{megabytes(server.process.pid):.0f} MB, {share:.1%} of a core"


def main(minutes=10):
    with scratch_server(CONFIG) as server:
        server.start()
        print(f"Idle, empty: {idle(server)}")
        bodies, numbers = workload.Templates(400, RUNS_PER_REQUEST), itertools.count()
        stop = threading.Event()

        def send(_):
            statuses = Counter()
            with workload.connect(server.url) as connection:
                while not stop.is_set():
                    status = workload.post(connection, bodies.fresh(next(numbers)))
                    statuses[status] += 1
                    if status != 200:
                        stop.wait(2)
            return statuses

        peaks = []
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            senders = pool.map(send, range(CONNECTIONS))
            try:
                for _ in range(minutes):
                    samples = (stop.wait(1) or megabytes(server.process.pid) for _ in range(60))
                    peaks.append(max(samples))
            finally:
                stop.set()
            statuses = sum(senders, Counter())
        runs, ended = statuses[200] * RUNS_PER_REQUEST, time.monotonic()
        wait_until_listed(server, runs)
        caught_up = time.monotonic() - ended
        assert finished_runs(server) == runs

        rate = runs * workload.SPANS_PER_RUN / minutes / 60
        print(f"Answers: {dict(statuses)}; {rate:,.0f} spans a second")
        print(f"Peak MB by minute: {', '.join(f'{peak:.0f}' for peak in peaks)}")
        print(f"All {runs:,} runs were in the API {caught_up:.0f} s after the load ended")
        time.sleep(IDLE_SECONDS)
        print(f"Idle afterwards: {idle(server)}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
