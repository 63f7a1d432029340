-- `settings` was a plain hash, against which a reader could test a guess at a password.
ALTER TABLE deliveries DROP COLUMN IF EXISTS settings;

ALTER TABLE deliveries
    ADD COLUMN IF NOT EXISTS settings_hash String,
    ADD COLUMN IF NOT EXISTS destination String,
    ADD COLUMN IF NOT EXISTS earlier_destinations Array(String),
    ADD COLUMN IF NOT EXISTS maybe_arrived Bool;

ALTER TABLE silences ADD COLUMN IF NOT EXISTS rule Nullable(String);
