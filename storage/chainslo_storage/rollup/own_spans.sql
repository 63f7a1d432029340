-- The SDK's spans say what they are, and a trace holds one run.
SELECT
    trace_id, toUInt64(0) AS root_id, span_id, parent_id, started_at, duration_ns, received_at,
    source, kind, name, chain, step, outcome, error_type, http_status, provider,
    input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens,
    reasoning_tokens, flags, fingerprint, effect_key, conversation_id, facts,
    service, version, environment, host
FROM ($stored)
WHERE source = 'chainslo'
