-- Keeps the last word on each attempt, and looks up the chain's rules.
SELECT
    * EXCEPT records,
    arrayFilter(
        (record, next_id) -> record.id != next_id, records, arrayShiftLeft(records.id, 1)
    ) AS attempt_list,
    attempt_list[1] AS first,
    attempt_list[-1] AS latest,
    records[indexOf(records.id, records[-1].id)].received AS announced_us,
    {rules:Array(Tuple(
        required_steps Array(String), required_tools Array(String), exempt_steps Array(String),
        good Array(String), ignored Array(String), abandon_after Int64, stall_after Int64,
        max_wait Int64, loop_repeats UInt32, loop_ignore Array(String), runaway_calls UInt64,
        runaway_cost Float64
    ))}[indexOf({chains:Array(String)}, first.chain) + 1] AS rule
FROM ($previous)
