"""Finds which reply, or which tool's error, an attempt hands back."""

import dataclasses
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from chainslo._judging.quiet_endings import QuietEnding
from chainslo._judging.replies import is_aside
from chainslo._judging.vocabulary import NO_ENDING, Ending

SOUND = QuietEnding(NO_ENDING)
_REMEMBERED = 16
# Programs trim a reply, or put words around it, so only its start is looked for.
_MATCHED_CHARACTERS = 40
_TITLE_CHARACTERS = 120
_MOST_VALUES = 32
_ANSWER_KEYS = ("final_answer", "final_report", "answer", "output", "response", "reply", "report")
_NOT_ABOUT_A_REPLY = (Ending.DEAD_END, Ending.LAST_STEP)


class _Reply(NamedTuple):
    text: str
    flaw: str
    step: str


class _ToolError(NamedTuple):
    tool: str
    step: str
    call_id: str | None
    result: object


class Answers:
    """An attempt's latest replies and tool errors, without those of agents inside tools."""

    ending: QuietEnding | None = None
    """None while nobody has said what the attempt hands back."""
    _has_unread_reply = False

    def __init__(self) -> None:
        self._replies: deque[_Reply] = deque(maxlen=_REMEMBERED)
        self._errors: deque[_ToolError] = deque(maxlen=_REMEMBERED)

    def add_reply(self, text: str | None, flaw: str, step: str) -> None:
        """A reply whose text is unknown cannot be found again, so the server goes by the order."""
        self._has_unread_reply |= text is None
        if text is not None:
            self._replies.append(_Reply(text.strip(), flaw, step))
        if self.ending is not None and self.ending.name not in _NOT_ABOUT_A_REPLY:
            self.ending = None

    def add_tool_error(self, tool: str, step: str, call_id: str | None, result: object) -> None:
        self._errors.append(_ToolError(tool, step, call_id, result))

    def forget(self) -> None:
        self._replies.clear()
        self._errors.clear()

    def of_result(self, result: object) -> QuietEnding | None:
        """Judge any value that a program returned. None if it holds no text to go by."""
        for error in reversed(list(self._errors)):
            if result is not None and _is_same(error.result, result):
                return QuietEnding(Ending.TOOL_ERROR_AS_ANSWER, error.step, error.tool)
        if self._has_unread_reply:
            return None
        replies = list(self._replies)
        if not any(reply.flaw for reply in replies):
            return SOUND
        if not (texts := list(islice(_texts_in(named_answer(result), 2), _MOST_VALUES))):
            return None
        handed = [reply for reply in replies if any(_holds(text, reply) for text in texts)]
        # A reply that was cut off may be the start of the whole one that is handed back.
        whole = [each.text for each in handed if any(each.text in text for text in texts)]
        handed = [r for r in handed if not any(w != r.text and w.startswith(r.text) for w in whole)]
        longest = max((len(reply.text) for reply in handed), default=0)
        answer = next((r for r in reversed(handed) if not is_aside(len(r.text), longest)), None)
        return QuietEnding(answer.flaw, answer.step) if answer and answer.flaw else SOUND

    def of_message(self, text: str) -> QuietEnding:
        """Judge the message that a framework calls the final one."""
        for reply in reversed(list(self._replies)):
            if _holds(text, reply):
                return QuietEnding(reply.flaw, reply.step) if reply.flaw else SOUND
            if not reply.flaw and len(reply.text) > _TITLE_CHARACTERS:
                break  # A later answer went elsewhere, so the messages were only working notes.
        return SOUND

    def of_tool_call(self, call_id: str) -> QuietEnding:
        for error in list(self._errors):
            if error.call_id == call_id:
                return QuietEnding(Ending.TOOL_ERROR_AS_ANSWER, error.step, error.tool)
        return SOUND


def _is_same(error: object, result: object) -> bool:
    return error is result or (type(error) is type(result) is str and error == result)


def _holds(text: str, reply: _Reply) -> bool:
    text = text.strip()
    if not (text and reply.text):
        return text == reply.text
    is_its_end = reply.text.endswith(text) and not is_aside(len(text), len(reply.text))
    return is_its_end or reply.text[:_MATCHED_CHARACTERS] in text


def named_answer(result: object) -> object:
    """Of a state with many fields, the one that is named as the answer."""
    if isinstance(result, Mapping):
        return next((result[key] for key in _ANSWER_KEYS if result.get(key) is not None), result)
    return result


def _texts_in(value: object, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        return
    if dataclasses.is_dataclass(value) or hasattr(type(value), "model_fields"):
        value = getattr(value, "__dict__", None)
    if isinstance(value, Mapping):
        value = list(islice(value.values(), _MOST_VALUES))
    if depth and isinstance(value, list | tuple):
        for item in value[-_MOST_VALUES:]:
            yield from _texts_in(item, depth - 1)
