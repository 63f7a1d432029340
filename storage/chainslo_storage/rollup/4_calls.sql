-- Lays out the tool calls and the model calls of runs that might be runaways.
WITH
    arrayFilter(fingerprint -> fingerprint != 0, calls.fingerprint) AS known,
    length(known) - arrayUniq(known) + 1 >= rule.loop_repeats
        OR length(calls) > rule.runaway_calls
        OR arraySum(calls.nanodollars) > rule.runaway_cost * 1e9 AS suspect
SELECT
    * EXCEPT calls,
    arraySort(arraySlice(calls, 1, if(suspect, length(calls), 0))) AS ordered,
    arrayMap(call -> call.is_tool AND has(rule_loop_ignore, call.name), ordered) AS by_design,
    -- The model call that asks for an ignored tool repeats by design too.
    [
        arrayFilter((call, skip) -> call.is_tool AND NOT skip, ordered, by_design),
        arrayFilter(
            (call, skip) -> NOT call.is_tool AND NOT skip, ordered, arrayShiftLeft(by_design, 1)
        )
    ] AS sequences,
    rule.loop_ignore AS rule_loop_ignore,
    rule.loop_repeats AS rule_loop_repeats
FROM ($previous)
