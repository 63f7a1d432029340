"""The settings that decide how a chain's runs are judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta

from chainslo._judging.patterns import is_among, key_for
from chainslo._judging.vocabulary import Ending, Outcome


@dataclass(frozen=True)
class ChainRules:
    """The config's chain keys of the same names. `runaway_over` gives the last two."""

    required_steps: tuple[str, ...] = ()
    required_tools: tuple[str, ...] = ()
    exempt_steps: tuple[str, ...] = ()
    required_feedback: tuple[str, ...] = ()
    approval_required: tuple[str, ...] = ()
    failure_steps: tuple[str, ...] = ()
    failure_tools: tuple[str, ...] = ()
    accept: tuple[Ending, ...] = ()
    reject: tuple[Ending, ...] = ()
    tool_results_ok: tuple[str, ...] = ()
    ignore_errors: tuple[str, ...] = ()
    good: tuple[Outcome, ...] = (Outcome.COMPLETED,)
    ignore: tuple[Outcome, ...] = ()
    abandon_after: timedelta = timedelta(seconds=90)
    stall_after: timedelta = timedelta(hours=1)
    max_wait: timedelta = timedelta(days=7)
    loop_repeats: int = 4
    loop_ignore: tuple[str, ...] = ()
    runaway_calls: int = 500
    runaway_cost: float = 20.0


@dataclass(frozen=True)
class Rules:
    defaults: ChainRules = ChainRules()
    chains: Mapping[str, ChainRules] = field(default_factory=dict)
    teams: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Each team's chains, by name or pattern."""

    def may_write(self, team: str, chain: str) -> bool:
        """No team is a sender who may write anywhere. A person in several has them with commas."""
        return not team or any(is_among(chain, self.teams.get(one, ())) for one in team.split(","))

    def of(self, chain: str) -> ChainRules:
        return self.chains.get(key_for(chain, self.chains) or "", self.defaults)
