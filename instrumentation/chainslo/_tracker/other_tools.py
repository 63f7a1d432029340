"""The ids by which other tracing tools know the running code. None of them is imported here."""

import sys


def ids_around() -> tuple[tuple[int, int] | None, dict[str, str]]:
    """Return the trace and span id of the app's own current span, and the ids by tool."""
    link, ids = None, {}
    if current_span := getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None):
        span = current_span()
        if (context := span.get_span_context()).is_valid:
            link, ids["trace"] = (context.trace_id, context.span_id), f"{context.trace_id:032x}"
            if "langfuse" in getattr(getattr(span, "instrumentation_scope", None), "name", ""):
                ids["langfuse"] = ids["trace"]
    current_tree = getattr(sys.modules.get("langsmith.run_helpers"), "get_current_run_tree", None)
    if current_tree and (tree := current_tree()) is not None:
        ids["langsmith"] = str(tree.trace_id)
    return link, ids
