"""A team's run. Success, a cap and a pause all return alike, and only the stop message differs."""

import weakref
from collections.abc import Iterator
from typing import Any

from chainslo._frameworks.autogen.agents import FRAMEWORK, hand_back, is_result
from chainslo._frameworks.kit.agents import AgentObserver
from chainslo._frameworks.kit.fields import class_names, clean_name, field
from chainslo._frameworks.kit.saved_runs import STATE_KEY, resume
from chainslo._frameworks.supported import AUTOGEN
from chainslo._judging.vocabulary import Outcome
from chainslo._tracker import FunctionCall, Observer, Visitor

_CHAT = "autogen_agentchat.teams._group_chat"
_TEAM = "autogen_agentchat.teams:BaseGroupChat"
_SAVED = "_chainslo_state"
"""The attribute of a team that holds its last run, unless that completed."""
_CAPS = {
    "MaxMessageTermination": "max_messages",
    "TokenUsageTermination": "max_tokens",
    "TimeoutTermination": "timeout",
}
_AT_MAX_TURNS = ("Maximum number of turns", "Max rounds reached")
_END_BY_THEMSELVES = {"GraphFlow", "MagenticOneGroupChat"}
_STRAYS = "a team's caps and pauses count as completed"
_RESUMES = "a resumed run counts as a new one"

_runs: "weakref.WeakValueDictionary[str, _TeamRun]" = weakref.WeakValueDictionary()
"""By the team's id. A runtime that the user has started knows nothing of the caller's context."""


class _TeamRun(AgentObserver):
    error: BaseException | None = None
    """The team raises only its text."""
    stop: Any = None
    _last_speaker: str | None = None

    def __init__(self, call: FunctionCall) -> None:
        team = call.instance
        is_unnamed = team.name == field(team, "DEFAULT_NAME")
        first = clean_name(next(iter(field(team, "_participant_names") or ()), "team"))
        name = None if is_unnamed else team.name
        super().__init__(FRAMEWORK, team, name, entry_point=first, later_calls_recover=False)
        _runs[AUTOGEN.read(team, "BaseGroupChat._team_id", "", lost=_STRAYS)] = self
        saved = vars(team).pop(_SAVED, None) or {}
        if saved.get("paused") or call.kwargs.get("task") is None:
            resume(self.scope, saved)

    def on_item(self, item: Any) -> None:
        if is_result(item):
            hand_back(self.scope, item)
            self._conclude()
        else:
            self._last_speaker = field(item, "source")

    def on_error(self, error: BaseException) -> None:
        self.scope.end((self.error or error) if type(error) is RuntimeError else error)
        self._save()

    def on_leave(self) -> None:
        """Closing the stream runs the team on to its end."""
        if self.stop is not None:
            self._conclude()

    async def afinish(self, error: BaseException | None, result: object = None) -> None:
        if self._has_left and (self.stop or self.error):
            AUTOGEN.run(self._conclude)
        await super().afinish(error, result)

    def _conclude(self) -> None:
        if self.scope.outcome is not None:
            return
        sources = set(self.stop.source.split(", ")) if self.stop else set()
        at = clean_name(self._last_speaker) if self._last_speaker else None
        others = sources - {"HandoffTermination", "ExternalTermination", *_CAPS}
        if self.stop and self.stop.content.startswith(_AT_MAX_TURNS):
            self._hit_cap("max_turns", at)
        elif "HandoffTermination" in sources and not others:
            self.pause(at=at)
        elif "ExternalTermination" in sources and not others:
            self.scope.mark(Outcome.CANCELLED, at=at)
        elif sources and not others:
            self._hit_cap(_CAPS[min(sources)], at)
        self.scope.end(self.error)
        self._save()

    def _hit_cap(self, cap: str, at: str | None) -> None:
        """Where a cap is the only way to end, it is the intended one."""
        ways = {*_conditions_in(field(self.agent, "_termination_condition"))}
        kinds = class_names(self.agent, "autogen_agentchat")
        if ways - {"ExternalTermination", *_CAPS} or _END_BY_THEMSELVES.intersection(kinds):
            self.scope.mark(Outcome.LIMITED, cap=cap, at=at)

    def _save(self) -> None:
        if self.scope.outcome is not Outcome.COMPLETED and (state := self.state_to_save()):
            vars(self.agent)[_SAVED] = {**state, "paused": self.scope.outcome is Outcome.WAITING}


def _conditions_in(condition: Any) -> Iterator[str]:
    if inner := field(condition, "_conditions"):
        for each in inner:
            yield from _conditions_in(each)
    elif condition is not None:
        yield type(condition).__name__


AUTOGEN.observe(f"{_TEAM}.run_stream", lost="teams are not recorded")(_TeamRun)


@AUTOGEN.observe(
    f"{_CHAT}._sequential_routed_agent:SequentialRoutedAgent.on_message_impl",
    lost=_STRAYS,
)
def _enter_team(call: FunctionCall) -> Observer | None:
    run = _runs.get(call.instance.id.key)
    return None if run is None or run.scope.outcome else Visitor(run.scope)


@AUTOGEN.before(
    f"{_CHAT}._base_group_chat_manager:BaseGroupChatManager._signal_termination",
    lost="a team that pauses or hits a cap counts as completed",
)
def _note_stop(call: FunctionCall) -> None:
    if run := _runs.get(call.instance.id.key):
        run.stop = call.argument(0, "message")


@AUTOGEN.before(
    f"{_CHAT}._events:SerializableException.from_exception", lost="errors are all RuntimeError"
)
def _note_error(call: FunctionCall) -> None:
    if run := _TeamRun.nearest():
        run.error = run.error or call.argument(0, "exc")


@AUTOGEN.after(f"{_TEAM}.save_state", lost=_RESUMES)
def _save(call: FunctionCall, state: dict[str, Any]) -> None:
    if saved := vars(call.instance).get(_SAVED):
        state[STATE_KEY] = saved


@AUTOGEN.after(f"{_TEAM}.load_state", lost=_RESUMES)
def _load(call: FunctionCall, result: None) -> None:
    saved = call.argument(0, "state").get(STATE_KEY)
    vars(call.instance)[_SAVED] = saved if isinstance(saved, dict) else None


@AUTOGEN.after(f"{_TEAM}.reset", lost=_RESUMES)
def _reset(call: FunctionCall, result: None) -> None:
    """The paused run may have been saved, for another team to load. So it is left waiting."""
    vars(call.instance).pop(_SAVED, None)
