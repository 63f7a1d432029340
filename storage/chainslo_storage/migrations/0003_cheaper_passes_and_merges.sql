-- No span of a trace came before the least `received_from` of its rows, so a pass can leave out
-- older parts. It is in the key so that a later time never replaces an earlier one. Rows from before
-- this migration read as the epoch, which leaves nothing out.
ALTER TABLE trace_hours
    ADD COLUMN IF NOT EXISTS received_from DateTime('UTC'),
    MODIFY ORDER BY (trace_id, hour, received_from);

ALTER TABLE rollup_work ADD COLUMN IF NOT EXISTS received_from DateTime('UTC');

-- Each makes a merge about a tenth cheaper, and neither takes more disk.
ALTER TABLE spans MODIFY SETTING
    ratio_of_defaults_for_sparse_serialization = 1, string_serialization_version = 'single_stream';
