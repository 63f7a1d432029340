-- `Facts` explains each column.
ALTER TABLE runs
    ADD COLUMN IF NOT EXISTS approvals Array(Tuple(
        tool LowCardinality(String), digest String, approved Bool, given_by String, reason String,
        asked_at DateTime64(6, 'UTC'), decided_at DateTime64(6, 'UTC')
    )) CODEC(ZSTD(1)),
    ADD COLUMN IF NOT EXISTS approval_bypasses Array(LowCardinality(String)),
    ADD COLUMN IF NOT EXISTS bypassed_at DateTime64(6, 'UTC') CODEC(ZSTD(1));

CREATE OR REPLACE VIEW current_runs AS
SELECT
    concat(
        lower(hex(trace_id)), if(root_id = 0, '', concat('-', leftPad(lower(hex(root_id)), 16, '0')))
    ) AS run_id,
    * EXCEPT (revision, gone)
FROM runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;
