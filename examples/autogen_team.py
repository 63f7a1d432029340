"""A writer and a critic, each of which is a step. The models are scripted."""

import asyncio

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.replay import ReplayChatCompletionClient

import chainslo

chainslo.instrument(service="examples")

writer = AssistantAgent("writer", ReplayChatCompletionClient(["A draft.", "A better draft."]))
critic = AssistantAgent("critic", ReplayChatCompletionClient(["Too vague.", "APPROVED"]))
team = RoundRobinGroupChat(
    [writer, critic],
    name="blog-post",
    termination_condition=TextMentionTermination("APPROVED"),
    max_turns=6,  # With 3, the run is `limited`.
)
print(asyncio.run(team.run(task="Write about parcels.")).stop_reason)
