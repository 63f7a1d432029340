-- When each version ran, so that finding the one before it reads no history. A run that is written
-- again changes nothing here, and one that is deleted stays counted.
CREATE TABLE IF NOT EXISTS versions (
    chain String,
    environment String,
    version String,
    first_run_at SimpleAggregateFunction(min, DateTime64(6, 'UTC')),
    last_run_at SimpleAggregateFunction(max, DateTime64(6, 'UTC')),
    -- Good and bad runs. It counts no further than 21.
    decided AggregateFunction(uniqUpToIf(20), UInt64, UInt8)
)
ENGINE = AggregatingMergeTree
ORDER BY (chain, environment, version)
SETTINGS {durable};

CREATE MATERIALIZED VIEW IF NOT EXISTS versions_of_runs TO versions AS
SELECT
    chain, environment, version, min(started_at) AS first_run_at, max(started_at) AS last_run_at,
    uniqUpToIfState(20)(cityHash64(trace_id, root_id), verdict IN ('good', 'bad')) AS decided
FROM runs
GROUP BY chain, environment, version;

INSERT INTO versions
SELECT
    chain, environment, version, min(started_at) AS first_run_at, max(started_at) AS last_run_at,
    uniqUpToIfState(20)(cityHash64(trace_id, root_id), verdict IN ('good', 'bad')) AS decided
FROM runs
GROUP BY chain, environment, version;
