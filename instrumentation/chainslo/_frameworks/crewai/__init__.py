"""CrewAI. Calls are wrapped where they can be, since its events miss cancellations and pauses."""

from chainslo._frameworks.crewai import (  # noqa: F401
    budgets,
    crews,
    flows,
    models,
    people,
    planning,
    tools,
)
