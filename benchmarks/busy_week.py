"""What pages and alerts cost as the runs in the week shown grow tenfold."""

import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from itertools import islice, product
from pathlib import Path

from benchmarks import alert_cost, workload
from benchmarks.growth import CHAINS, CONFIG, page
from benchmarks.measuring import cpu_seconds, megabytes, scratch_server, wait_until_listed
from chainslo_storage.database import Database
from chainslo_storage.schema import migrate

SENT_RUNS = 10_000
WEEKS = (50_000, 500_000)
TURNS = 10
NEW_RUNS = 25
PAGES = {
    "The overview": ("/", "Overview"),
    "A chain's page": (f"/chain?chain={CHAINS[0]}", CHAINS[0]),
}


def fill(servers):
    """Send some runs, and copy them under new ids. The copies have no spans."""
    first = servers[0].start()
    workload.send(
        first.url, workload.requests(SENT_RUNS, chains=CHAINS, over_seconds=7 * 86400 - 3600)
    )
    wait_until_listed(first, SENT_RUNS)
    first.stop()
    shutil.copytree(first.data_dir, servers[1].data_dir, symlinks=True)
    for server, runs in zip(servers, WEEKS, strict=True):
        with closing(Database.embedded(server.data_dir)) as database:
            database.execute(
                "INSERT INTO runs SELECT * EXCEPT number REPLACE (sipHash128(trace_id, number) AS "
                "trace_id, concat(conversation_id, toString(number)) AS conversation_id) "
                f"FROM numbers({runs // SENT_RUNS - 1}) AS n, (SELECT * FROM runs FINAL) AS sent"
            )
            while database.value("SELECT count() FROM system.merges"):
                time.sleep(1)
            assert database.value("SELECT count() FROM current_runs") == runs


def page_costs():
    """New runs come before every look, as they would on a busy server."""
    costs = defaultdict(lambda: defaultdict(list))
    with scratch_server(CONFIG) as small, scratch_server(CONFIG) as large:
        fill(servers := (small, large))
        for server in servers:
            page(server.start(), "/runaways", "Runaways")()  # This loads Dash.
        for turn, (server, runs) in product(range(TURNS + 1), zip(servers, WEEKS, strict=True)):
            workload.send(
                server.url,
                workload.requests(NEW_RUNS, seed=turn + 1, chains=CHAINS, over_seconds=60),
            )
            wait_until_listed(server, runs + (turn + 1) * NEW_RUNS) if turn else time.sleep(10)
            for name, address in PAGES.items():
                before = cpu_seconds(server.process.pid)
                page(server, *address)()
                used = (cpu_seconds(server.process.pid) - before) * 1000
                costs[name if turn else f"{name}, first look after a start"][runs].append(used)
        print(f"The larger server ended at {megabytes(large.process.pid):.0f} MB.")
    return {
        name: [statistics.mean(by_size[runs]) for runs in WEEKS] for name, by_size in costs.items()
    }


def evaluation_cost(runs_a_week):
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database.embedded(Path(folder))) as database,
    ):
        migrate(database)
        rows = dict(islice(alert_cost.measure(database, len(CHAINS), 4 * runs_a_week), 2))
    return rows["An evaluation, with new runs"]


def main():
    costs = page_costs() | {"An alert evaluation": list(map(evaluation_cost, WEEKS))}
    print(f"| CPU ms | {WEEKS[0]:,} runs a week | {WEEKS[1]:,} | Ratio |\n|---|--:|--:|--:|")
    for name, (few, many) in costs.items():
        print(f"| {name} | {few:,.0f} | {many:,.0f} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
