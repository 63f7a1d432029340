-- One row per span. Hour comes first in the key so that new runs lie together although their ids
-- are random. A span sent twice has the same key, so read with FINAL.
CREATE TABLE IF NOT EXISTS spans (
    trace_id FixedString(16),
    span_id UInt64,
    parent_id UInt64,
    started_at DateTime64(9, 'UTC') CODEC(Delta, ZSTD(1)),
    duration_ns Int64 CODEC(T64, ZSTD(1)),
    received_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    source LowCardinality(String),
    kind LowCardinality(String),
    name LowCardinality(String),
    chain LowCardinality(String),
    step LowCardinality(String),
    outcome LowCardinality(String),
    error_type LowCardinality(String),
    http_status UInt16,
    provider LowCardinality(String),
    input_tokens UInt32,
    output_tokens UInt32,
    cache_read_tokens UInt32,
    cache_write_tokens UInt32,
    cache_write_1h_tokens UInt32,
    reasoning_tokens UInt32,
    flags UInt8,
    fingerprint UInt64,
    effect_key UInt64,
    conversation_id String CODEC(ZSTD(1)),
    -- JSON objects: what the rollup reads about a run, and everything else.
    facts String CODEC(ZSTD(1)),
    attributes String CODEC(ZSTD(1)),
    service LowCardinality(String),
    version LowCardinality(String),
    environment LowCardinality(String),
    host LowCardinality(String),
    INDEX by_receipt received_at TYPE minmax GRANULARITY 8
)
ENGINE = ReplacingMergeTree
PARTITION BY toDate(started_at)
PRIMARY KEY (toStartOfHour(started_at), trace_id)
ORDER BY (toStartOfHour(started_at), trace_id, span_id)
-- More parts to a merge, so that each span is rewritten fewer times.
SETTINGS index_granularity = 1024, merge_selector_base = 15, {durable};

-- The rollup's queue: one row per insert into spans, naming the traces that it touched.
CREATE TABLE IF NOT EXISTS batches (
    id UUID,
    received_at DateTime64(6, 'UTC'),
    -- By the rollup itself, for a deadline or a changed rule.
    requeued Bool,
    spans UInt32,
    trace_ids Array(FixedString(16)),
    hours Array(DateTime('UTC'))
)
ENGINE = MergeTree
PARTITION BY toDate(received_at)
ORDER BY (received_at, id)
SETTINGS index_granularity = 64, merge_selector_base = 15, {durable};

-- A batch is pending until it is listed here, so the order in which inserts land does not matter.
CREATE TABLE IF NOT EXISTS rolled_batches (
    id UUID,
    received_at DateTime64(6, 'UTC')
)
ENGINE = MergeTree
PARTITION BY toDate(received_at)
ORDER BY (received_at, id)
SETTINGS {durable};

-- Finds a trace's spans and runs by id, however far apart its attempts lie.
CREATE TABLE IF NOT EXISTS trace_hours (
    trace_id FixedString(16),
    hour DateTime('UTC'),
    -- Set before retention drops the trace's spans: its runs before this time are final.
    sealed_before DateTime('UTC')
)
ENGINE = ReplacingMergeTree(sealed_before)
ORDER BY (trace_id, hour)
SETTINGS index_granularity = 128, {durable};

-- Scratch: a set of traces that several statements must agree on, with the hours they lie in.
CREATE TABLE IF NOT EXISTS rollup_work (
    revision UInt64,
    hour DateTime('UTC'),
    trace_id FixedString(16),
    made_at DateTime('UTC') DEFAULT now()
)
ENGINE = MergeTree
PARTITION BY toStartOfHour(made_at)
ORDER BY revision
TTL made_at + INTERVAL 1 HOUR
SETTINGS ttl_only_drop_parts = 1, {durable};

