"""CrewAI. Calls are wrapped where they can be, since its events miss cancellations and pauses."""

from chainslo._frameworks.crewai import (
    aborts,
    agents,
    crews,
    errors,
    events,
    flows,
    internals,
    models,
    tools,
)
from chainslo._frameworks.hooks import Hooks


def install(hooks: Hooks) -> None:
    for part in (internals, aborts, errors, events, crews, agents, flows, models, tools):
        part.install(hooks)
