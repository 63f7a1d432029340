-- When a span left its agent, in seconds by the agent's clock. 0 if that is unknown.
ALTER TABLE spans ADD COLUMN IF NOT EXISTS sent_at UInt32 CODEC(ZSTD(1));

ALTER TABLE health_reports ADD COLUMN IF NOT EXISTS drop_cause String;

-- With these, a run can be judged again after its spans have expired. `Facts` explains each.
ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS clock_offset Int32 CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS progress_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS replaced Bool,
    ADD COLUMN IF NOT EXISTS succeeded_steps Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS succeeded_tools Array(LowCardinality(String));

CREATE OR REPLACE VIEW current_runs AS
SELECT
    concat(
        lower(hex(trace_id)), if(root_id = 0, '', concat('-', leftPad(lower(hex(root_id)), 16, '0')))
    ) AS run_id,
    * EXCEPT (revision, gone)
FROM runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

-- What the rollup made of each span that one trace began in one hour, for the SQL view `spans`.
-- `started_at` is that hour, so that a condition on spans fits this table too.
CREATE TABLE IF NOT EXISTS span_places (
    started_at DateTime('UTC'),
    trace_id FixedString(16),
    span_ids Array(UInt64),
    root_ids Array(UInt64) CODEC(ZSTD(1)),
    kinds Array(LowCardinality(String)),
    steps Array(LowCardinality(String)),
    fingerprints Array(UInt64) CODEC(ZSTD(1)),
    -- -1 for a call that has no price.
    nanodollars Array(Int64) CODEC(ZSTD(1)),
    -- Another producer's attempt takes these from the spans inside it.
    attempts Array(Tuple(
        span_id UInt64, chain LowCardinality(String), outcome LowCardinality(String),
        error_type LowCardinality(String), http_status UInt16
    )),
    revision UInt64 CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toDate(started_at)
ORDER BY (toStartOfHour(started_at), trace_id)
SETTINGS index_granularity = 256, merge_selector_base = 15, {durable};

-- Deletions that were asked for and may not be finished. Spans that came later are spared.
CREATE TABLE IF NOT EXISTS deletions (
    id UUID,
    received_until DateTime64(6, 'UTC'),
    hour DateTime('UTC'),
    trace_id FixedString(16)
)
ENGINE = MergeTree
PARTITION BY id
ORDER BY (hour, trace_id)
SETTINGS {durable};

DROP TABLE IF EXISTS rollup_work;

-- Every trace that still has spans goes through the rollup once more, which fills in the above.
INSERT INTO batches (id, received_at, requeued, spans, trace_ids, hours)
SELECT generateUUIDv4(), now64(6), true, sum(spans), groupArray(trace_id), groupArray(hour)
FROM (
    SELECT *, sum(spans) OVER (ORDER BY hour, trace_id ROWS UNBOUNDED PRECEDING) AS reached
    FROM (
        SELECT trace_id, toStartOfHour(started_at) AS hour, count() AS spans
        FROM spans GROUP BY hour, trace_id
    )
)
GROUP BY intDiv(reached, 50000);
