"""Measures the CPU that alerting takes with many chains and runs, as a ratio to one plain report.

    python benchmarks/alert_cost.py

Rows go straight into the runs table of a scratch database, spread evenly over 28 days.
"""

import argparse
import tempfile
import time
from contextlib import closing
from datetime import timedelta
from functools import partial
from pathlib import Path
from statistics import mean

from chainslo_alerts.evaluation.evaluator import Evaluator
from chainslo_alerts.on_call.backtest import backtest
from chainslo_alerts.on_call.objectives import slos
from chainslo_server.config import parse_config
from chainslo_server.config.alerting import alert_policy
from chainslo_storage.clock import utc_now
from chainslo_storage.database import Database
from chainslo_storage.schema import migrate
from chainslo_storage.uptime import record_uptime

CONFIG = """
defaults:
  no_data_after: 2h
  max_spend: {hour: 500}
  slo: {completion: 95%, cost: {under: 0.50, target: 99%}, duration: {under: 2m, target: 95%}}
"""
RUNS = """
INSERT INTO runs (
    started_at, placed_at, ended_at, received_at, trace_id, chain, outcome, verdict, cost_usd,
    active_seconds, spend, revision
)
WITH
    {now:DateTime64(6, 'UTC')} - toIntervalMillisecond(number * {apart:UInt64}) AS at,
    cityHash64(number, {seed:UInt64}) % 1000 < {bad:UInt32} AS bad
SELECT at, at, at, at, sipHash128(number, {seed:UInt64}),
    concat('chain-', number % {chains:UInt32}), if(bad, 'failed', 'completed'),
    if(bad, 'bad', 'good'), 0.01, 5, [(toStartOfMinute(at), 0.01)], 1
FROM numbers({runs:UInt64})
"""
PLAIN_REPORT = "SELECT chain, countIf(verdict = 'good') / count() FROM current_runs GROUP BY chain"


def cpu_ms(work):
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def measure(database, chains, runs):
    policy, evaluator = alert_policy(parse_config(CONFIG), ""), Evaluator(database)
    now = started = utc_now()

    def add(runs, apart, bad, seed):
        values = {"now": now, "chains": chains, "runs": runs, "apart": apart, "bad": bad}
        database.execute(RUNS, {**values, "seed": seed})

    def turns(count, new_runs, bad=25):
        nonlocal now
        taken = []
        for _ in range(count):
            now += policy.evaluate_every
            record_uptime(database, started, now)
            if new_runs:
                add(new_runs, 1, bad, int(now.timestamp()))
            taken.append(cpu_ms(partial(evaluator.evaluate, policy, now)))
        return mean(taken)

    add(runs, 28 * 86_400_000 // runs, 25, 0)
    database.execute("OPTIMIZE TABLE runs FINAL")
    turns(1, 1)
    yield (
        "A plain completion report",
        mean(cpu_ms(lambda: database.rows(PLAIN_REPORT)) for _ in range(5)),
    )
    yield "An evaluation, with new runs", turns(10, 12)
    turns(6, 0)
    yield "An evaluation, idle", turns(12, 0)
    yield "`/slos`", cpu_ms(lambda: slos(database, policy, now))
    week = (database, policy, now - timedelta(days=7), now)
    yield "A backtest of one chain's week", cpu_ms(lambda: backtest(*week, chain="chain-0"))
    yield "The evaluation at which every chain pages", turns(1, 30 * chains, bad=1000)
    assert sum(incident.firing for incident in evaluator.incidents.values()) >= chains
    now += timedelta(hours=1)
    yield "An evaluation with all of those open", turns(5, 12, bad=1000)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chains", type=int, default=200)
    parser.add_argument("--runs", type=int, default=1_000_000)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database.embedded(Path(folder))) as database,
    ):
        migrate(database)
        rows = list(measure(database, options.chains, options.runs))
    print("| Work | CPU ms | Times the report |\n|---|--:|--:|")
    for work, taken in rows:
        print(f"| {work} | {taken:,.0f} | {taken / rows[0][1]:.1f} |")


if __name__ == "__main__":
    main()
