"""Nothing acknowledged is lost, whenever the server dies."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import httpx

from chainslo_storage.clock import utc_now
from tests.support.server import Server
from tests.support.spans import Run
from tests.support.waiting import wait_for

ROUNDS = 8
SENDERS = 4
RUNS_PER_REQUEST = 10


def request(rng):
    """Runs on two days, so that an insert is more than one part."""
    runs = [
        Run("durable", utc_now() - timedelta(days=rng.choice([1, 2]))).model().tool("t").end()
        for _ in range(RUNS_PER_REQUEST)
    ]
    return [run.id for run in runs], [span for run in runs for span in run.spans]


def load_until_killed(server, rng, answers_before_kill):
    """Return the run ids that were acknowledged, and the requests that never were."""
    acknowledged, unanswered, enough = [], [], threading.Event()

    def send(_):
        for _ in range(1000):
            ids, spans = request(rng)
            try:
                server.send(spans)
            except httpx.TransportError:
                unanswered.append((ids, spans))
                return
            acknowledged.extend(ids)
            if len(acknowledged) >= answers_before_kill * RUNS_PER_REQUEST:
                enough.set()

    with ThreadPoolExecutor(SENDERS) as pool:
        senders = pool.map(send, range(SENDERS))
        try:
            assert enough.wait(60), server.log()
            # Not a wait for anything: it moves the kill through the next commit.
            threading.Event().wait(rng.uniform(0.07, 0.17))
        finally:
            server.kill()
        list(senders)
    return acknowledged, unanswered


def test_kills_under_load_lose_nothing_and_count_nothing_twice(tmp_path):
    rng = random.Random(1)
    acknowledged, retry = set(), []
    with closing(Server(tmp_path)) as server:
        for _ in range(ROUNDS):
            server.start()
            for ids, spans in retry:
                server.send(spans)
                acknowledged.update(ids)
            answered, unanswered = load_until_killed(server, rng, rng.randrange(4, 24))
            acknowledged.update(answered)
            # The other senders died with the server, and left whatever they left.
            retry = unanswered[::2]

        server.start()
        admin = {"Authorization": f"Bearer {server.admin_token}"}

        def stored_traces():
            query = {"query": "SELECT uniqExact(run_id) FROM spans"}
            response = server.http.post(f"{server.url}/api/v1/sql", json=query, headers=admin)
            return response.json()["rows"][0][0]

        def settled():
            # SQL shows a span only once it is rolled up.
            runs = server.runs("durable")
            whole = acknowledged <= {run["run_id"] for run in runs}
            return whole and len(runs) == stored_traces() and runs

        runs = wait_for(settled, "every acknowledged trace to be a run")

    assert len(runs) == len({run["run_id"] for run in runs})
    assert {(run["outcome"], run["model_calls"], run["tool_calls"]) for run in runs} == {
        ("completed", 1, 1)
    }
