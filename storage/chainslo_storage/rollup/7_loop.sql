-- Picks the block that repeats most often.
SELECT
    * EXCEPT (best, lengths, sequence),
    arrayMax(lengths) AS longest,
    if(longest = 0, 0, intDiv(longest, period) + 1) AS repeats,
    arraySlice(
        sequence, indexOf(lengths, longest) - longest - period + 1, if(longest = 0, 0, period)
    ) AS block,
    sequence[arrayFirstIndex(matched -> matched > 0, lengths)].received AS looped_us
FROM (
    SELECT
        * EXCEPT (sequences, looping),
        -- Tools win a near tie: the model has one more turn, and their names say more.
        arrayReverseSort(
            (index, side, size, most) -> (intDiv(most, size) + (side = 1 AND most > 0), -index),
            arrayEnumerate($SIDES),
            $SIDES,
            $PERIODS,
            arrayMap(matched -> arrayMax(matched), looping)
        )[1] AS best,
        $PERIODS[best] AS period,
        looping[best] AS lengths,
        sequences[$SIDES[best]] AS sequence
    FROM ($previous)
)
