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
    toInt64(round(cost_usd * 1e9)) AS nanodollars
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

    -- These three share a condition, so their keys line up. The 1 keeps an all-zero key.
    sumMapIf(
        [toString(step)],
        [toUInt64(is_step)],
        [toUInt64(is_step AND broke)],
        [toUInt64(is_step AND bitAnd(flags, $RETRY) != 0)],
        [if(is_step, duration_ns, 0)],
        [nanodollars],
        [toUInt64(is_step AND succeeded)],
        [toUInt64(1)],
        names_step
    ) AS by_step,
    minMapIf([toString(step)], [if(is_heartbeat, end_us, start_us)], names_step).2 AS step_starts,
    -- The outcome rides in the low bits, so the maximum also tells how the last execution ended.
    maxMapIf(
        [toString(step)],
        [
            if(is_step OR is_heartbeat, end_us, start_us) * 8
            + toInt64(if(is_step, indexOf($STEP_OUTCOMES, toString(outcome)), 1))
        ],
        names_step
    ).2 AS step_ends,

    sumMapIf(
        [toString(name)],
        [toUInt64(answered)],
        [toUInt64(NOT answered)],
        [toUInt64(NOT succeeded)],
        [toUInt64(unpriced)],
        [toUInt64(input_tokens)],
        [toUInt64(output_tokens)],
        [nanodollars],
        is_model
    ) AS by_model,
    sumMapIf(
        [toString(name)], [toUInt64(1)], [toUInt64(broke)], [toUInt64(succeeded)], is_tool
    ) AS by_tool,
    groupArrayIf(
        (toString(name), effect_key),
        is_tool AND succeeded AND effect_key != 0 AND bitAnd(flags, $REPLAYED) = 0
    ) AS effects
FROM ($previous)
GROUP BY trace_id, root_id
-- Until an attempt is announced, its spans belong to no chain.
HAVING notEmpty(records)
