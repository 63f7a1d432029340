"""Every report, and the types that go in and come out, under one import."""

from chainslo_analysis.chains.comparisons import (
    Comparison,
    Group,
    compare,
    latest_releases,
    narrowed,
)
from chainslo_analysis.chains.costs import Cost, cost
from chainslo_analysis.chains.failures import (
    EndingCount,
    ErrorClass,
    ModelUse,
    ToolUse,
    endings,
    errors,
    models,
    tools,
)
from chainslo_analysis.chains.feedback import FeedbackSummary, feedback
from chainslo_analysis.chains.gate import GateAnswer, Promise, check
from chainslo_analysis.chains.notices import Notice, notices
from chainslo_analysis.chains.overviews import ChainWeek, Overview, overview
from chainslo_analysis.chains.recoveries import RecoveryReport, recovery
from chainslo_analysis.chains.summaries import ChainSummary, chains
from chainslo_analysis.chains.suspects import Suspect, suspects
from chainslo_analysis.chains.trends import Bucket, completion, version_markers
from chainslo_analysis.chains.weakest_link import Funnel, FunnelStep, funnels, steps
from chainslo_analysis.questions.errors import BadQuestion
from chainslo_analysis.questions.periods import Calendar, Period
from chainslo_analysis.runs.detail import RunAttempt, RunDetail, TreeSpan, run_detail
from chainslo_analysis.runs.exports import ExportFormat, export
from chainslo_analysis.runs.lists import RunawayList, RunPage, runaways, runs
from chainslo_storage.queries.approvals import ApprovalList, approvals
from chainslo_storage.queries.choices import any_runs, choices
from chainslo_storage.queries.runs import RunRecord, Sort
from chainslo_storage.queries.selection import Selection
from chainslo_storage.queries.totals import VersionSeen

__all__ = [
    "ApprovalList",
    "BadQuestion",
    "Bucket",
    "Calendar",
    "ChainSummary",
    "ChainWeek",
    "Comparison",
    "Cost",
    "EndingCount",
    "ErrorClass",
    "ExportFormat",
    "FeedbackSummary",
    "Funnel",
    "FunnelStep",
    "GateAnswer",
    "Group",
    "ModelUse",
    "Notice",
    "Overview",
    "Period",
    "Promise",
    "RecoveryReport",
    "RunAttempt",
    "RunDetail",
    "RunPage",
    "RunRecord",
    "RunawayList",
    "Selection",
    "Sort",
    "Suspect",
    "ToolUse",
    "TreeSpan",
    "VersionSeen",
    "any_runs",
    "approvals",
    "chains",
    "check",
    "choices",
    "compare",
    "completion",
    "cost",
    "endings",
    "errors",
    "export",
    "feedback",
    "funnels",
    "latest_releases",
    "models",
    "narrowed",
    "notices",
    "overview",
    "recovery",
    "run_detail",
    "runaways",
    "runs",
    "steps",
    "suspects",
    "tools",
    "version_markers",
]
