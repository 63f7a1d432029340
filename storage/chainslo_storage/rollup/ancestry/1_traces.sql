-- Folds each trace into one row of arrays, with its spans in the order they started.
--
-- From here on a span is known by its position in that order, and 0 means none. ClickHouse copies
-- a captured array once per element, so no lambda captures one: `values[positions]` looks up a
-- whole array of positions at once.
SELECT
    trace_id,
    spans.1 AS starts,
    arrayMap((start, span) -> start - span, starts, spans.2) AS ends,
    spans.3 AS ids,
    spans.4 AS parent_ids,
    spans.5 AS kinds,
    spans.6 AS names,
    spans.7 AS chains,
    spans.8 AS outcomes,
    spans.9 AS flag_sets,
    spans.10 AS errors,
    spans.11 AS fingerprints,
    spans.12 AS conversations,
    arrayEnumerate(ids) AS selves,
    positions(ids, parent_ids) AS parents,
    -- Each round doubles the reach of a jump, so this many cross any trace and end any cycle.
    range(toUInt8(ceil(log2(length(ids))))) AS rounds
FROM (
    SELECT
        trace_id,
        arraySort(groupArray((
            toUnixTimestamp64Nano(started_at), -duration_ns, span_id,
            if(parent_id = span_id, 0, parent_id), kind, name, chain, outcome, flags,
            (error_type, http_status), fingerprint, conversation_id
        ))) AS spans
    FROM ($stored)
    WHERE source != 'chainslo'
    GROUP BY trace_id
)
