-- Folds each run's spans into one row. Times are microseconds since the epoch.
WITH
    toUnixTimestamp64Micro(started_at) AS start_us,
    intDiv(toUnixTimestamp64Nano(started_at) + duration_ns, 1000) AS end_us,
    toUnixTimestamp64Micro(received_at) AS received_us,
    kind = 'step' AS is_step,
    kind = 'model' AS is_model,
    kind = 'tool' AS is_tool,
    kind = 'heartbeat' AS is_heartbeat,
    outcome = 'completed' AS succeeded,
    outcome IN ('failed', 'limited') AS broke,
    -- A step that was killed has no span, only the calls and heartbeats that name it.
    step != '' AND (is_step OR is_model OR is_tool OR is_heartbeat) AS names_step,
    -- Nanodollars add up to the same total in any order.
    toInt64(round(cost_usd * 1e9)) AS nanodollars,

    -- Over a Map, these are three times as fast as `sumMap` over arrays. Keys come out sorted.
    sumTupleMapIf(
        map(
            toString(step),
            (
                is_step, is_step AND broke, is_step AND bitAnd(flags, $RETRY) != 0,
                is_step AND succeeded, if(is_step, duration_ns, 0), nanodollars
            )
        ),
        names_step
    ) AS step_sums,
    -- The outcome rides in the end's low bits, so the maximum tells how the last execution ended.
    maxTupleMapIf(
        map(
            toString(step),
            (
                -if(is_heartbeat, end_us, start_us),
                if(is_step OR is_heartbeat, end_us, start_us) * 8
                    + toInt64(if(is_step, indexOf($STEP_OUTCOMES, toString(outcome)), 1))
            )
        ),
        names_step
    ) AS step_extremes,
    sumTupleMapIf(
        map(
            toString(name),
            (
                answered, NOT answered, NOT succeeded, unpriced, input_tokens, output_tokens,
                nanodollars
            )
        ),
        is_model
    ) AS model_sums,
    sumTupleMapIf(map(toString(name), (is_tool, broke, succeeded)), is_tool) AS tool_sums
SELECT
    trace_id,
    root_id,
    min(start_us) AS first_us,
    maxIf(end_us, kind != 'cancellation') AS last_us,
    max(received_us) AS heard_us,
    maxIf(received_us, NOT is_heartbeat) AS span_ended_us,
    maxIf(start_us, kind = 'cancellation') AS replaced_us,
    arraySort(groupArrayIf(
        CAST(
            (
                start_us, if(is_heartbeat, parent_id, span_id), NOT is_heartbeat, end_us,
                received_us, outcome, step, error_type, http_status, chain, conversation_id, facts,
                source, service, version, environment, host
            ),
            'Tuple(
                start Int64, id UInt64, ended UInt8, end Int64, received Int64, outcome String,
                step String, error_type String, http_status UInt16, chain String,
                conversation_id String, facts String, source String, service String,
                version String, environment String, host String
            )'
        ),
        is_heartbeat OR kind = 'attempt'
    )) AS records,
    groupArrayIf(
        CAST(
            (start_us, end_us, fingerprint, is_tool, name, broke, nanodollars, received_us),
            'Tuple(
                start Int64, end Int64, fingerprint UInt64, is_tool UInt8, name String,
                failed UInt8, nanodollars Int64, received Int64
            )'
        ),
        is_model OR is_tool
    ) AS calls,

    countIf(NOT is_heartbeat AND kind != 'cancellation') AS span_count,
    sumIf(cache_read_tokens, is_model) AS cached_token_count,
    sumIf(reasoning_tokens, is_model) AS reasoning_token_count,
    sumMapIf([intDiv(start_us, 60000000) * 60], [nanodollars], nanodollars != 0) AS by_minute,

    mapKeys(step_sums) AS step_names,
    CAST(
        mapValues(step_sums),
        'Array(Tuple(
            executions UInt64, failures UInt64, retries UInt64, wins UInt64, ns Int64, spent Int64
        ))'
    ) AS by_step,
    arrayMap(extremes -> -extremes.1, mapValues(step_extremes)) AS step_starts,
    mapValues(step_extremes).2 AS step_ends,
    mapKeys(model_sums) AS model_names,
    CAST(
        mapValues(model_sums),
        'Array(Tuple(
            calls UInt64, errors UInt64, failures UInt64, unpriced UInt64, input UInt64,
            output UInt64, spent Int64
        ))'
    ) AS by_model,
    mapKeys(tool_sums) AS tool_names,
    CAST(mapValues(tool_sums), 'Array(Tuple(calls UInt64, errors UInt64, wins UInt64))') AS by_tool,
    groupArrayIf(
        (toString(name), effect_key),
        is_tool AND succeeded AND effect_key != 0 AND bitAnd(flags, $REPLAYED) = 0
    ) AS effects
FROM ($previous)
GROUP BY trace_id, root_id
-- Until an attempt is announced, its spans belong to no chain.
HAVING notEmpty(records)
