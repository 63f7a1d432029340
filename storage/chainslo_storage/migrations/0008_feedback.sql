-- Feedback as it came. It waits here for its run. `SentFeedback` explains each column.
CREATE TABLE IF NOT EXISTS sent_feedback (
    id UInt64,
    run_id String,
    user_run_id String,
    conversation_id String,
    chain String,
    environment String,
    span_id UInt64,
    name String,
    passed Nullable(Bool),
    score Nullable(Float64),
    given_by String,
    note String CODEC(ZSTD(1)),
    step String,
    given_at DateTime64(6, 'UTC'),
    received_at DateTime64(6, 'UTC')
)
ENGINE = MergeTree
PARTITION BY toDate(received_at)
ORDER BY id
SETTINGS {durable};

-- Feedback whose run is known. It lasts as long as that run. `started_at` is the run's hour.
CREATE TABLE IF NOT EXISTS run_feedback (
    trace_id FixedString(16),
    id UInt64,
    started_at DateTime('UTC'),
    root_id UInt64,
    span_id UInt64,
    name String,
    passed Nullable(Bool),
    score Nullable(Float64),
    given_by String,
    note String CODEC(ZSTD(1)),
    step String,
    given_at DateTime64(6, 'UTC'),
    -- It proved to be about a later run.
    gone Bool,
    revision UInt64
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (trace_id, id)
SETTINGS index_granularity = 256, {durable};
