-- Puts the calls in order, but only in runs that might be runaways.
WITH
    arrayCount(fingerprint -> fingerprint != 0, calls.fingerprint)
        - arrayUniq(arrayPushBack(calls.fingerprint, 0)) + 2 >= rule.loop_repeats
        OR length(calls) > rule.runaway_calls
        OR arraySum(calls.nanodollars) > rule.runaway_cost * 1e9 AS suspect
SELECT
    * EXCEPT calls,
    arraySort(arraySlice(calls, 1, if(suspect, 1000000000, 0))) AS ordered,
    rule.loop_ignore AS ignored_tools,
    rule.loop_repeats AS needed_repeats
FROM ($previous)
