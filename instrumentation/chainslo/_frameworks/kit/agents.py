"""One call of an agent: a run if it is outermost, and otherwise a step."""

from typing import Any

from chainslo._frameworks.kit.fields import clean_name
from chainslo._frameworks.kit.saved_runs import state_to_save
from chainslo._frameworks.kit.tools import ToolObserver
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import Invocation, Observer, Scope


class AgentObserver(Observer):
    """`name` is None for an agent that has only its framework's default. See `Invocation`."""

    scope: Invocation

    def __init__(self, framework: str, agent: Any, name: object, **options: Any) -> None:
        options = {"entry_point": "agent", "is_agent": True, "later_calls_recover": True, **options}
        super().__init__(Invocation(framework, clean_name(name) if name else None, **options))
        self.agent = agent

    @classmethod
    def is_running(cls, agent: object) -> bool:
        """Whether one of the agent's methods is only handing the same call on to another."""
        observer = cls.running()
        return observer is not None and observer.agent is agent

    def pause(self, place: Scope | None = None, at: str | None = None) -> None:
        """It will return, to wait for someone. So then does a tool that called it."""
        (place or self.scope).mark(Outcome.WAITING, at=at)
        if isinstance(tool := getattr(self.scope.parent, "observer", None), ToolObserver):
            tool.has_paused = True

    def state_to_save(self) -> dict[str, Any] | None:
        """None inside another framework call, whose own state holds the run."""
        return state_to_save(self.scope) if self.scope.is_outermost else None

    def hand_back(self, output: object) -> None:
        """Text is judged. Any other output has passed the framework's own check."""
        if isinstance(output, str):
            self.scope.hand_back(output)
        else:
            self.scope.hand_back_data()
