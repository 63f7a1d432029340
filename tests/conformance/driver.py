"""What a framework fills in, so that the same scenarios run on it."""

import asyncio
import json

QUESTION = "Where is my secret parcel?"


def lookup(key: str) -> str:
    """Look something up."""
    return f"secret record {key}"


def named(function, name="lookup"):
    function.__name__, function.__doc__ = name, "Do it."
    return function


class Driver:
    title: str
    """Its row in the support table."""
    framework: str
    cap: str
    modes = ("sync", "async", "stream")
    cap_is_silent = True
    raises_tool_errors = False
    tool_tries = 1
    can_cancel = True
    can_pause = False
    """Then it has `pause(agent, mode)`, which returns JSON, and `resume(agent, state, mode)`."""
    has_approvals = False
    """Then its pause is for an approval, and `resume` also takes `approved`."""
    streams_stop_when_left = True

    def build(self, chain, url, tool=lookup, *, rounds=20, needs_approval=False):
        """Return an agent that has one tool, and may use it `rounds` times before it answers."""
        raise NotImplementedError

    def call(self, agent):
        """This and `acall` return the answer's text."""
        raise NotImplementedError

    async def acall(self, agent):
        raise NotImplementedError

    def stream(self, agent):
        """Return an async generator."""
        raise NotImplementedError

    def trace_by_itself(self):
        """Turn on the framework's own OpenTelemetry spans, if it has any."""

    def run(self, agent, mode):
        if mode == "sync":
            return self.call(agent)
        return asyncio.run(self.acall(agent) if mode == "async" else drain(self.stream(agent)))


async def drain(stream):
    async for _ in stream:
        pass


def stored(state):
    return json.loads(json.dumps(state))
