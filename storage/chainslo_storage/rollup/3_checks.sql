-- Works out what the run is missing, and when each of its time-outs expires.
WITH
    -- Rules may name a step by its full path or by its last segment.
    paths -> arrayFlatten(arrayMap(path -> [path, splitByChar('/', path)[-1]], paths)) AS spellings,
    spellings(arrayFilter((path, wins) -> wins > 0, step_names, by_step.wins)) AS succeeded_steps,
    arrayFilter((tool, wins) -> wins > 0, tool_names, by_tool.wins) AS succeeded_tools
SELECT
    *,
    hasAny(spellings(step_names), rule.exempt_steps) AS exempt,
    arrayConcat(
        arrayFilter(required -> NOT has(succeeded_steps, required), rule.required_steps),
        arrayFilter(required -> NOT has(succeeded_tools, required), rule.required_tools)
    ) AS missing,
    latest.ended AND latest.outcome = 'waiting' AS paused,
    -- A time-out runs only while the server can ingest, so each outage inside it extends it.
    arrayMap(
        (heard, timeout) -> arrayFold(
            (due, outage) -> due + if(
                outage.1 < due AND outage.2 > heard, outage.2 - greatest(outage.1, heard), 0
            ),
            {outages:Array(Tuple(Int64, Int64))},
            toInt64(heard + timeout)
        ),
        [heard_us, greatest(span_ended_us, announced_us), latest.received],
        [rule.abandon_after, rule.stall_after, rule.max_wait]
    ) AS expiries
FROM ($previous)
