-- `Facts` explains each column.
ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS other_ids Array(Tuple(tool LowCardinality(String), id String))
        CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS unmetered_models Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS unpriced_steps Array(Tuple(name LowCardinality(String), calls UInt32)),
    ADD COLUMN IF NOT EXISTS other_costs Array(Tuple(name LowCardinality(String), cost_usd Float64))
        CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS waste Array(Tuple(
        step LowCardinality(String), model LowCardinality(String), cost_usd Float64
    )) CODEC(ZSTD(1));

CREATE OR REPLACE VIEW current_runs AS
SELECT
    concat(
        lower(hex(trace_id)), if(root_id = 0, '', concat('-', leftPad(lower(hex(root_id)), 16, '0')))
    ) AS run_id,
    * EXCEPT (revision, gone)
FROM runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

-- The rollup fills it again, as it goes through the traces that migration 4 queued.
DROP TABLE IF EXISTS rates;

-- A JSON list of `Rate` for each model, or tool, and day seen. An empty list means unpriced.
CREATE TABLE IF NOT EXISTS rates (
    day Date,
    provider String,
    model String,
    rates String,
    revision UInt64
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (day, provider, model)
SETTINGS {durable};
