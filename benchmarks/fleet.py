"""Small batches from 200 agents at once, with the dashboard open in Chromium."""

import asyncio
import random
import statistics
import time
from collections import Counter
from functools import partial
from urllib.parse import urlsplit

from playwright.async_api import async_playwright

from benchmarks.measuring import cpu_seconds, megabytes, scratch_server, wait_until_listed
from chainslo_storage.clock import utc_now
from tests.support.chromium import QUIET, find_chromium
from tests.support.spans import Run, encode
from tests.support.waiting import wait_for

AGENTS = 200
SECONDS = 120
# The SDK's shortest interval between requests.
SECONDS_BETWEEN_REQUESTS = 0.25
STEPS = 20
CONFIG = "defaults: {slo: {completion: 95%}}"


def requests_of_a_run(chain):
    run = Run(chain, utc_now())
    for number in range(STEPS):
        step = f"step-{number % 5}"
        yield encode(run.heartbeat(step).model(step=step).tool("t", step=step).step(step).take())
    yield encode(run.end().take())


async def agent(url, number, until, statuses, waits):
    address, runs = urlsplit(url), 0
    await asyncio.sleep(random.random() * STEPS * SECONDS_BETWEEN_REQUESTS)
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    while time.monotonic() < until:
        for body in requests_of_a_run(f"chain-{number % 15}"):
            started = time.monotonic()
            head = (
                f"POST /v1/traces HTTP/1.1\r\nHost: {address.netloc}\r\n"
                f"Content-Type: application/x-protobuf\r\nContent-Length: {len(body)}\r\n\r\n"
            )
            writer.write(head.encode() + body)
            answer = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(answer.partition(b"content-length:")[2].split()[0]))
            statuses[int(answer.split()[1])] += 1
            waits.append(time.monotonic() - started)
            await asyncio.sleep(SECONDS_BETWEEN_REQUESTS - waits[-1])
        runs += 1
    writer.close()
    return runs


def delays_until_listed(server, until):
    """Send one finished run at a time, and time how long each takes to show in the API."""
    delays = []
    while time.monotonic() < until:
        run, started = Run("probe", utc_now()).step("only").end(), time.monotonic()
        server.send(run.spans)
        wait_for(partial(server.runs, "probe", search=run.id), "the probe's run")
        delays.append(time.monotonic() - started)
        time.sleep(random.uniform(0, 5))
    return delays


async def load(server, statuses, waits):
    """Return the number of runs sent, the dashboard's statuses, and the probe's delays."""
    answers = Counter()
    async with async_playwright() as playwright:
        program = find_chromium()
        browser = await playwright.chromium.launch(executable_path=program, args=QUIET)
        page = await browser.new_page()
        page.on("response", lambda response: answers.update([response.status]))
        await page.goto(server.url)
        until = time.monotonic() + SECONDS
        agents = (agent(server.url, number, until, statuses, waits) for number in range(AGENTS))
        probe = asyncio.to_thread(delays_until_listed, server, until)
        delays, *runs = await asyncio.gather(probe, *agents)
        await page.get_by_text("chain-7").first.wait_for()

        await browser.close()
    return sum(runs) + len(delays), answers, delays


def main():
    statuses, waits = Counter(), []
    with scratch_server(CONFIG) as server:
        pid = server.start().process.pid
        before, started = cpu_seconds(pid), time.monotonic()
        runs, answers, delays = asyncio.run(load(server, statuses, waits))
        took = time.monotonic() - started
        share = (cpu_seconds(pid) - before) / took
        wait_until_listed(server, runs)
        percentiles = statistics.quantiles(waits, n=100)
        print(f"Answers to agents: {dict(statuses)}, {statuses.total() / took:.0f} a second")
        print(f"Acknowledged in {percentiles[49]:.2f} s at p50, {percentiles[98]:.2f} at p99")
        print(f"Answers to the dashboard: {dict(answers)}; all {runs:,} runs are in the API")
        print(f"In the API after {statistics.median(delays):.1f} s, at most {max(delays):.1f}")
        print(f"Server: {share:.0%} of a core, {megabytes(pid):.0f} MB")
        print(f"Errors in its log: {server.log().count('ERROR')}")


if __name__ == "__main__":
    main()
