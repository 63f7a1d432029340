"""What an agent's last event comes to, should it be the last of the run."""

from typing import Any

from chainslo._frameworks.kit.fields import field
from chainslo._frameworks.kit.handed_back import HandedBack
from chainslo._frameworks.kit.messages import has_other_parts, text_of
from chainslo._judging.replies import is_json_data
from chainslo._judging.vocabulary import Ending


def answer_in(event: Any, agent: Any, step: str, last_act: str | None) -> HandedBack | None:
    """`last_act` is the call with which a tool ended the agent's turn."""
    target = event.actions.transfer_to_agent
    if target and hasattr(agent, "root_agent") and agent.root_agent.find_agent(target) is None:
        return HandedBack(ending=Ending.DEAD_END, step=step)
    if responses := event.get_function_responses():
        if not event.actions.skip_summarization:
            return HandedBack("")  # ADK makes no event of some empty replies
        ids = [response.id for response in responses]
        return HandedBack(call_id=last_act if last_act in ids else ids[-1])
    if event.content is None and event.error_code is None:
        return None if field(event, "output") is None else HandedBack(event.output)
    text = text_of(event.content)
    if _holds_code_to_run(text, agent):
        return HandedBack(text, ending=Ending.BROKEN_TOOL_CALL, step=step)
    if _wants_json(agent) and not (_is_json(text) or has_other_parts(event.content)):
        return HandedBack(text, ending=Ending.MISSING_OUTPUT, step=step)
    return HandedBack(text)


def _holds_code_to_run(text: str, agent: Any) -> bool:
    """After `error_retry_attempts` errors ADK runs no more code, and takes it for the answer."""
    executor = field(agent, "code_executor")
    if executor is None or type(executor).__name__ == "BuiltInCodeExecutor":
        return False
    return any(end in text.partition(start)[2] for start, end in executor.code_block_delimiters)


def _wants_json(agent: Any) -> bool:
    schema = field(agent, "output_schema")
    return schema not in (None, str) and hasattr(agent, "model") and field(agent, "mode") != "task"


def _is_json(text: str) -> bool:
    return is_json_data(text) or bool(text.strip() and is_json_data(f"[{text}]"))
