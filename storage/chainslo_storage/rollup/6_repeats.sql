-- For each period from 1 to 8, among the tool calls and among the model calls: at each call, how
-- many calls in a row have equalled the one a period earlier, if they are enough for a loop.
--
-- ClickHouse copies a captured array once per element, so the lambdas that run per call take
-- shifted copies as arguments and capture only numbers.
WITH
    flags -> arrayCumSumNonNegative(arrayMap(set -> if(set, 1, -1000000000), flags)) AS streaks,
    arrayMap(call -> call.is_tool AND has(ignored_tools, call.name), ordered) AS by_design
SELECT
    *,
    -- The model call that asks for an ignored tool repeats by design too.
    [
        arrayFilter((call, skip) -> call.is_tool AND NOT skip, ordered, by_design),
        arrayFilter(
            (call, skip) -> NOT call.is_tool AND NOT skip, ordered, arrayShiftLeft(by_design, 1)
        )
    ] AS sequences,
    arrayMap(
        (period, prints, starts, ends, calm) -> arrayMap(
            -- A block that holds a failed call may be a retry, so it needs twice the repeats.
            (matched, clean) -> if(
                matched + period >= period * needed_repeats * if(clean < period, 2, 1), matched, 0
            ),
            streaks(arrayMap(
                (now, earlier, start, earlier_end, last, last_end) ->
                    now != 0 AND now = earlier AND start >= earlier_end
                    -- A call that overlaps its twin is fan-out.
                    AND NOT (now = last AND start < last_end),
                prints,
                arrayShiftRight(prints, period),
                starts,
                arrayShiftRight(ends, period),
                arrayShiftRight(prints, 1),
                arrayShiftRight(ends, 1)
            )),
            calm
        ),
        $PERIODS,
        arrayMap(calls -> calls.fingerprint, sequences)[$SIDES],
        arrayMap(calls -> calls.start, sequences)[$SIDES],
        arrayMap(calls -> calls.end, sequences)[$SIDES],
        arrayMap(calls -> streaks(arrayMap(failed -> NOT failed, calls.failed)), sequences)[$SIDES]
    ) AS looping
FROM ($previous)
