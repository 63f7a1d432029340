-- What people did about alerts. `Action` explains each column.
CREATE TABLE IF NOT EXISTS alert_actions (
    done_at DateTime64(6, 'UTC'),
    done_by String,
    kind LowCardinality(String),
    incident_id String,
    receiver String,
    detail String
)
ENGINE = ReplacingMergeTree
ORDER BY (incident_id, done_at, kind, receiver)
SETTINGS {durable};
