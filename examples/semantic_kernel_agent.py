"""An agent that answers one question. The service is scripted, so it needs no API key."""

import asyncio

from semantic_kernel.agents import ChatCompletionAgent
from semantic_kernel.connectors.ai.chat_completion_client_base import ChatCompletionClientBase
from semantic_kernel.contents import AuthorRole, ChatMessageContent

import chainslo

chainslo.instrument(service="examples")


class Scripted(ChatCompletionClientBase):
    async def _inner_get_chat_message_contents(
        self, chat_history: object, settings: object
    ) -> list[ChatMessageContent]:
        usage = {"prompt_tokens": 420, "completion_tokens": 35}
        return [
            ChatMessageContent(AuthorRole.ASSISTANT, content="Shipped.", metadata={"usage": usage})
        ]


agent = ChatCompletionAgent(name="order-status", service=Scripted(ai_model_id="gpt-4o-mini"))
print(asyncio.run(agent.get_response("Where is order 7?")))