-- Unbroken stretches during which a collector could ingest. The gaps are outages.
CREATE TABLE IF NOT EXISTS uptime (
    since DateTime64(6, 'UTC'),
    until DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(until)
ORDER BY since
SETTINGS {durable};

-- Dollars per token (per call for `request`), for each model and day seen. Empty means unpriced.
CREATE TABLE IF NOT EXISTS rates (
    day Date,
    provider String,
    model String,
    rates Array(Tuple(
        from_second UInt32, from_input_tokens UInt32, input Float64, output Float64,
        cache_read Float64, cache_write Float64, cache_write_1h Float64, reasoning Float64,
        request Float64
    )),
    revision UInt64
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (day, provider, model)
SETTINGS {durable};

-- Small facts that the jobs keep across restarts.
CREATE TABLE IF NOT EXISTS state (
    key String,
    value String,
    revision UInt64
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY key
SETTINGS {durable};

-- One row per run, rewritten whole whenever its trace changes. Read through `current_runs`.
CREATE TABLE IF NOT EXISTS runs (
    started_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    trace_id FixedString(16),
    -- Zero, except for the second and later runs in another producer's trace.
    root_id UInt64,
    user_run_id String CODEC(ZSTD(1)),
    conversation_id String CODEC(ZSTD(1)),
    chain LowCardinality(String),
    service LowCardinality(String),
    version LowCardinality(String),
    environment LowCardinality(String),
    host LowCardinality(String),
    framework LowCardinality(String),
    source LowCardinality(String),
    labels Map(LowCardinality(String), String) CODEC(ZSTD(1)),

    outcome LowCardinality(String),
    -- good, bad, ignored or open, by the chain's rules.
    verdict LowCardinality(String),
    stopped_at LowCardinality(String),
    open_step LowCardinality(String),
    error_type LowCardinality(String),
    error_location LowCardinality(String),
    http_status UInt16,
    cap LowCardinality(String),
    reason String CODEC(ZSTD(1)),
    -- abandon_after, stall_after or max_wait.
    abandoned_by LowCardinality(String),

    -- The end of its last span, by the agent's clock.
    ended_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    -- Where alerts place it.
    placed_at DateTime64(6, 'UTC') CODEC(Delta, ZSTD(1)),
    -- When its last span came, by the server's clock.
    received_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    -- When an open run becomes abandoned. The epoch for other runs.
    deadline DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    active_seconds Float64 CODEC(ZSTD(1)),
    waited_seconds Float64 CODEC(ZSTD(1)),
    -- In order. One that never ended is `abandoned` or `running`, and ends at its last heartbeat.
    attempts Array(Tuple(
        started_at DateTime64(6, 'UTC'), ended_at DateTime64(6, 'UTC'),
        outcome LowCardinality(String), stopped_at LowCardinality(String),
        error_type LowCardinality(String)
    )) CODEC(ZSTD(1)),

    spans UInt32,
    model_calls UInt32,
    model_errors UInt32,
    tool_calls UInt32,
    tool_errors UInt32,
    input_tokens UInt64,
    output_tokens UInt64,
    cached_tokens UInt64,
    reasoning_tokens UInt64,
    cost_usd Float64 CODEC(ZSTD(1)),
    unpriced_calls UInt32,
    -- Dollars by the minute in which the calls started.
    spend Array(Tuple(minute DateTime('UTC'), cost_usd Float64)) CODEC(ZSTD(1)),

    -- One entry per step path, in the order first entered. `outcome` is that of its last
    -- execution, offsets are seconds from the run's start, and `cost_usd` leaves out inner steps.
    steps Array(Tuple(
        name LowCardinality(String), outcome LowCardinality(String), executions UInt32,
        failures UInt32, retries UInt32, start_offset Float32, end_offset Float32,
        seconds Float32, cost_usd Float64
    )) CODEC(ZSTD(1)),
    -- `failures` holds blocked answers as well as `errors`.
    models Array(Tuple(
        name LowCardinality(String), calls UInt32, errors UInt32, failures UInt32,
        unpriced_calls UInt32, input_tokens UInt64, output_tokens UInt64, cost_usd Float64
    )) CODEC(ZSTD(1)),
    tools Array(Tuple(name LowCardinality(String), calls UInt32, errors UInt32)) CODEC(ZSTD(1)),
    -- Side-effect tools that succeeded more than once with the same key.
    repeated_effects Array(LowCardinality(String)),

    -- Empty, or why it is a runaway: loop, calls or cost.
    runaway LowCardinality(String),
    -- When the span that crossed the line came, by the server's clock.
    flagged_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    loop_block Array(LowCardinality(String)),
    loop_count UInt32,
    loop_started_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    -- Spent since the loop began; the run's whole cost if it has no repeating block.
    loop_cost_usd Float64 CODEC(ZSTD(1)),

    revision UInt64 CODEC(ZSTD(1)),
    gone UInt8,
    INDEX by_placement placed_at TYPE minmax GRANULARITY 1,
    INDEX by_end ended_at TYPE minmax GRANULARITY 1,
    INDEX by_receipt received_at TYPE minmax GRANULARITY 1,
    INDEX by_deadline deadline TYPE minmax GRANULARITY 1,
    INDEX by_user_run_id user_run_id TYPE bloom_filter GRANULARITY 4,
    INDEX by_conversation conversation_id TYPE bloom_filter GRANULARITY 4
)
ENGINE = ReplacingMergeTree(revision, gone)
PARTITION BY toYYYYMM(started_at)
ORDER BY (toStartOfHour(started_at), trace_id, root_id)
SETTINGS index_granularity = 1024, {durable};

CREATE OR REPLACE VIEW current_runs AS
SELECT
    concat(
        lower(hex(trace_id)), if(root_id = 0, '', concat('-', leftPad(lower(hex(root_id)), 16, '0')))
    ) AS run_id,
    * EXCEPT (revision, gone)
FROM runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

-- What agents say that they lost.
CREATE TABLE IF NOT EXISTS health_reports (
    received_at DateTime64(6, 'UTC'),
    span_id UInt64,
    service LowCardinality(String),
    environment LowCardinality(String),
    host LowCardinality(String),
    dropped_spans UInt64,
    broken_hook String
)
ENGINE = ReplacingMergeTree
ORDER BY span_id
TTL toDateTime(received_at) + INTERVAL 30 DAY
SETTINGS {durable};
