"""Twelve made-up weeks of five chains: a bad release, an outage, approvals, a loop, a grader."""

import json
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from chainslo._judging.vocabulary import Attribute
from chainslo_server.demo.synthetic_run import SyntheticRun

INVOICES = "invoice-intake (synthetic)"
REFUNDS = "refund-approval (synthetic)"
RESEARCH = "research-agent (synthetic)"
ONBOARDING = "customer-onboarding (synthetic)"
TRAVEL = "travel-agent (synthetic)"

_DAYS = 84
_TENANTS = ("tenant-a", "tenant-b", "tenant-c")
_SMALL, _LARGE = ("openai", "gpt-4o-mini"), ("anthropic", "claude-sonnet-4-5")
_MESSAGES = {"ValidationError": "due: '31/12' is not a date.", "KeyError": "No such order."}


class _Task(NamedTuple):
    name: str
    failure_rate: float
    error: str
    model: tuple[str, str] | None = None
    tool: str | None = None


def _captured(step: _Task) -> dict[str, str]:
    """What `capture_content=True` would add to a failed tool call."""
    return {
        Attribute.ERROR_MESSAGE: _MESSAGES.get(step.error, "The service did not answer."),
        Attribute.TOOL_ARGUMENTS: json.dumps({"document": "synthetic-0042", "due": "31/12"}),
    }


@dataclass
class _Story:
    """One run in the making."""

    rng: random.Random
    now: datetime
    start: datetime

    @property
    def days_ago(self) -> float:
        return (self.now - self.start) / timedelta(days=1)

    def begin(self, chain: str, framework: str, releases: dict[int, str]) -> SyntheticRun:
        """`releases` names each version by how many days ago it came out."""
        return SyntheticRun(
            chain,
            self.start,
            service="synthetic",
            environment="synthetic",
            framework=framework,
            version=releases[min(day for day in releases if day >= self.days_ago)],
            conversation_id=f"thread-{self.rng.randrange(16**6):06x}",
            labels={"synthetic": "true", "tenant": self.rng.choice(_TENANTS)},
        )

    def goes_through(self, run: SyntheticRun, *steps: _Task) -> bool:
        """Play the steps. If one fails, end the attempt there."""
        for step in steps:
            since, failed = run.now, self.rng.random() < step.failure_rate
            outcome, error = ("failed", step.error) if failed else ("completed", None)
            if step.model:
                self.ask(run, step.name, step.model, None if step.tool else error)
            if step.tool:
                seconds = self.rng.uniform(0.1, 1.2)
                content = _captured(step) if failed else None
                run.tool(
                    step.tool,
                    outcome,
                    step=step.name,
                    error=error,
                    seconds=seconds,
                    attributes=content,
                )
            run.step(step.name, outcome, error=error, since=since, seconds=0.02)
            if failed:
                where = {Attribute.ERROR_LOCATION: f"steps/{step.name}.py:42"}
                run.end("failed", stopped_at=step.name, error=error, attributes=where)
                return False
        return True

    def ask(
        self, run: SyntheticRun, step: str, model: tuple[str, str], error: str | None = None
    ) -> None:
        run.model(
            model[1],
            "failed" if error else "completed",
            step=step,
            provider=model[0],
            error=error,
            input_tokens=None if error else self.rng.randrange(1500, 6000, 50),
            output_tokens=None if error else self.rng.randrange(100, 700, 10),
            seconds=self.rng.uniform(0.6, 4),
        )

    def loop(self, run: SyntheticRun, turns: int) -> None:
        for _ in range(turns):
            self.ask(run, "search", _LARGE)
            run.tool("web_search", step="search", fingerprint=1, seconds=0.8)
            run.tool("fetch_page", step="search", fingerprint=2, seconds=0.5)


def _invoice(story: _Story) -> SyntheticRun:
    run = story.begin(INVOICES, "langgraph", {_DAYS: "2.3.0", 52: "2.4.0", 4: "2.5.0"})
    bad_release = story.days_ago <= 4
    if story.goes_through(
        run,
        _Task("fetch_invoice", 0.004, "TimeoutError", tool="download_pdf"),
        _Task("extract_fields", 0.16 if bad_release else 0.008, "ValidationError", _SMALL, "parse"),
        _Task("match_order", 0.006, "KeyError", _SMALL, "find_order"),
        _Task("post_to_ledger", 0.003, "ConnectionError", tool="create_entry"),
    ):
        run.end()
    return run


