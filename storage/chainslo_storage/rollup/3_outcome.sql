-- Decides the outcome.
WITH
    -- A time-out runs only while the server can ingest, so each outage inside it extends it.
    (heard, timeout) -> arrayFold(
        (due, outage) -> due + if(
            outage.1 < due AND outage.2 > heard, outage.2 - greatest(outage.1, heard), 0
        ),
        {outages:Array(Tuple(Int64, Int64))},
        toInt64(heard + timeout)
    ) AS expiry,
    -- Rules may name a step by its full path or by its last segment.
    paths -> arrayConcat(paths, arrayMap(path -> splitByChar('/', path)[-1], paths)) AS spellings,

    spellings(arrayFilter((path, wins) -> wins > 0, by_step.1, by_step.7)) AS succeeded_steps,
    arrayFilter((tool, wins) -> wins > 0, by_tool.1, by_tool.4) AS succeeded_tools,
    if(
        hasAny(spellings(by_step.1), rule.exempt_steps),
        [],
        arrayConcat(
            arrayFilter(required -> NOT has(succeeded_steps, required), rule.required_steps),
            arrayFilter(required -> NOT has(succeeded_tools, required), rule.required_tools)
        )
    ) AS missing,

    latest.ended AND latest.outcome = 'waiting' AS paused,
    paused AND replaced_us >= latest.start AS replaced,
    NOT latest.ended OR (paused AND NOT replaced) AS unfinished,
    expiry(heard_us, rule.abandon_after) AS silent_us,
    expiry(greatest(span_ended_us, announced_us), rule.stall_after) AS stalled_us
SELECT
    *,
    -- Other producers send no heartbeats.
    multiIf(
        paused, 'max_wait',
        latest.source = 'chainslo' AND silent_us <= stalled_us, 'abandon_after',
        'stall_after'
    ) AS timer,
    multiIf(
        paused, expiry(latest.received, rule.max_wait),
        timer = 'abandon_after', silent_us,
        stalled_us
    ) AS deadline_us,
    multiIf(
        replaced, 'cancelled',
        unfinished AND deadline_us <= {listened_until:Int64}, 'abandoned',
        NOT latest.ended, 'running',
        latest.outcome = 'completed' AND notEmpty(missing), 'incomplete',
        latest.outcome
    ) AS run_outcome,
    multiIf(
        run_outcome = 'incomplete', missing[1],
        run_outcome IN ('completed', 'running'), '',
        latest.step
    ) AS run_stopped_at
FROM ($previous)
