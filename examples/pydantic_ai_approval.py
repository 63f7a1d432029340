"""A refund that waits for approval. Two calls make one run. The model is scripted."""

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.models.test import TestModel

import chainslo

chainslo.instrument(service="examples")

agent = Agent(TestModel(), name="refund", output_type=[str, DeferredToolRequests])


@agent.tool_plain(requires_approval=True)
def pay_back(order: str) -> str:
    return f"refunded {order}"


paused = agent.run_sync("Refund order 7.")
answers = DeferredToolResults(
    approvals={call.tool_call_id: True for call in paused.output.approvals}
)
print(agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers).output)
