-- Whose ingest token sent it. It is in the key, so that one team's span never replaces another's.
ALTER TABLE spans
    ADD COLUMN IF NOT EXISTS team LowCardinality(String),
    MODIFY ORDER BY (toStartOfHour(started_at), trace_id, span_id, team);

ALTER TABLE sent_feedback ADD COLUMN IF NOT EXISTS team String;

ALTER TABLE health_reports ADD COLUMN IF NOT EXISTS team String;

ALTER TABLE runs ADD COLUMN IF NOT EXISTS teams Array(LowCardinality(String));

CREATE OR REPLACE VIEW current_runs AS
SELECT
    concat(
        lower(hex(trace_id)), if(root_id = 0, '', concat('-', leftPad(lower(hex(root_id)), 16, '0')))
    ) AS run_id,
    * EXCEPT (revision, gone)
FROM runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

-- Sessions whose person has signed out. A row is needed until its cookie would have expired.
CREATE TABLE IF NOT EXISTS ended_sessions (
    id String,
    expires_at DateTime('UTC')
)
ENGINE = ReplacingMergeTree
ORDER BY id
TTL expires_at + INTERVAL 1 DAY
SETTINGS {durable};
