"""Outcomes, span kinds and attribute names, shared by the agent side and the server."""

import re
from enum import StrEnum
from typing import Final

SCOPE: Final = "chainslo"
"""The instrumentation scope of every span that the SDK sends."""

STEP_SEPARATOR: Final = "/"

PLAIN: Final = "python"
"""The framework of a run that uses none."""

DURABLE: Final = ("temporal",)
"""Frameworks whose runs outlive a process, and whose steps run apart from the run's own code."""

RUN_ID: Final = re.compile(r"([0-9a-f]{32})(?:-([0-9a-f]{16}))?")
"""chainslo's id for a run: its trace's, and its root's unless it is the trace's first run."""

MOST_DOLLARS: Final = 10**6
"""Of one recorded cost."""

LONGEST_NOTE: Final = 4000
"""Of feedback or an approval, in characters."""

OVERFLOW_CHAIN: Final = "(too many chains)"
"""The chain of the runs whose own name came past the server's limit on names."""

SENT_AT_HEADER: Final = "Chainslo-Sent-At"
"""When a request left the agent, in seconds since 1970. It tells a slow clock from late spans."""

CLOCKS_AGREE_SECONDS: Final = 120
"""A request may take this long to be stored, so a smaller difference says nothing of a clock."""

CLOCKS_DIFFER_SECONDS: Final = 26 * 3600
"""No time zone explains more. Spans that are later, from a sender with no such header, are old."""


class Outcome(StrEnum):
    """How a run stands. Steps and calls use the same words for how they ended."""

    COMPLETED = "completed"
    FAILED = "failed"
    LIMITED = "limited"
    INCOMPLETE = "incomplete"
    CANCELLED = "cancelled"
    ABANDONED = "abandoned"
    WAITING = "waiting"
    RUNNING = "running"


OPEN_OUTCOMES: Final = (Outcome.WAITING, Outcome.RUNNING)

SERVER_OUTCOMES: Final = (Outcome.INCOMPLETE, Outcome.ABANDONED, Outcome.RUNNING)
"""Outcomes that the rollup decides. No span carries one."""


class Ending(StrEnum):
    """Ways to return normally without having done the job. `docs/outcomes.md` explains each."""

    EMPTY_ANSWER = "empty_answer"
    BROKEN_TOOL_CALL = "broken_tool_call"
    MISSING_OUTPUT = "missing_output"
    TOOL_ERROR_AS_ANSWER = "tool_error_as_answer"
    BROKEN_ANSWER = "broken_answer"
    NO_MODEL_ANSWER = "no_model_answer"
    ANSWER_CUT_OFF = "answer_cut_off"
    LAST_STEP = "last_step"
    DEAD_END = "dead_end"
    LAST_MODEL_ERROR = "last_model_error"


NO_ENDING: Final = "none"
"""The agent saw what the run handed back, and found nothing wrong with it."""

GAVE_UP: Final = "gave_up"
"""The error of a run that entered one of its `failure_steps`, or called a `failure_tools` tool."""

SILENT_OPERATIONS: Final = (
    "batch",
    "compact",
    "embeddings",
    "generate_media",
    "rerank",
    "transcribe",
)
"""Model calls that give no reply, so cannot be a run's answer."""

FEEDBACK_ERROR_PREFIX: Final = "feedback:"

# Patterns for the errors' types and codes that make one class each.
RATE_LIMIT_ERROR: Final = "(?i)rate_?limit|resource_?exhausted|throttl|too_?many_?requests"
TIMEOUT_ERROR: Final = "(?i)timed?_?out|deadline_?exceeded"


class ToolFlaw(StrEnum):
    """What a tool's result says of the call."""

    ERROR_RESULT = "error_result"
    """It failed, though it raised nothing."""

    ERROR_SIGN = "error_sign"
    """It may have failed. That counts in `tool_errors`, and decides nothing else."""


class ApprovalOrigin(StrEnum):
    FRAMEWORK = "framework"
    BY_HAND = "hand"
    BEFORE_RUN = "before_run"
    """Given by hand outside a run, and taken up by the caller's next one."""


class Kind(StrEnum):
    """What a span stands for. All spans of a run share one trace id."""

    ATTEMPT = "attempt"
    """One call that starts or continues a run. It has no parent."""

    STEP = "step"
    MODEL = "model"
    TOOL = "tool"

    HEARTBEAT = "heartbeat"
    """An attempt is still open.

    Its parent is that attempt, it starts when the attempt started and it ends when it is sent.
    It repeats the attempt's chain, run id, framework, conversation id and labels, and its `STEP`
    is the innermost open step.
    """

    CANCELLATION = "cancellation"
    """New input replaced a paused run. It goes in the paused run's trace and is no attempt."""

    COST = "cost"
    """Money that a run spent on something other than a model."""

    INTENT = "intent"
    """A side-effect tool is about to run. Its parent is that call, whose span a kill may lose.

    A call's latest intent stands. One that is `REPLAYED` says that the tool did not run after all.
    """

    APPROVAL = "approval"
    """Someone allowed or refused a tool call. Its `FINGERPRINT` begins as that call's does."""

    FEEDBACK = "feedback"
    """Says whether a run was right. It has a trace of its own."""

    WITHDRAWAL = "withdrawal"
    """The attempt turned out to resume another run, to whose trace its spans were sent again."""

    COPY = "copy"
    """Marks another instrumentation's span of work that the SDK has recorded too."""

    HEALTH = "health"
    """A process lost telemetry. It has a trace of its own and belongs to no run."""


