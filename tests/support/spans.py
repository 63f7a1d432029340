"""Builds the spans that the SDK would send for a run. See `SyntheticRun` for the rest.

run = Run("triage", at=yesterday, version="2")
run.step("read").model(step="write").step("write", "failed", error="TimeoutError")
pipeline.send(run.end("failed", stopped_at="write", error="TimeoutError").spans)
"""

from chainslo._judging.vocabulary import Attribute, Kind
from chainslo_server.demo.synthetic_run import Sent, SyntheticRun, encode, key_values

__all__ = ["Run", "Sent", "encode", "key_values"]


class Run(SyntheticRun):
    def replace(self):
        """New input arrives on the paused thread."""
        return self._add(Kind.CANCELLATION, self.now, {})

    def approval(self, tool):
        said = {Attribute.TOOL_NAME: tool, Attribute.APPROVED: True}
        return self._add(Kind.APPROVAL, self.now, said)

    def health(self, dropped_spans=None, broken_hook=None):
        attributes = {Attribute.DROPPED_SPANS: dropped_spans, Attribute.BROKEN_HOOK: broken_hook}
        return self._add(Kind.HEALTH, self.now, attributes)

    def take(self):
        """Return the spans made since the last call."""
        taken, self.spans = self.spans, []
        return taken
