"""A triage agent hands off to billing. The models are scripted, so it needs no API key."""

from agents import Agent, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message, function_call

import chainslo

chainslo.instrument(service="examples")

billing = Agent("billing", model=ScriptedModel([[assistant_message("Refunded.")]]))
hand_off = function_call("transfer_to_billing", {}, call_id="1")
triage = Agent("support-triage", model=ScriptedModel([[hand_off]]), handoffs=[billing])

result = Runner.run_sync(
    triage, "I was charged twice.", run_config=RunConfig(tracing_disabled=True)
)
print(result.final_output)
