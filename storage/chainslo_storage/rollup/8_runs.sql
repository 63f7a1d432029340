-- Shapes the row. Each name here is a column of `runs`.
WITH
    us -> fromUnixTimestamp64Micro(toInt64(us), 'UTC') AS moment,
    key -> if(
        JSONExtractString(latest.facts, key) != '',
        JSONExtractString(latest.facts, key),
        JSONExtractString(first.facts, key)
    ) AS fact,
    run_outcome IN ('running', 'waiting') AS is_open,
    arraySum(by_model.spent) / 1e9 AS dollars,
    arrayFirstIndex(
        spent -> spent > runaway_nanodollars, arrayCumSum(ordered.nanodollars)
    ) AS overspent_at,
    rule.runaway_cost * 1e9 AS runaway_nanodollars,
    block[1].start AS loop_us,
    if(run_outcome = 'running', 'running', 'abandoned') AS unended
SELECT
    moment(first_us) AS started_at,
    trace_id,
    root_id,
    fact('run_id') AS user_run_id,
    if(latest.conversation_id != '', latest.conversation_id, first.conversation_id)
        AS conversation_id,
    first.chain AS chain,
    latest.service AS service,
    latest.version AS version,
    latest.environment AS environment,
    latest.host AS host,
    fact('framework') AS framework,
    latest.source AS source,
    mapSort(mapUpdate(
        JSONExtract(first.facts, 'labels', 'Map(String, String)'),
        JSONExtract(latest.facts, 'labels', 'Map(String, String)')
    )) AS labels,

    run_outcome AS outcome,
    multiIf(
        has(rule.ignored, run_outcome), 'ignored',
        is_open, 'open',
        has(rule.good, run_outcome), 'good',
        'bad'
    ) AS verdict,
    multiIf(
        run_outcome = 'incomplete', missing[1],
        run_outcome IN ('completed', 'running'), '',
        latest.step
    ) AS stopped_at,
    if(is_open, latest.step, '') AS open_step,
    latest.error_type AS error_type,
    JSONExtractString(latest.facts, 'error_location') AS error_location,
    latest.http_status AS http_status,
    JSONExtractString(latest.facts, 'cap') AS cap,
    JSONExtractString(latest.facts, 'reason') AS reason,
    if(run_outcome = 'abandoned', ['abandon_after', 'stall_after', 'max_wait'][timer], '')
        AS abandoned_by,

    moment(last_us) AS ended_at,
    moment(if(run_outcome = 'abandoned' AND timer > 1, deadline_us, latest.start)) AS placed_at,
    moment(heard_us) AS received_at,
    moment(if(is_open, deadline_us, 0)) AS deadline,
    arraySum(attempt -> attempt.end - attempt.start, attempt_list) / 1e6 AS active_seconds,
    arraySum(
        (attempt, next_start) -> if(
            attempt.ended AND attempt.outcome = 'waiting', greatest(next_start - attempt.end, 0), 0
        ),
        attempt_list,
        arrayShiftLeft(attempt_list.start, 1)
    ) / 1e6 AS waited_seconds,
    arrayMap(
        (attempt, following) -> (
            moment(attempt.start),
            moment(attempt.end),
            multiIf(attempt.ended, attempt.outcome, following != 0, 'abandoned', unended),
            attempt.step,
            attempt.error_type
        ),
        attempt_list,
        arrayShiftLeft(attempt_list.id, 1)
    ) AS attempts,

    span_count AS spans,
    arraySum(by_model.calls) AS model_calls,
    arraySum(by_model.errors) AS model_errors,
    arraySum(by_tool.calls) AS tool_calls,
    arraySum(by_tool.errors) AS tool_errors,
    arraySum(by_model.input) AS input_tokens,
    arraySum(by_model.output) AS output_tokens,
    cached_token_count AS cached_tokens,
    reasoning_token_count AS reasoning_tokens,
    dollars AS cost_usd,
    arraySum(by_model.unpriced) AS unpriced_calls,
    arrayMap(
        (minute, spent) -> (toDateTime(minute, 'UTC'), spent / 1e9), by_minute.1, by_minute.2
    ) AS spend,

    arraySort(
        (step, start) -> (start, step.1),
        arrayMap(
            (name, sums, start, end) -> (
                name,
                if(end % 8 <= 1, unended, $STEP_OUTCOMES[end % 8]),
                sums.executions,
                sums.failures,
                sums.retries,
                (start - first_us) / 1e6,
                (intDiv(end, 8) - first_us) / 1e6,
                sums.ns / 1e9,
                sums.spent / 1e9
            ),
            step_names, by_step, step_starts, step_ends
        ),
        step_starts
    ) AS steps,
    arrayMap(
        (name, sums) -> (
            name, sums.calls, sums.errors, sums.failures, sums.unpriced, sums.input, sums.output,
            sums.spent / 1e9
        ),
        model_names,
        by_model
    ) AS models,
    arrayZip(tool_names, by_tool.calls, by_tool.errors) AS tools,
    arraySort(arrayDistinct(
        arrayFilter((name, seen) -> seen = 2, effects.1, arrayEnumerateUniq(effects))
    )) AS repeated_effects,

    multiIf(
        repeats > 0, 'loop',
        length(ordered) > rule.runaway_calls, 'calls',
        overspent_at > 0, 'cost',
        ''
    ) AS runaway,
    moment(arrayMin(arrayFilter(
        us -> us > 0, [looped_us, ordered[rule.runaway_calls + 1].received, ordered[overspent_at].received]
    ))) AS flagged_at,
    block.name AS loop_block,
    repeats AS loop_count,
    moment(loop_us) AS loop_started_at,
    if(
        runaway = '',
        0,
        arraySum((start, spent) -> if(start >= loop_us, spent, 0), ordered.start, ordered.nanodollars)
            / 1e9
    ) AS loop_cost_usd,

    {revision:UInt64} AS revision,
    0 AS gone
FROM ($previous)
