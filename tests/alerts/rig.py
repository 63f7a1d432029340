"""The real pipeline and pager on one injected clock, with a webhook to page."""

from datetime import UTC, datetime, timedelta
from textwrap import dedent

from chainslo_alerts.on_call import incidents, objectives
from chainslo_alerts.pager import Pager
from chainslo_server.config import parse_config
from chainslo_server.config.alerting import alert_policy
from chainslo_storage.uptime import record_uptime
from tests.support.spans import Run

# A Wednesday.
START = datetime(2025, 6, 11, 12, 0, 30, tzinfo=UTC)
COMPLETION = "defaults: {slo: {completion: 95%}}\n"


class Rig:
    def __init__(self, pipeline, hook, folder):
        self.pipeline, self.hook, self.folder = pipeline, hook, folder
        self.database, self.clock = pipeline.database, pipeline.clock
        self.clock.now = self._up_since = START
        self.configure("")
        self.pager = self.new_pager()

    def configure(self, text):
        text = dedent(text)
        if "receivers:" not in text:
            text += f"\nreceivers: {{hook: {{type: webhook, url: '{self.hook.url}'}}}}"
        config = parse_config(text)
        self.policy = alert_policy(config, "http://chainslo.test")
        self.pipeline.rules = config.rules()
        return self

    def new_pager(self):
        return Pager(self.database, lambda: self.policy, self.clock, self.folder)

    def ago(self, **duration):
        return self.clock() - timedelta(**duration)

    def runs(self, good=0, bad=0, chain="triage", at=None, step="notify", error="Boom", **run):
        """Return the spans of runs that began at one moment, the good ones first."""
        at, spans = at or self.ago(seconds=5), []
        for index in range(good + bad):
            made = Run(chain, at + timedelta(microseconds=index), **run)
            if index < good:
                spans += made.end().spans
            else:
                made.step(step, "failed", error=error).end("failed", stopped_at=step, error=error)
                spans += made.spans
        return spans

    def store(self, *batches):
        self.pipeline.send([span for batch in batches for span in batch]).roll()
        return self

    def turn(self, pager=None, **later):
        """Let time pass, and give each job one turn."""
        self.clock.advance(**later)
        record_uptime(self.database, self._up_since, self.clock())
        (pager or self.pager).evaluate()
        return self.deliver(pager)

    def deliver(self, pager=None, **later):
        self.clock.advance(**later)
        pager = pager or self.pager
        for job in (pager.sync, pager.deliver):
            job()
            pager.outbox.wait(60)
        pager.sync()
        pager.outbox.wait(60)
        return self

    def slow_turns(self):
        """Long enough for a ticket to be seen twice."""
        return self.turn(minutes=3).turn(minutes=3)

    def restart(self, **down_for):
        self.pipeline.restart(**down_for)
        self._up_since, self.pager = self.clock(), self.new_pager()
        return self

    def set_clock(self, **by):
        """Step the server's clock. The time that it skips is not time spent listening."""
        self.pipeline.pulse()
        self.clock.advance(**by)
        self._up_since = self.pipeline._up_since = self.clock()
        return self

    def alerts(self, **filters):
        return incidents.alerts(self.database, self.policy, self.clock(), **filters)

    def resolve(self, **filters):
        """Resolve by hand, a moment later, every alert that is firing."""
        self.clock.advance(seconds=1)
        firing = self.alerts(firing=True, **filters)
        assert firing
        for alert in firing:
            incidents.resolve(self.database, self.policy, self.clock(), alert.id)
        self.clock.advance(seconds=10)
        return self

    def firing(self, field="kind"):
        return sorted(getattr(alert, field) for alert in self.alerts(firing=True))

    def slos(self, **filters):
        return objectives.slos(self.database, self.policy, self.clock(), **filters)
