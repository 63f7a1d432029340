-- Rewrites other producers' spans as the SDK would have sent them, from the place in its trace
-- that the stages in `ancestry/` find for each.
WITH
    beat OR part = 'attempt' AS heads_run,
    -- A caller who leaves the stream at a pause cancels nothing.
    NOT beat AND part = 'attempt' AND culprit.3 != 'waiting'
        AND (span.outcome IN ('failed', 'cancelled') OR culprit.2.1 != '') AS broke_run,
    heads_run AND NOT broke_run AS unbroken,
    part = 'model' AND NOT beat AS billed
SELECT
    span.trace_id AS trace_id,
    root_id,
    if(beat, awaited_root_id, span.span_id) AS span_id,
    multiIf(beat, awaited_root_id, heads_run, 0, span.parent_id) AS parent_id,
    started_at,
    if(beat, open_until_ns - toUnixTimestamp64Nano(started_at), span.duration_ns) AS duration_ns,
    received_at,
    source,
    if(beat, 'heartbeat', part) AS kind,
    multiIf(heads_run, chain, part = 'step', step, span.name) AS name,
    if(
        heads_run,
        coalesce(
            nullIf(if(beat, open_chain, own_chain), ''), nullIf(service, ''), 'unknown_service'
        ),
        ''
    ) AS chain,
    -- The cut that bounds a path may fall inside a character.
    toValidUTF8(substring(multiIf(broke_run, culprit.1, heads_run, '', path), 2)) AS step,
    -- Nothing ties a resume to the run that paused, so a run that waited would be abandoned.
    multiIf(
        unbroken, 'completed', broke_run AND span.outcome != 'cancelled', 'failed', span.outcome
    ) AS outcome,
    multiIf(unbroken, '', broke_run AND span.error_type = '', culprit.2.1, span.error_type)
        AS error_type,
    multiIf(unbroken, 0, broke_run AND span.http_status = 0, culprit.2.2, span.http_status)
        AS http_status,
    provider,
    if(billed, span.input_tokens, 0) AS input_tokens,
    if(billed, span.output_tokens, 0) AS output_tokens,
    if(billed, span.cache_read_tokens, 0) AS cache_read_tokens,
    if(billed, span.cache_write_tokens, 0) AS cache_write_tokens,
    cache_write_1h_tokens,
    if(billed, span.reasoning_tokens, 0) AS reasoning_tokens,
    flags,
    if(span.fingerprint = 0, wrapper_fingerprint, span.fingerprint) AS fingerprint,
    effect_key,
    conversation AS conversation_id,
    facts,
    service,
    version,
    environment,
    host
FROM (SELECT * FROM ($stored) WHERE source != 'chainslo') AS span
-- As a view, the ancestry is planned once. As a subquery, it would be again for each column that
-- a later stage reads.
ANY INNER JOIN view(
    WITH
        -- Where each needle first occurs in the haystack. Unlike indexOf, it takes linear time.
        (haystack, needles) -> arrayFilter(
            (position, seen) -> seen = 1, arrayEnumerate(haystack), arrayEnumerateUniq(haystack)
        )[arraySlice(arrayEnumerateDense(arrayConcat(haystack, needles)), length(haystack) + 1)]
            AS positions
    SELECT * FROM ($previous)
) AS place ON span.trace_id = place.trace_id AND span.span_id = place.span_id
-- The open run's first span comes out twice: once more as a heartbeat that announces the run.
ARRAY JOIN if(opens, [0, 1], [0]) AS beat
