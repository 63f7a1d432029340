"""CrewAI. Calls are wrapped where they can be, since its events miss cancellations and pauses."""

from chainslo._frameworks.crewai import budgets, crews, flows, models, people, tools  # noqa: F401
