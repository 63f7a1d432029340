-- One row per change of an incident's state, which is also the outbox: `receivers` are owed it.
-- Ids and stages are derived, not drawn, so two jobs that see the same change write the same row.
CREATE TABLE IF NOT EXISTS incident_changes (
    id String,
    -- 1 opened, 2 escalated, 3 resolved.
    stage UInt8,
    kind LowCardinality(String),
    rule String,
    chain String,
    environment String,
    -- Counts the incidents of one kind, rule, chain and environment.
    number UInt32,
    severity LowCardinality(String),
    summary String,
    details Array(String),
    -- A dashboard address, without the server's.
    link String,
    opened_at DateTime64(6, 'UTC'),
    changed_at DateTime64(6, 'UTC'),
    receivers Array(String),
    -- The share of bad runs that a burn must be shown to have fallen from.
    opening_rate Float64,
    by_streak Bool,
    escalated Bool,
    resolution String
)
ENGINE = ReplacingMergeTree
ORDER BY (id, stage)
SETTINGS {durable};

-- One row per week. `chains` is a JSON array.
CREATE TABLE IF NOT EXISTS digests (
    week Date,
    made_at DateTime64(6, 'UTC'),
    receivers Array(String),
    chains String
)
ENGINE = ReplacingMergeTree
ORDER BY week
SETTINGS {durable};

-- How far each message has got with each receiver. One that has no row has not been tried.
CREATE TABLE IF NOT EXISTS deliveries (
    message String,
    receiver String,
    -- retrying, delivered, failed or skipped.
    state LowCardinality(String),
    attempts UInt32,
    tried_at DateTime64(6, 'UTC'),
    retry_at DateTime64(6, 'UTC'),
    error String,
    -- A hash of the receiver's settings, to try a refused message again once they change.
    settings String,
    progress UInt64
)
ENGINE = ReplacingMergeTree(progress)
ORDER BY (message, receiver)
SETTINGS {durable};

-- A null matches anything. Ending a silence early writes it again with `lifted` set.
CREATE TABLE IF NOT EXISTS silences (
    id String,
    chain Nullable(String),
    environment Nullable(String),
    kind Nullable(String),
    reason String,
    starts_at DateTime64(6, 'UTC'),
    ends_at DateTime64(6, 'UTC'),
    lifted UInt8
)
ENGINE = ReplacingMergeTree(lifted)
ORDER BY id
SETTINGS {durable};
