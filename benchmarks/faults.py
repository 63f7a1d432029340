"""200 faults under load. Afterwards every acknowledged span is in one run, and every outage paged.

Half of the rounds are on the embedded engine, and half on a ClickHouse server's stand-in.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import httpx

from tests.alerts.inboxes import Inbox
from tests.support.clickhouse_front import Front
from tests.support.server import Server
from tests.support.spans import Run
from tests.support.waiting import wait_for

ROUNDS_PER_OUTAGE = 5
CALLS = 3
# The server, with a clock that the file `offset` moves.
SERVER = """
import datetime, pathlib
from chainslo_storage import clock

class Stepped(datetime.datetime):
    @classmethod
    def now(cls, zone):
        offset = float(pathlib.Path("offset").read_text())
        return datetime.datetime.now(zone) + datetime.timedelta(seconds=offset)

clock.datetime = Stepped
from chainslo_server.__main__ import main
main()
"""
AGENT = f"""
import time, chainslo
chainslo.instrument()
while True:
    with chainslo.chain("load") as run:
        for call in range({CALLS}):
            chainslo.record_model_call("gpt-4o-mini", input_tokens=100, output_tokens=call)
            time.sleep(0.03)
    if chainslo.flush(2):
        print(run.id, flush=True)
"""


class Site:
    def __init__(self, stack, seed, *, embedded):
        self.dice, self.acknowledged = random.Random(seed), set()
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.hook = stack.enter_context(closing(Inbox()))
        self.faults = [self.kill_server, self.kill_agent, self.step_clock]
        self.faults.append(self.fill_disk if embedded else self.stall_storage)
        self.set_clock(0)
        arguments = []
        if embedded:
            self._raise_reserve()
        else:
            self.front = stack.enter_context(closing(Front(self.folder / "front"))).start()
            arguments = ["--clickhouse-url", self.front.url()]
        config = (
            "evaluate_every: 2s\nchains: {'outage-*': {page_after_failures: 3}}\n"
            f"receivers: {{hook: {{type: webhook, url: '{self.hook.url}'}}}}"
        )
        server = Server(self.folder, config, arguments, command=[sys.executable, "-c", SERVER])
        self.server = stack.enter_context(closing(server)).start()
        self.agent = self._start_agent()
        stack.callback(lambda: self.agent.kill())

    def _raise_reserve(self):
        """So that two gigabytes fill the disk."""
        (config := self.folder / "data/clickhouse.d").mkdir(parents=True)
        reserve = shutil.disk_usage(self.folder).free - 3 * 2**29
        (config / "disk.xml").write_text(
            "<clickhouse><storage_configuration><disks><default><keep_free_space_bytes>"
            f"{reserve}</keep_free_space_bytes></default></disks></storage_configuration></clickhouse>"
        )

    def _start_agent(self):
        env = {"CHAINSLO_ENDPOINT": self.server.url, "CHAINSLO_SPOOL_DIR": f"{self.folder}/spool"}
        with (self.folder / "flushed").open("a") as ids:
            command = [sys.executable, "-c", AGENT]
            return subprocess.Popen(
                command, env=os.environ | env, stdout=ids, stderr=subprocess.DEVNULL
            )

    def set_clock(self, seconds):
        (self.folder / "next").write_text(str(seconds))
        (self.folder / "next").replace(self.folder / "offset")

    def kill_server(self):
        self.server.kill()
        self.server.start()

    def kill_agent(self):
        self.agent.kill()
        self.agent.wait()
        self.agent = self._start_agent()

    def step_clock(self):
        self.set_clock(self.dice.uniform(-3600, 3600))

    def fill_disk(self):
        with tempfile.TemporaryFile(dir=self.folder) as ballast:
            os.posix_fallocate(ballast.fileno(), 0, 2**31)
            wait_for(lambda: not self.send("load"), "a refusal")
            time.sleep(self.dice.uniform(0, 2))

    def stall_storage(self):
        assert self.front.process.poll() is None, f"The front exited: {self.front.process.poll()}"
        self.front.process.send_signal(signal.SIGSTOP)
        time.sleep(self.dice.choice([1, 2, 3, 5, 25]))
        self.front.process.send_signal(signal.SIGCONT)

    def send(self, chain, outcome="completed"):
        runs = [Run(chain) for _ in range(10)]
        for run in runs * CALLS:
            run.model()
        spans = [span for run in runs for span in run.end(outcome).spans]
        for _ in range(2):  # As a sender that got no answer does.
            with suppress(httpx.TransportError):
                if self.server.post(spans).is_success:
                    self.acknowledged.update(run.id for run in runs)
                    return True
        return False

    def play(self, rounds):
        over, done, outages = threading.Event(), Counter(), set()

        def load():
            while not over.wait(0.2):
                self.send("load")

        with ThreadPoolExecutor(2) as pool:
            senders = [pool.submit(load) for _ in range(2)]
            try:
                for number in range(rounds):
                    if number % ROUNDS_PER_OUTAGE == 0:
                        outages.add(chain := f"outage-{number}")
                        wait_for(lambda: self.send(chain, "failed"), self.server.log)
                    time.sleep(self.dice.uniform(0.2, 2))
                    (fault := self.dice.choice(self.faults))()
                    done[fault.__name__] += 1
            finally:
                over.set()
        for sender in senders:
            sender.result()
        self.agent.kill()
        self.set_clock(0)
        return self.check(done, outages)

    def check(self, done, outages):
        acknowledged = self.acknowledged | set((self.folder / "flushed").read_text().split())
        found = {}

        def lacking():
            exported = self.server.http.get(f"{self.server.url}/api/v1/export?format=jsonl").text
            runs = [json.loads(line) for line in exported.splitlines()]
            whole = {r["run_id"] for r in runs if r["model_calls"] == CALLS and r["attempts"] == 1}
            told = {body["id"] for body in self.hook.bodies}
            alerts = self.server.get("/api/v1/alerts", since="1d")["alerts"]
            found.update(
                runs_missing=len(acknowledged - whole),
                runs_twice=len(runs) - len({run["run_id"] for run in runs}),
                outages_unpaged=sorted(outages - {body["chain"] for body in self.hook.bodies}),
                incidents_undelivered=len({alert["id"] for alert in alerts} - told),
            )
            return any(found.values())

        wait_for(lambda: not lacking(), lambda: f"{found}\n{self.server.log()}", 180)
        return f"{dict(done)}: {len(acknowledged):,} runs and {len(outages)} outages; {found}"


def main(rounds=200):
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        sites = [Site(stack, seed, embedded=seed == 0) for seed in range(2)]
        print(*pool.map(lambda site: site.play(rounds // 2), sites), sep="\n")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