class Attribute:
    """Span attribute names."""

    KIND: Final = "chainslo.kind"
    OUTCOME: Final = "chainslo.outcome"  # attempts, steps and calls
    STEP: Final = "chainslo.step"  # a step's own path; on a call, the step that holds it

    # Attempts and heartbeats
    CHAIN: Final = "chainslo.chain"
    RUN_ID: Final = "chainslo.run.id"  # only when the user gave one
    FRAMEWORK: Final = "chainslo.framework"
    LABEL_PREFIX: Final = "chainslo.label."
    OTHER_ID_PREFIX: Final = "chainslo.id."  # then the tool that knows the run by this id
    RESUMES: Final = "chainslo.resumes"  # the span id of the attempt that this one continues
    CONVERSATION_ID: Final = "gen_ai.conversation.id"

    # Attempts
    STOPPED_AT: Final = "chainslo.stopped_at"
    CAP: Final = "chainslo.cap"  # the limit that ended a `limited` attempt
    REASON: Final = "chainslo.reason"  # what the user passed to `run.fail` or `run.pause`
    STOPPED_TOOL: Final = "chainslo.stopped_tool"
    ENDING_STEP: Final = "chainslo.ending_step"  # the step that its `FLAW` comes from

    # Attempts and calls: what is wrong with what was returned. An `Ending`, or a `ToolFlaw`.
    FLAW: Final = "chainslo.flaw"

    # Steps and calls
    RETRY: Final = "chainslo.retry"  # true when it repeats a failed try in the same attempt
    REPLAYED: Final = "chainslo.replayed"  # true when a cache answered, so nothing was billed
    # 16 hex digits; absent when the input is unknown. A tool's first 8 are of its input alone.
    FINGERPRINT: Final = "chainslo.fingerprint"

    # A step that is a chain has its `CHAIN`, `FRAMEWORK`, `STOPPED_AT` and labels, as attempts do.
    JOINED: Final = "chainslo.joined"  # true when its parent is in another service

    # Errors
    ERROR_TYPE: Final = "error.type"
    ERROR_CODE: Final = "chainslo.error.code"  # the provider's, such as `insufficient_quota`
    ERROR_LOCATION: Final = "chainslo.error.location"  # file:line
    ERROR_MESSAGE: Final = "exception.message"  # opt-in
    HTTP_STATUS: Final = "http.response.status_code"

    # Model calls. Input includes both cache counts, and output includes reasoning.
    PROVIDER: Final = "gen_ai.provider.name"
    REQUEST_MODEL: Final = "gen_ai.request.model"
    RESPONSE_MODEL: Final = "gen_ai.response.model"
    MAX_TOKENS: Final = "gen_ai.request.max_tokens"
    FINISH_REASONS: Final = "gen_ai.response.finish_reasons"
    BLOCKED: Final = "chainslo.blocked"  # true on a failed call that was answered, so is billed
    INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
    OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
    CACHE_READ_TOKENS: Final = "gen_ai.usage.cache_read.input_tokens"
    CACHE_WRITE_TOKENS: Final = "gen_ai.usage.cache_write.input_tokens"
    CACHE_WRITE_1H_TOKENS: Final = "chainslo.usage.cache_write_1h.input_tokens"  # part of the above
    REASONING_TOKENS: Final = "gen_ai.usage.reasoning.output_tokens"
    EXTRA_PREFIX: Final = "chainslo.billed."  # then a name from `usage.py`

    # Other costs
    COST_NAME: Final = "chainslo.cost.name"
    COST_USD: Final = "chainslo.cost.usd"

    # Feedback. Its run is named by one of `FEEDBACK_RUN`, `RUN_ID` and `CONVERSATION_ID`.
    FEEDBACK_RUN: Final = "chainslo.feedback.run"
    FEEDBACK_BY: Final = "chainslo.feedback.by"
    FEEDBACK_NAME: Final = "gen_ai.evaluation.name"
    FEEDBACK_LABEL: Final = "gen_ai.evaluation.score.label"
    FEEDBACK_SCORE: Final = "gen_ai.evaluation.score.value"
    FEEDBACK_NOTE: Final = "gen_ai.evaluation.explanation"

    # Tool calls
    TOOL_NAME: Final = "gen_ai.tool.name"
    TOOL_TYPE: Final = "gen_ai.tool.type"
    TOOL_CALL_ID: Final = "gen_ai.tool.call.id"
    # 16 hex digits, on side-effect tools: a salted hash of the idempotency key or the arguments.
    EFFECT_KEY: Final = "chainslo.effect_key"
    IDEMPOTENT: Final = "chainslo.idempotent"  # true when the program gave the key

    # Approvals
    APPROVED: Final = "chainslo.approval.approved"
    APPROVAL_BY: Final = "chainslo.approval.by"
    APPROVAL_REASON: Final = "chainslo.approval.reason"
    APPROVAL_ORIGIN: Final = "chainslo.approval.origin"

    # Health
    DROPPED_SPANS: Final = "chainslo.dropped_spans"  # since the previous health span
    DROP_CAUSE: Final = "chainslo.drop_cause"
    BROKEN_HOOK: Final = "chainslo.broken_hook"

    # Other GenAI conventions
    OPERATION: Final = "gen_ai.operation.name"
    AGENT_NAME: Final = "gen_ai.agent.name"

    # Content, opt-in
    SYSTEM_INSTRUCTIONS: Final = "gen_ai.system_instructions"
    INPUT_MESSAGES: Final = "gen_ai.input.messages"
    OUTPUT_MESSAGES: Final = "gen_ai.output.messages"
    TOOL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
    TOOL_RESULT: Final = "gen_ai.tool.call.result"


class ResourceAttribute:
    """Resource attribute names."""

    SERVICE: Final = "service.name"
    VERSION: Final = "service.version"
    ENVIRONMENT: Final = "deployment.environment.name"
    LEGACY_ENVIRONMENT: Final = "deployment.environment"
    HOST: Final = "host.name"
