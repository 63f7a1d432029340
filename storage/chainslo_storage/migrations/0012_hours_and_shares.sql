-- Says which hours' runs have changed, without reading them. `hours.py` asks it.
ALTER TABLE runs MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild';

ALTER TABLE runs ADD PROJECTION IF NOT EXISTS by_hour (
    SELECT
        toStartOfHour(started_at), count(), sum(revision), max(received_at),
        minIf(least(placed_at, received_at), gone = 0), max(placed_at)
    GROUP BY toStartOfHour(started_at)
);

ALTER TABLE runs MATERIALIZE PROJECTION by_hour;

-- One bit for each share of the traces that has been rolled up.
ALTER TABLE rolled_batches ADD COLUMN IF NOT EXISTS shares UInt32 DEFAULT 4294967295;

-- The processes that run the jobs. `Member` explains each column.
CREATE TABLE IF NOT EXISTS job_members (
    id String,
    settings String,
    joined_at Float64,
    changed_at Float64,
    has_left Bool,
    seen_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(seen_at)
ORDER BY id
TTL toDateTime(seen_at) + INTERVAL 1 DAY
SETTINGS {durable};
