"""Runs that the dashboard's tests look at."""

import json
import random
from datetime import timedelta

from chainslo._judging.vocabulary import Attribute
from tests.support.spans import Run

MARKUP = '<b id="injected">bold</b> & <a href="/x">%{y}</a>'
LONG = "سلسلة-обработка-заказов-订单处理-" + "very-long-name-" * 10


def checkout(at, fails=False, chain="checkout", **options):
    """Three steps, of which `charge` is the one that fails."""
    run = Run(chain, at, **{"environment": "production", "version": "1.0", **options})
    since = run.now
    run.model(step="read", input_tokens=2000, output_tokens=300).step("read", since=since)
    since = run.now
    if not fails:
        return run.tool("card", step="charge").step("charge", since=since).step("ship").end()
    content = {
        Attribute.TOOL_ARGUMENTS: json.dumps({"card": MARKUP, "amount": 12}),
        Attribute.ERROR_MESSAGE: "The card was declined.",
    }
    run.tool("card", "failed", step="charge", error="CardError", attributes=content)
    run.step("charge", "failed", error="CardError", since=since)
    return run.end("failed", stopped_at="charge", error="CardError")


def approved(at):
    run = Run("refunds", at, conversation_id="thread-77", run_id="order/42")
    messages = [{"role": "user", "parts": [{"type": "text", "content": "Refund order 42."}]}]
    since = run.now
    run.model(step="check", attributes={Attribute.INPUT_MESSAGES: json.dumps(messages)})
    run.step("check", since=since).step("approve", "waiting").end("waiting", stopped_at="approve")
    return run.resume(hours=3).step("approve").step("pay").end()


def looping(at, turns=1666):
    """Three spans a turn, and then a failure."""
    run = Run("research", at).step("plan")
    since = run.now
    for _ in range(turns):
        run.model(step="search", seconds=0.01)
        run.tool("web_search", step="search", fingerprint=1, seconds=0.01)
        run.tool("fetch_page", step="search", fingerprint=2, seconds=0.01)
    run.tool("fetch_page", "failed", step="search", error="HTTPError")
    run.step("search", "failed", error="HTTPError", since=since)
    return run.end("failed", stopped_at="search", error="HTTPError")


def wandering(at, calls=300):
    """Calls with no pattern, of which one in the middle ends the run."""
    run, rng = Run("wanderer", at), random.Random(1)
    for index in range(calls):
        since, last = run.now, index == calls // 2
        step, outcome = f"visit_{index}", "failed" if last else "completed"
        run.tool(f"tool_{rng.randrange(50)}", outcome, step=step, error="Boom" if last else None)
        run.step(step, outcome, since=since)
    return run.end("failed", stopped_at=f"visit_{calls // 2}", error="Boom")


def oddly_named(at, name):
    """Every name that a span can carry is `name`."""
    step = name.replace("/", "")
    run = Run(name, at, version=name, environment=name, labels={"k": name}, conversation_id=name)
    since = run.now
    run.model(name, step=step).tool(name, "failed", step=step, error=name)
    return run.step(step, "failed", error=name, since=since).end(
        "failed", stopped_at=step, error=name
    )


def fleet(now, chains=200):
    """The higher a chain's number, the more of its four runs fail."""
    return [
        checkout(
            now - timedelta(seconds=turn),
            turn < number // 50,
            f"fleet-{number:03}",
            environment="fleet",
        )
        for number in range(chains)
        for turn in range(4)
    ]
