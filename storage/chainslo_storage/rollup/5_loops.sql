-- Finds the block of 1 to 8 calls that repeats most often, back to back.
--
-- ClickHouse copies a captured array once per element, so the lambdas that run per call take
-- shifted copies as arguments and capture only numbers.
WITH
    flags -> arrayCumSumNonNegative(arrayMap(set -> if(set, 1, -1000000000), flags)) AS streaks,
    [1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8, 8] AS periods,
    [1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2] AS sides,

    -- A call that overlaps its twin is fan-out, so it matches nothing.
    arrayMap(
        sequence -> arrayMap(
            (call, before) -> if(
                call.fingerprint = before.fingerprint AND call.start < before.end,
                0,
                call.fingerprint
            ),
            sequence,
            arrayShiftRight(sequence, 1)
        ),
        sequences
    ) AS prints,
    -- For each period and side: at each call, how many calls in a row equalled the one a period
    -- earlier.
    arrayMap(
        (period, print, sequence) -> streaks(arrayMap(
            (now, earlier, start, earlier_end) -> now != 0 AND now = earlier AND start >= earlier_end,
            print,
            arrayShiftRight(print, period),
            sequence.start,
            arrayShiftRight(sequence.end, period)
        )),
        periods,
        prints[sides],
        sequences[sides]
    ) AS matched,
    arrayMap(
        sequence -> streaks(arrayMap(failed -> NOT failed, sequence.failed)), sequences
    ) AS since_failure,
    -- A block that holds a failed call may be a retry, so it needs twice the repeats.
    arrayMap(
        (period, lengths, calm) -> arrayMap(
            (length, clean) -> if(
                length + period >= period * rule_loop_repeats * if(clean < period, 2, 1), length, 0
            ),
            lengths,
            calm
        ),
        periods,
        matched,
        since_failure[sides]
    ) AS looping,
    arrayMap(
        (period, lengths) -> if(arrayMax(lengths) = 0, 0, intDiv(arrayMax(lengths), period) + 1),
        periods,
        looping
    ) AS counts,
    -- A model loop has one more turn than its tools, whose names say more.
    arrayMap((count, side) -> if(count > 0 AND side = 1, count + 1, count), counts, sides) AS ranks,
    indexOf(ranks, arrayMax(ranks)) AS best,
    looping[best] AS best_lengths,
    sequences[sides[best]] AS best_sequence
SELECT
    * EXCEPT (sequences, by_design),
    counts[best] AS repeats,
    arraySlice(
        best_sequence,
        indexOf(best_lengths, arrayMax(best_lengths)) - arrayMax(best_lengths) - periods[best] + 1,
        if(repeats > 0, periods[best], 0)
    ) AS block,
    best_sequence[arrayFirstIndex(length -> length > 0, best_lengths)].received AS looped_us
FROM ($previous)
