"""What tasks and lone agents produced, and which of it a kickoff returns."""

import weakref
from collections import deque
from typing import Any, NamedTuple

from chainslo._frameworks.kit.fields import class_names, field
from chainslo._frameworks.kit.handed_back import HandedBack
from chainslo._frameworks.supported import CREWAI
from chainslo._judging.replies import flaw_of_reply, is_json_data
from chainslo._judging.vocabulary import Ending
from chainslo._tracker import Invocation, Scope
from chainslo._tracker.attempt import Attempt
from chainslo._tracker.content import as_text

_OUTPUTS = frozenset({"CrewOutput", "LiteAgentOutput", "TaskOutput"})
# What an agent that plans answers when none of its steps gave a result.
_NO_RESULT = "Agent completed execution but produced no final output."
_REMEMBERED = 16


class _Produced(NamedTuple):
    output: object
    judged: HandedBack
    wants_structure: bool


_produced: weakref.WeakKeyDictionary[Attempt, deque[_Produced]] = weakref.WeakKeyDictionary()


def note(scope: Scope, output: Any, subject: Any, response_format: object) -> None:
    """An agent has finished. `subject` is its task, or itself."""
    if scope.is_in_tool or not isinstance(text := _text_of(output), str):
        return
    ending, tool = None, ""
    if not text.strip() or text == _NO_RESULT:
        ending = Ending.EMPTY_ANSWER
    elif tool := _tool_called_in(text, subject):
        ending = Ending.BROKEN_TOOL_CALL
    elif field(subject, "response_model") and not is_json_data(text):
        ending = Ending.MISSING_OUTPUT
    wants_structure = bool(response_format or field(subject, "output_pydantic", "output_json"))
    produced = _Produced(output, HandedBack(text, None, ending, scope.blame, tool), wants_structure)
    _produced.setdefault(scope.attempt, deque(maxlen=_REMEMBERED)).append(produced)


def hand_back(invocation: Invocation, result: Any) -> None:
    if invocation.is_outermost:
        _judge(result, list(_produced.pop(invocation.attempt, ()))).report(invocation)


def _judge(result: Any, produced: list[_Produced]) -> HandedBack:
    text = _text_of(result)
    if isinstance(result, str):
        same = (each.judged for each in reversed(produced) if each.judged.value == text)
        return next(same, HandedBack(text))
    if not _is_output(result):
        return HandedBack(result)
    outputs = reversed(field(result, "tasks_output") or [result])
    last = next((each for output in outputs for each in produced if each.output is output), None)
    # If its last task said nothing, a crew returns the output of the one before.
    if last is not None and last.judged.value == "":
        return last.judged
    if (parsed := field(result, "pydantic", "json_dict")) is not None:
        return HandedBack(as_text(parsed))
    if last is None or last.judged.value != text:  # a callback has replaced it
        return HandedBack(text)
    if last.wants_structure and last.judged.ending is not Ending.BROKEN_TOOL_CALL:
        return last.judged._replace(ending=Ending.MISSING_OUTPUT)
    return last.judged


def _is_output(result: object) -> bool:
    return not _OUTPUTS.isdisjoint(class_names(result, "crewai."))


def _text_of(result: Any) -> object:
    return result.raw if _is_output(result) else result


def _tool_called_in(text: str, subject: Any) -> str:
    tools = field(subject, "tools") or field(field(subject, "agent"), "tools") or ()
    names = [tool.name for tool in tools]
    if not flaw_of_reply(None, text, tools=names):
        return ""
    return tool_name(next(name for name in names if flaw_of_reply(None, text, tools=[name])))


def tool_name(written: str) -> str:
    """As CrewAI gives it to the model."""
    lost = "a tool may be known by two spellings"
    spell = CREWAI.find("crewai.utilities.string_utils:sanitize_tool_name", lost=lost)
    return str(spell(written)) if spell else "_".join(written.lower().split())