def _refund(story: _Story) -> SyntheticRun:
    run, rng = story.begin(REFUNDS, "langgraph", {_DAYS: "1.8.2", 30: "1.9.0"}), story.rng
    if not story.goes_through(run, _Task("check_policy", 0.006, "RateLimitError", _LARGE)):
        return run
    if rng.random() < 0.5:
        run.step("approve", "waiting").end("waiting", stopped_at="approve")
        wait = timedelta(hours=rng.expovariate(1 / 9))
        if run.now + wait > story.now - timedelta(minutes=5):
            return run
        run.resume(seconds=wait.total_seconds()).step("approve")
    notify = _Task("notify_customer", 0.03, "SMTPError", _SMALL, "send_email")
    # Most failures are tried again, and the second attempt pays a second time.
    for _ in range(2):
        since = run.now
        run.tool("issue_refund", step="pay", effect=1, seconds=0.7).step("pay", since=since)
        if story.goes_through(run, notify):
            return run.end()
        if rng.random() < 0.3:
            break
        run.resume(seconds=20)
    return run


def _research(story: _Story) -> SyntheticRun:
    run = story.begin(RESEARCH, "crewai", {_DAYS: "0.7.0", 20: "0.8.0"})
    if not story.goes_through(run, _Task("plan", 0.005, "APITimeoutError", _LARGE)):
        return run
    if story.rng.random() < 0.025:
        since = run.now
        story.loop(run, 25)
        run.step("search", "limited", since=since)
        return run.end("limited", stopped_at="search", attributes={Attribute.CAP: "max_iter"})
    if story.goes_through(
        run,
        _Task("search", 0.02, "HTTPError", _LARGE, "web_search"),
        _Task("write_report", 0.01, "RateLimitError", _LARGE),
    ):
        run.end()
    return run


def _onboarding(story: _Story) -> SyntheticRun:
    run, luck = story.begin(ONBOARDING, "adk", {_DAYS: "4.0.1"}), story.rng.random()
    outage = 22.6 < story.days_ago < 23.5
    if not story.goes_through(
        run,
        _Task("verify_identity", 0.95 if outage else 0.004, "ServiceUnavailable", tool="check_id"),
        _Task("create_account", 0.003, "IntegrityError", _SMALL, "insert_account"),
    ):
        return run
    if luck < 0.004:
        return run.end("cancelled", stopped_at="send_welcome")
    # Now and then the agent forgets the last step, and returns as if all were well.
    if luck < 0.012 or story.goes_through(
        run, _Task("send_welcome", 0.002, "SMTPError", _SMALL, "send_email")
    ):
        run.end()
    return run


def _travel(story: _Story) -> SyntheticRun:
    """It raises nothing, and often rebooks the wrong flight."""
    run, rng = story.begin(TRAVEL, "langgraph", {_DAYS: "1.2.0"}), story.rng
    rebooks = rng.random() < 0.4
    for tool in ("find_booking", "change_flight" if rebooks else "send_itinerary"):
        story.goes_through(run, _Task("model", 0, "", _SMALL), _Task("tools", 0, "", tool=tool))
    story.goes_through(run, _Task("model", 0, "", _SMALL))
    if rng.random() < (0.65 if rebooks else 0.04):
        return run.end().feedback("grader", passed=False, note="This is not the flight asked for.")
    return run.end().feedback("grader", passed=True)


_RUNS_A_DAY: dict[Callable[[_Story], SyntheticRun], int] = {
    _invoice: 50,
    _refund: 25,
    _research: 15,
    _onboarding: 35,
    _travel: 12,
}

RUNS = _DAYS * sum(_RUNS_A_DAY.values()) + 1


def synthetic_runs(rng: random.Random, now: datetime) -> Iterator[SyntheticRun]:
    """Yield `RUNS` runs, a day at a time. The last is still looping."""
    for day in range(_DAYS, 0, -1):
        for tell, count in _RUNS_A_DAY.items():
            for _ in range(count):
                start = now - timedelta(days=day - 0.995 * rng.random())
                yield tell(_Story(rng, now, start))
    story = _Story(rng, now, now - timedelta(minutes=2))
    run = story.begin(RESEARCH, "crewai", {_DAYS: "0.8.0"})
    story.goes_through(run, _Task("plan", 0, "", _LARGE))
    story.loop(run, 18)
    yield run.heartbeat("search")
