-- `SpanRow`, `Facts` and `Judgement` explain each column.
ALTER TABLE spans
    ADD COLUMN IF NOT EXISTS flaw LowCardinality(String),
    ADD COLUMN IF NOT EXISTS error_code LowCardinality(String);

ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS ending LowCardinality(String),
    ADD COLUMN IF NOT EXISTS ending_step LowCardinality(String),
    ADD COLUMN IF NOT EXISTS deciding_tool LowCardinality(String),
    ADD COLUMN IF NOT EXISTS stopped_tool LowCardinality(String),
    ADD COLUMN IF NOT EXISTS error_code LowCardinality(String),
    ADD COLUMN IF NOT EXISTS runaway_severity LowCardinality(String),
    ADD COLUMN IF NOT EXISTS loop_ended_at DateTime64(6, 'UTC') CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS feedback Array(Tuple(
        name LowCardinality(String), passed Nullable(Bool), score Nullable(Float64),
        given_by String, note String, step String, given_at DateTime64(6, 'UTC')
    )) CODEC(ZSTD(1));

CREATE OR REPLACE VIEW current_runs AS
SELECT
    concat(
        lower(hex(trace_id)), if(root_id = 0, '', concat('-', leftPad(lower(hex(root_id)), 16, '0')))
    ) AS run_id,
    * EXCEPT (revision, gone)
FROM runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;
