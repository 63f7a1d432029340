"""Google ADK.

It wraps methods rather than adding a plugin: plugins see no function nodes, cancellations or direct
model calls, one that returns a value hides the next, and an error in one fails the user's run.
"""

from chainslo._frameworks.adk import live, models, nodes, runner, tools  # noqa: F401
