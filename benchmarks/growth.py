"""What recent reports and the rollup cost as older history grows tenfold."""

import shutil
import statistics
import time
from collections import defaultdict
from contextlib import closing
from datetime import timedelta
from itertools import product

from benchmarks import workload
from benchmarks.measuring import cpu_seconds, scratch_server, wait_until_listed
from chainslo_storage.clock import utc_now
from chainslo_storage.database import Database
from tests.support.pages import draw
from tests.support.pipeline import Pipeline

RECENT_RUNS = 10_000
HISTORIES = (100_000, 1_000_000)
CHAINS = [f"chain-{number}" for number in range(15)]
TURNS = 10
REPEATS = 2
CONFIG = "{retention: {spans: 400d}, defaults: {slo: {completion: 80%}}}"

# Copies of the recent runs and their spans, with new ids, in the 11 weeks before last week.
_NEW_ID = "sipHash128(trace_id, {copy:UInt32})"
_BACK = "toIntervalWeek(1 + {copy:UInt32} % 11)"
_RECENT = "toStartOfHour({since:DateTime64(6, 'UTC')})"
_TIMES = {
    "spans": ["started_at", "received_at"],
    "runs": ["started_at", "ended_at", "placed_at", "received_at"],
    "span_places": ["started_at"],
    "trace_hours": ["hour"],
}


def add_history(database, copies, since, until):
    for copy in range(copies):
        for table, times in _TIMES.items():
            moved = ", ".join(f"{time} - {_BACK} AS {time}" for time in times)
            database.execute(
                f"INSERT INTO {table} SELECT * REPLACE ({_NEW_ID} AS trace_id, {moved}) "
                f"FROM (SELECT * FROM {table} WHERE {times[0]} >= {_RECENT} "
                f"AND {times[0]} < {{until:DateTime64(6, 'UTC')}})",
                {"copy": copy, "since": since, "until": until},
            )
    while database.value("SELECT count() FROM system.merges"):
        time.sleep(1)


def rollup_milliseconds(server, turn):
    with closing(Database.embedded(server.data_dir)) as database:
        pipeline = Pipeline(database).roll()
        for body in workload.requests(1000, seed=turn + 1, per_request=250, over_seconds=60):
            pipeline.send(body)
        before = time.process_time()
        pipeline.roll()
        return (time.process_time() - before) * 1000


def page(server, address, title):
    def ask():
        drawn = draw(server, address)["drawn"]
        assert title in drawn["data"]["title"], drawn

    return ask


def questions(server):
    chain = CHAINS[0]
    run = server.get("/api/v1/runs", limit=1, chain=chain)["runs"][0]["run_id"]

    def routes(*paths, **parameters):
        return lambda: [server.get(f"/api/v1{path}", **parameters) for path in paths]

    return {
        "All chains: /chains, /completion, /steps": routes("/chains", "/completion", "/steps"),
        "One chain: /completion, /steps, /cost, /errors": routes(
            "/completion", "/steps", "/cost", "/errors", chain=chain
        ),
        "/runs": routes("/runs"),
        "/runs/{run_id}": routes(f"/runs/{run}"),
        "Overview page": page(server, "/", "Overview"),
        "Chain page": page(server, f"/chain?chain={chain}", chain),
        "Run page": page(server, f"/runs/{run}", chain),
    }


def query_milliseconds(server, ask):
    before = cpu_seconds(server.process.pid)
    for _ in range(REPEATS):
        ask()
    return (cpu_seconds(server.process.pid) - before) / REPEATS * 1000


def fill(servers):
    """Give the stopped servers the same recent runs, and each its size of history."""
    since, first = utc_now() - timedelta(days=7), servers[0].start()
    # Stopping two hours short keeps the rollup's own runs out of the copies.
    recent = workload.requests(
        RECENT_RUNS, chains=CHAINS, over_seconds=6 * 86400, until_seconds_ago=7200
    )
    workload.send(first.url, recent)
    wait_until_listed(first, RECENT_RUNS)
    first.stop()
    for other in servers[1:]:
        shutil.copytree(first.data_dir, other.data_dir, symlinks=True)
    for server, history in zip(servers, HISTORIES, strict=True):
        with closing(Database.embedded(server.data_dir)) as database:
            add_history(database, history // RECENT_RUNS, since, utc_now() - timedelta(hours=2))
            older = database.value(
                f"SELECT count() FROM current_runs WHERE started_at < {_RECENT}", {"since": since}
            )
            assert older == history, older


def main():
    costs = defaultdict(lambda: defaultdict(list))
    with scratch_server(CONFIG) as small, scratch_server(CONFIG) as large:
        servers = small, large
        fill(servers)
        asked = {server: questions(server.start()) for server in servers}
        # In turns, so that a machine whose speed drifts weighs on both alike. The first warms up.
        for name in asked[small]:
            for turn, server in product(range(TURNS + 1), servers):
                cost = query_milliseconds(server, asked[server][name])
                costs[name][server] += [cost] if turn else []
        for server in servers:
            server.stop()
        for turn, server in product(range(TURNS), servers):
            costs["Rollup of 1,000 new runs"][server].append(rollup_milliseconds(server, turn))

    print(f"| CPU ms | {HISTORIES[0]:,} older runs | {HISTORIES[1]:,} | Ratio |\n|---|---|---|---|")
    for name, turns in costs.items():
        few, many = (statistics.mean(turns[server]) for server in servers)
        print(f"| {name} | {few:.0f} | {many:.0f} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
